// Package worker carries out a controller's assignments, which come and go as lines of JSON.
// docs/worker.md gives the protocol.
package worker

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// remembered is how many finished assignments a stop may still name, having crossed their results.
const remembered = 1024

// Config is what a worker works with.
type Config struct {
	Pool    *pool.Pool
	Builder *segment.Builder
	Cluster string
	Group   string // for lines that name none
}

// result is the answer to an assignment.
type result struct {
	ID            string         `json:"id"`
	Rows          int64          `json:"rows"`
	Segments      []segment.Info `json:"segments"`
	Reused        bool           `json:"reused"`
	CommitPending bool           `json:"commit_pending"`
	Ended         segment.Reason `json:"ended,omitempty"`
	Error         string         `json:"error,omitempty"`
}

// complaint is the answer to any other line that failed.
type complaint struct {
	ID    string  `json:"id,omitempty"`
	Stop  *string `json:"stop,omitempty"`
	Evict *target `json:"evict,omitempty"`
	Line  int     `json:"line"`
	Error string  `json:"error"`
}

// A job is an assignment or an eviction, in its key's queue.
type job struct {
	request
	line int
	key  pool.Key

	// An assignment is stopped by a signal even while Serve is stuck writing a result.
	stopped context.Context
	stop    context.CancelFunc

	result segment.Result
	err    error
}

// A worker's state belongs to the goroutine of Serve.
type worker struct {
	Config
	out    *json.Encoder
	outErr error

	queues   map[pool.Key][]*job // the first of each is running
	byID     map[string]*job
	finished []string
	done     chan *job
}

// Serve reads requests from in until it ends, and returns when all have their results. When
// stopping is done it reads no more and stops every assignment; a read of in may then be left waiting.
func Serve(stopping context.Context, cfg Config, in io.Reader, out io.Writer) error {
	w := &worker{Config: cfg, out: json.NewEncoder(out), queues: map[pool.Key][]*job{}, byID: map[string]*job{}, done: make(chan *job)}
	w.out.SetEscapeHTML(false)
	reading, stopReading := context.WithCancel(stopping)
	defer stopReading()
	lines, readErr := readLines(reading, in)

	stopped := reading.Done()
	for number := 0; lines != nil || len(w.queues) > 0; {
		select {
		case line, ok := <-lines:
			if number++; !ok {
				lines = nil
			} else if !isBlank(line) {
				w.handle(reading, number, line)
			}
		case j := <-w.done:
			w.finish(j)
		case <-stopped:
			lines, stopped = nil, nil
			for key := range w.queues {
				w.stopAll(key)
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

func readLines(ctx context.Context, in io.Reader) (<-chan []byte, <-chan error) {
	lines, failed := make(chan []byte), make(chan error, 1)
	go func() {
		defer close(lines)
		for r := bufio.NewReader(in); ; {
			line, err := readLine(r)
			if err != nil {
				if !errors.Is(err, io.EOF) {
					failed <- fmt.Errorf("reading assignments: %w", err)
				}
				return
			}
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines, failed
}

func (w *worker) handle(reading context.Context, line int, text []byte) {
	req, err := parse(text)
	switch {
	case err != nil:
	case req.Stop != nil:
		if j := w.byID[*req.Stop]; j != nil {
			w.stop(j)
		} else if !slices.Contains(w.finished, *req.Stop) {
			err = fmt.Errorf("there is no assignment %q to stop", *req.Stop)
		}
	case req.Evict != nil:
		// What was read is published first, and assignments that come later wait for the eviction.
		key := w.key(*req.Evict)
		w.stopAll(key)
		w.enqueue(&job{request: req, line: line, key: key})
	case w.byID[req.ID] != nil:
		// With no "id", or it would be taken for the result of the one that is under way.
		req.ID, err = "", fmt.Errorf("the id %q belongs to an assignment that has not finished", req.ID)
	case w.key(req.target).Group == "":
		err = errors.New(`the group is empty: give "group", or group.id in the settings`)
	default:
		j := &job{request: req, line: line, key: w.key(req.target)}
		j.stopped, j.stop = context.WithCancel(reading)
		w.byID[j.ID] = j
		w.enqueue(j)
	}
	if err != nil {
		write(w, complaint{req.ID, req.Stop, nil, line, err.Error()})
	}
}

func (w *worker) key(t target) pool.Key {
	return pool.Key{Topic: t.Topic, Group: cmp.Or(t.Group, w.Group), Cluster: w.Cluster}
}

func (w *worker) enqueue(j *job) {
	if w.queues[j.key] = append(w.queues[j.key], j); len(w.queues[j.key]) == 1 {
		go w.run(j)
	}
}

func (w *worker) run(j *job) {
	ctx := context.Background()
	if j.Evict != nil {
		j.err = w.Pool.Evict(ctx, j.key)
	} else {
		j.result, j.err = w.Builder.Run(ctx, segment.Assignment{
			Key: j.key, MaxRecords: j.MaxRecords, MaxDuration: time.Duration(j.MaxDuration), StopAtEnd: j.StopAtEnd, Stop: j.stopped.Done(),
		})
	}
	w.done <- j
}

// stop seals a running assignment. One that is still waiting gets its result at once.
func (w *worker) stop(j *job) {
	j.stop()
	if w.queues[j.key][0] != j {
		j.result.Ended = segment.EndedStop
		w.finish(j)
	}
}

func (w *worker) stopAll(key pool.Key) {
	for _, j := range slices.Clone(w.queues[key]) {
		if j.Evict == nil {
			w.stop(j)
		}
	}
}

// finish reports on a job, and starts the next for its key if it was the one running.
func (w *worker) finish(j *job) {
	queue := w.queues[j.key]
	place := slices.Index(queue, j)
	queue = slices.Delete(queue, place, place+1)
	if w.queues[j.key] = queue; len(queue) == 0 {
		delete(w.queues, j.key)
	} else if place == 0 {
		go w.run(queue[0])
	}

	if j.Evict != nil {
		if j.err != nil {
			write(w, complaint{Evict: j.Evict, Line: j.line, Error: j.err.Error()})
		}
		return
	}
	j.stop()
	delete(w.byID, j.ID)
	w.finished = append(w.finished[max(0, len(w.finished)+1-remembered):], j.ID)
	r := result{
		ID: j.ID, Rows: j.result.Rows, Segments: append([]segment.Info{}, j.result.Segments...),
		Reused: j.result.Reused, CommitPending: j.result.CommitPending, Ended: j.result.Ended,
	}
	if j.err != nil {
		r.Error = j.err.Error()
	}
	write(w, r)
}

func write[T result | complaint](w *worker, answer T) {
	if err := w.out.Encode(answer); err != nil && w.outErr == nil {
		w.outErr = fmt.Errorf("writing a result: %w", err)
	}
}
