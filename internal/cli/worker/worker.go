// Package worker carries out a controller's assignments, which come and go as lines of JSON.
// docs/worker.md gives the protocol.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// remembered is how many finished assignments a stop or an abort may still name, having crossed their results.
const remembered = 1024

// Config is what a worker works with.
type Config struct {
	Pool    *pool.Pool
	Builder *segment.Builder
	Started func(topic string, task *segment.Task) // if set, it is told of each task
	Cluster string
	Group   string // for lines that name none

	// Limit, if set, ends the assignments at once, without publishing what is open.
	Limit context.Context
}

// A job is an assignment or an eviction, in its key's queue.
type job struct {
	line
	key        pool.Key
	partitions partitions
	running    bool

	// Of an assignment. It is stopped by a signal even while Serve is stuck writing a result.
	plan   segment.Assignment // whose Paused stays true to the task
	task   *segment.Task      // once it is running
	orders []line             // the first is being carried out
	stops  []line             // stops and aborts, whose acks wait for the result

	ended  bool
	result segment.Result
	err    error
}

// A worker's state belongs to the goroutine of Serve.
type worker struct {
	Config
	out    *json.Encoder
	outErr error
	events chan func() // from the goroutines of jobs

	queues    map[pool.Key][]*job // a job runs when none before it overlaps it
	byID      map[string]*job
	finished  []string
	groupless map[string]map[int32]bool // the partitions that have been assigned with no group, by topic
	inputOver bool
}

// Serve reads requests from in until it ends, and returns when all have their results. When
// stopping is done it reads no more and stops every assignment; a read of in may then be left waiting.
func Serve(stopping context.Context, cfg Config, in io.Reader, out io.Writer) error {
	w := &worker{
		Config: cfg, out: json.NewEncoder(out), events: make(chan func()),
		queues: map[pool.Key][]*job{}, byID: map[string]*job{}, groupless: map[string]map[int32]bool{},
	}
	w.out.SetEscapeHTML(false)
	reading, stopReading := context.WithCancel(stopping)
	defer stopReading()
	lines, readErr := readLines(reading, in)

	stopped := reading.Done()
	for number := 0; lines != nil || len(w.queues) > 0; {
		select {
		case text, ok := <-lines:
			if number++; !ok {
				lines, w.inputOver = nil, true
				for _, j := range w.byID {
					w.settle(j)
				}
			} else if !isBlank(text) {
				w.handle(reading, number, text)
			}
		case event := <-w.events:
			event()
		case <-stopped:
			lines, stopped = nil, nil
			for key := range w.queues {
				w.stopAll(key, nil)
			}
		}
		if w.outErr != nil { // Nobody is listening.
			stopReading()
		}
	}
	select {
	case err := <-readErr:
		return errors.Join(w.outErr, err)
	default:
		return w.outErr
	}
}

func (w *worker) handle(reading context.Context, number int, text []byte) {
	req, err := parse(text)
	l := line{req, number}
	switch {
	case err != nil:
	case len(l.subjects()) > 0:
		w.order(l)
	case l.Evict != nil:
		w.evict(l)
	case w.byID[l.ID] != nil:
		// With no "id", or it would be taken for the result of the one that is under way.
		l.ID, err = "", fmt.Errorf("the id %q belongs to an assignment that has not finished", l.ID)
	default:
		err = w.assign(reading, l)
	}
	if err != nil {
		write(w, l.reply(err))
	}
}

func (w *worker) key(t target) pool.Key {
	return pool.Key{Topic: t.Topic, Group: cmp.Or(t.Group, w.Group), Cluster: w.Cluster}
}

func (w *worker) assign(reading context.Context, l line) error {
	j := &job{line: l, key: w.key(l.target), partitions: l.Partitions}
	j.plan = segment.Assignment{
		Key: j.key, Partitions: l.Partitions, From: l.From, Until: l.Until,
		MaxRecords: l.MaxRecords, MaxDuration: time.Duration(l.MaxDuration), StopAtEnd: l.StopAtEnd, Stop: reading.Done(),
	}
	if err := j.plan.Check(); err != nil {
		return err
	}
	if j.key.Group == "" {
		if j.partitions == nil {
			return errors.New(`the group is empty: give "group", or group.id in the settings`)
		}
		if w.groupless[j.key.Topic] == nil {
			w.groupless[j.key.Topic] = map[int32]bool{}
		}
		for _, partition := range j.partitions {
			w.groupless[j.key.Topic][partition] = true
		}
	}
	w.byID[j.ID] = j
	w.enqueue(j)
	return nil
}

// evict has what was read published first. Assignments that come later wait for the eviction.
func (w *worker) evict(l line) {
	key := w.key(*l.Evict)
	w.stopAll(key, l.Evict.Partitions)
	w.enqueue(&job{line: l, key: key, partitions: l.Evict.Partitions})
}

func (w *worker) enqueue(j *job) {
	queue := w.queues[j.key]
	w.queues[j.key] = append(queue, j)
	w.startIfFree(j, queue)
}

func (w *worker) startIfFree(j *job, before []*job) {
	if j.running || j.ended || slices.ContainsFunc(before, func(other *job) bool { return j.partitions.overlap(other.partitions) }) {
		return
	}
	j.running = true
	wait := w.start(j)
	go func() {
		result, err := wait()
		w.events <- func() {
			j.ended, j.result, j.err = true, result, err
			w.settle(j)
		}
	}()
}

func (w *worker) start(j *job) (wait func() (segment.Result, error)) {
	ctx := cmp.Or(w.Limit, context.Background())
	if j.Evict == nil {
		if j.Group != "" {
			ctx = groups.Named(ctx)
		}
		j.task = w.Builder.Start(ctx, j.plan)
		if w.Started != nil {
			w.Started(j.plan.Key.Topic, j.task)
		}
		return j.task.Wait
	}
	these := j.partitions
	if these == nil && j.key.Group == "" && j.key.Topic != "" {
		// If no assignment has read the topic without a group, the line has most likely left its group out.
		// To answer ok would hide that the group's consumer keeps its partitions.
		if these = slices.Collect(maps.Keys(w.groupless[j.key.Topic])); these == nil {
			return func() (segment.Result, error) {
				return segment.Result{}, errors.New(`the group is empty, and no assignment has read this topic without one: give "group"`)
			}
		}
	}
	if these == nil {
		return func() (segment.Result, error) { return segment.Result{}, w.Pool.Evict(ctx, j.key) }
	}
	return func() (segment.Result, error) { return segment.Result{}, w.Pool.EvictPartitions(ctx, j.key, these...) }
}

// end stops or aborts a running assignment. One that is still waiting gets its result at once.
func (w *worker) end(j *job, how segment.Reason) {
	switch {
	case !j.running:
		j.ended, j.result.Ended = true, how
		w.finish(j)
	case how == segment.EndedAbort:
		j.task.Abort()
	default:
		j.task.Stop()
	}
}

func (w *worker) stopAll(key pool.Key, these partitions) {
	doomed := slices.DeleteFunc(slices.Clone(w.queues[key]), func(j *job) bool { return j.Evict != nil || !j.partitions.overlap(these) })
	for _, j := range doomed { // First, or the end of one that waits might start another.
		j.ended = j.ended || !j.running
	}
	for _, j := range doomed {
		w.end(j, segment.EndedStop)
	}
}

// settle does what is due once a job's orders have their answers.
func (w *worker) settle(j *job) {
	switch {
	case len(j.orders) > 0:
	case j.ended:
		w.finish(j)
	case j.plan.Paused && w.inputOver: // Nobody is left to unpause it.
		w.end(j, segment.EndedStop)
	}
}

// finish reports on a job, and starts those that waited for it.
func (w *worker) finish(j *job) {
	if j.Evict != nil {
		w.acknowledge(j.line, j.err)
	} else {
		delete(w.byID, j.ID)
		w.finished = append(w.finished[max(0, len(w.finished)+1-remembered):], j.ID)
		write(w, j.answer())
		for _, stop := range j.stops {
			w.acknowledge(stop, nil)
		}
	}

	queue := slices.DeleteFunc(w.queues[j.key], func(other *job) bool { return other == j })
	if w.queues[j.key] = queue; len(queue) == 0 {
		delete(w.queues, j.key)
	}
	for i, waiting := range queue {
		w.startIfFree(waiting, queue[:i])
	}
}
