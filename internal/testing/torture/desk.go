package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
	"github.com/klease-io/klease/segment"
)

// A desk sends assignments to one `klease worker` and reads its answers, as docs/worker.md describes. It outlives the worker's restarts.
type desk struct {
	*trial
	worker int

	mu    sync.Mutex
	input io.Writer // the standard input of the current process
	open  map[int64]errand
}

type errand struct {
	worker.Job
	next chan map[int32]int64
}

// An answer is any line that the worker prints.
type answer struct {
	ID       int64  `json:"id,string"`
	Status   int64  `json:"status,string"`
	Line     int    `json:"line"`
	Error    string `json:"error"`
	Ended    string `json:"ended"`
	Segments []segment.Info
	Next     map[int32]int64
}

// ask returns where the chains end, or nil if the job has failed or takes too long. A job that takes too long is not stopped.
func (d *desk) ask(ctx context.Context, job worker.Job) map[int32]int64 {
	id, e := d.errands.Add(1), errand{job, make(chan map[int32]int64, 1)}
	assignment, _ := json.Marshal(struct { // Numbers and strings always encode.
		ID         string          `json:"id"`
		Topic      string          `json:"topic"`
		Group      string          `json:"group"`
		Partitions []int32         `json:"partitions"`
		From       map[int32]int64 `json:"from"`
		Until      map[int32]int64 `json:"until"`
	}{strconv.FormatInt(id, 10), worker.Topic, history.Builders, job.Partitions(), job.From, job.Until})

	d.mu.Lock()
	d.open[id] = e
	input := d.input
	d.mu.Unlock()
	// The answer to the second line shows that the worker knows of the job, and so owes a result.
	if _, err := fmt.Fprintf(input, "%s\n{\"status\":\"%d\"}\n", assignment, id); err != nil {
		return nil
	}
	select {
	case next := <-e.next:
		return next
	case <-time.After(jobPatience):
	case <-ctx.Done():
	}
	return nil
}

func (d *desk) attach(input io.Writer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.input = input; d.open == nil {
		d.open = map[int64]errand{}
	}
}

// listen reads the output of one process until it ends.
func (d *desk) listen(life int, output io.Reader) {
	add := func(e history.Event) {
		e.Worker, e.Life = d.worker, life
		d.log.Add(e)
	}
	for lines := json.NewDecoder(output); ; {
		var a answer
		switch err := lines.Decode(&a); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // A kill may tear the last line.
			return
		case err != nil:
			add(history.Event{Kind: history.Broke, Text: "klease worker printed what is no answer: " + err.Error()})
			_, _ = io.Copy(io.Discard, output)
			return
		case a.Status != 0 && a.Error == "":
			add(history.Event{Kind: history.Asked, ID: a.Status})
		case a.Status != 0: // It has finished already.
		case a.Line != 0:
			add(history.Event{Kind: history.Broke, Text: "klease worker refused a line: " + a.Error})
		default:
			d.result(a, add)
		}
	}
}

func (d *desk) result(a answer, add func(history.Event)) {
	add(history.Event{Kind: history.Answered, ID: a.ID})
	for _, s := range a.Segments {
		add(history.Event{Kind: history.Reported, Text: s.Name, Start: s.Start, Next: s.End, Rows: int(s.Rows)})
		if _, err := d.archive.read(context.Background(), s.Name); errors.Is(err, fs.ErrNotExist) && d.prune == 0 {
			add(history.Event{Kind: history.Broke, Text: "klease worker reported " + s.Name + " before it was stored"})
		}
	}
	if a.Error != "" {
		add(history.Event{Kind: history.Failed, Text: a.Error})
	}
	d.mu.Lock()
	e, asked := d.open[a.ID]
	delete(d.open, a.ID)
	d.mu.Unlock()
	switch {
	case !asked:
		add(history.Event{Kind: history.Broke, Text: fmt.Sprint("klease worker gave a result for ", a.ID, ", which is not open")})
	case a.Ended == "until":
		e.Finish(d.log, d.worker, a.Segments, a.Next)
		e.next <- a.Next
	default:
		e.next <- nil
	}
}
