package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/segment"
)

// A Job is a range of each of some partitions. Its answer is where their chains end, or null if it failed.
type Job struct {
	From, Until map[int32]int64
	Turn        *int32 // if set, a partition to read briefly with a plain lease, in place of any ranges; the answer says only that it is over
}

// Partitions returns the job's, in order.
func (j Job) Partitions() []int32 { return slices.Sorted(maps.Keys(j.From)) }

// Socket is where the worker takes a Job, one for each connection.
func (s Spec) Socket() string { return filepath.Join(s.Dir, fmt.Sprint(s.Worker, ".sock")) }

// takeJobs runs the controller's jobs side by side until ctx is done. A job goes on if the controller hangs up.
func (w *worker) takeJobs(ctx context.Context, builder *segment.Builder) error {
	if err := os.Remove(w.Socket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "unix", w.Socket())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for random := w.random(1); ; {
		conn, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		pauseAfter := upTo(random, 100*time.Millisecond)
		pauses, own := random.IntN(4) == 0, rand.New(rand.NewPCG(random.Uint64(), 0))
		jobs.Go(func() {
			defer conn.Close() //nolint:errcheck // The controller asks again.
			var job Job
			switch {
			case json.NewDecoder(conn).Decode(&job) != nil:
			case job.Turn != nil:
				w.takeTurn(ctx, *job.Turn, own)
				_ = json.NewEncoder(conn).Encode(nil)
			default:
				_ = json.NewEncoder(conn).Encode(w.do(ctx, builder, job, pauses, pauseAfter)) // If the answer is lost, the controller asks again.
			}
		})
	}
}

func (w *worker) do(ctx context.Context, builder *segment.Builder, job Job, pauses bool, pauseAfter time.Duration) map[int32]int64 {
	task := builder.Start(context.WithoutCancel(ctx), segment.Assignment{
		Key: w.key(history.Builders), Partitions: job.Partitions(), From: job.From, Until: job.Until, Stop: ctx.Done(),
	})
	if pauses { // The task may be over by then, so errors say nothing. The result shows whether the pause did harm.
		pause(ctx, pauseAfter)
		_, _ = task.Pause(ctx)
		if task.StopAt(job.Until) != nil {
			task.Unpause()
		}
	}
	result, err := task.Wait()
	if w.note(err); result.Ended != segment.EndedUntil {
		return nil
	}
	job.Finish(w.log, w.Worker, result.Segments, result.Next)
	return result.Next
}

// Finish puts the job's result in the history.
func (j Job) Finish(log *history.Log, worker int, segments []segment.Info, next map[int32]int64) {
	for _, p := range j.Partitions() {
		listed := j.From[p]
		for _, s := range segments {
			if s.Partition == p && s.Start <= listed {
				listed = max(listed, s.End)
			}
		}
		log.Add(history.Event{Kind: history.Finished, Worker: worker, Partition: p, Start: j.From[p], Until: j.Until[p], Next: next[p], Listed: listed})
	}
}
