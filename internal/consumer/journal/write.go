package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
)

// A Write is the disk catching up with one key's entries. Nil is one that had nothing to do.
type Write struct {
	done chan struct{}
	err  error
}

// Wait returns when the disk has the entries, or says which it lacks. The Write goes on if ctx ends first.
func (w *Write) Wait(ctx context.Context) error {
	if w == nil {
		return nil
	}
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return fmt.Errorf("the journal's disk has not answered: %w", ctx.Err())
	}
}

// A writer is the one goroutine that changes a key's files, so a disk that hangs holds up nobody else.
type writer struct {
	running bool
	touched map[int32]bool // partitions changed since the last write began
	behind  map[int32]bool // those too, and those of a write that is under way or has failed
	next    *Write
	wake    chan struct{}
}

func (w *writer) hurry() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (j *Journal) touchLocked(key Key, partition int32) {
	if f := j.folders[key]; f != nil {
		f.touched[partition], f.behind[partition] = true, true
	}
}

// Sync has the disk catch up with the key's entries, and does not wait for it. A write that fails is
// tried again until it succeeds or the journal is closed.
func (j *Journal) Sync(key Key) *Write {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.folders[key]
	switch {
	case f == nil || len(f.behind) == 0:
		return nil
	case j.closed:
		refused := &Write{done: make(chan struct{}), err: fmt.Errorf("write the journal in %s: %w", j.dir, errClosed)}
		close(refused.done)
		return refused
	case f.next == nil:
		f.next = &Write{done: make(chan struct{})}
	}
	if f.hurry(); !f.running {
		f.running = true
		j.working.Go(func() { j.keepWriting(f) })
	}
	return f.next
}

func (j *Journal) keepWriting(f *folder) {
	again := backoff.Policy{First: time.Second, Limit: 15 * time.Second}
	for failures := 0; ; {
		var due <-chan time.Time
		if failures > 0 {
			due = time.After(again.Delay(failures))
		}
		select {
		case <-f.wake:
		case <-due:
		}
		var more bool
		if failures, more = j.write(f, failures); !more {
			return
		}
	}
}

// write brings the folder up to date once. It returns the failures in a row, and whether there is more to do.
func (j *Journal) write(f *folder, failures int) (int, bool) {
	var put []Entry
	var drop []int32
	j.mu.Lock()
	w, last := f.next, j.closed
	for _, partition := range slices.Sorted(maps.Keys(f.touched)) {
		if e, ok := j.entries[f.key][partition]; ok {
			put = append(put, e)
		} else {
			drop = append(drop, partition)
		}
	}
	f.next = nil
	clear(f.touched)
	j.mu.Unlock()

	// Removals come first: they make room on a full disk, and an entry that stays could undo a seek.
	err := errors.Join(f.delete(drop), f.put(put))

	j.mu.Lock()
	defer j.mu.Unlock()
	if w != nil {
		if err != nil {
			w.err = fmt.Errorf("write the journal in %s: %w", j.dir, err)
		}
		defer close(w.done)
	}
	maps.DeleteFunc(f.behind, func(partition int32, _ bool) bool { return !f.touched[partition] && !f.owes(partition) })
	if len(f.unwritten)+len(f.unremoved) > 0 && !last {
		return failures + 1, true
	}
	if f.running = f.next != nil; !f.running && len(f.behind) == 0 && f.empty() {
		delete(j.folders, f.key)
	}
	return 0, f.running
}

func (f *folder) owes(partition int32) bool {
	_, unwritten := f.unwritten[partition]
	return unwritten || f.unremoved[partition]
}
