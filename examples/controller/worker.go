package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// A request is a line to a worker. docs/worker.md describes them all.
type request struct {
	ID          string          `json:"id,omitempty"`
	Topic       string          `json:"topic,omitempty"`
	Partitions  []int32         `json:"partitions,omitempty"`
	From        map[int32]int64 `json:"from,omitempty"`
	Until       map[int32]int64 `json:"until,omitempty"`
	MaxDuration string          `json:"max_duration,omitempty"`

	Pause  string   `json:"pause,omitempty"`
	StopAt string   `json:"stop_at,omitempty"`
	Evict  *request `json:"evict,omitempty"`
	Ack    bool     `json:"ack,omitempty"`
}

// A reply is a line from a worker. It repeats the field that says what was asked.
type reply struct {
	request
	Segments []segment       `json:"segments"`
	Next     map[int32]int64 `json:"next"`
	At       map[int32]int64 `json:"at"`
	Error    string          `json:"error"`
}

// subject is the same for a request and its reply.
func (r request) subject() string {
	if r.Evict != nil {
		return fmt.Sprint("evict ", r.Evict.Partitions)
	}
	return r.ID + "/" + r.Pause + "/" + r.StopAt
}

// A worker is a `klease worker` process, which is started again whenever it is found dead.
type worker struct {
	name    string
	command []string

	mu      sync.Mutex
	input   io.Writer // nil while there is no process
	waiting map[string]chan reply
}

// send writes a line, and returns a function that waits for the reply.
func (w *worker) send(r request) func(context.Context) (reply, error) {
	answer := make(chan reply, 1)
	if err := w.write(r, answer); err != nil {
		return func(context.Context) (reply, error) { return reply{}, fmt.Errorf("%s: %w", w.name, err) }
	}
	return func(ctx context.Context) (reply, error) {
		select {
		case got := <-answer:
			if got.Error != "" {
				return got, fmt.Errorf("%s: %s", w.name, got.Error)
			}
			return got, nil
		case <-ctx.Done():
			return reply{}, fmt.Errorf("%s: %w", w.name, ctx.Err())
		}
	}
}

func (w *worker) write(r request, answer chan reply) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.input == nil {
		if err := w.startLocked(); err != nil {
			return err
		}
	}
	w.waiting[r.subject()] = answer
	return json.NewEncoder(w.input).Encode(r)
}

// startLocked starts a process that ends by itself when the controller does, since its input closes.
func (w *worker) startLocked() error {
	cmd := exec.Command(w.command[0], w.command[1:]...)
	cmd.Stderr = os.Stderr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	fmt.Println(w.name, "is process", cmd.Process.Pid)
	w.input, w.waiting = input, map[string]chan reply{}
	go func() {
		w.listen(json.NewDecoder(output))
		_ = input.Close()
		err := cmd.Wait()

		w.mu.Lock()
		defer w.mu.Unlock()
		for _, answer := range w.waiting {
			answer <- reply{Error: fmt.Sprint("the process ended: ", err)}
		}
		w.input, w.waiting = nil, nil
	}()
	return nil
}

func (w *worker) listen(lines *json.Decoder) {
	for {
		var r reply
		if lines.Decode(&r) != nil {
			return
		}
		w.mu.Lock()
		if answer, ok := w.waiting[r.subject()]; ok {
			delete(w.waiting, r.subject())
			answer <- r
		}
		w.mu.Unlock()
	}
}
