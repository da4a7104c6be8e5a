package segment

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// A Watcher sees one partition's records as they are read, so that they can be served before they are stored.
//
// It begins at the end of the partition's chain, which is the start that [Config.Watch] was given. Call that, and
// then the End of the last Published, its boundary. At every moment the sink's rows below the boundary, and
// the records that were added from the boundary on, are the partition's records, once each. The sink may
// already hold rows above the boundary, so a query must leave those out.
//
// One partition's calls never overlap, and under one Builder it has at most one open Watcher: a second assignment
// that reads it at the same time is an error. Watchers of different partitions may be called at once.
//
// A slow call slows the assignment, loses nothing, and shows in [Task.Trouble] after three seconds.
// A panic ends the assignment with an error.
type Watcher interface {
	// Add gets records in order, before the sink does. The slice is the Watcher's own. The records
	// may be kept but not changed, and each pins the whole fetch that it came in.
	Add(records []*kgo.Record)

	// Published says that everything below the Info's End is now in the sink.
	Published(Info)

	// Close is the last call. It comes when the partition goes to another member, a rival has published first,
	// or the assignment ends. What was added and not published is void, and will be read again unless the sink has it.
	Close()
}

// watchers opens and closes the Watchers of one assignment. A nil one has none.
type watchers struct {
	watch  func(Source, int32, int64) Watcher
	source Source
	locks  *partitionLocks
	guard  guard

	reading context.Context // done when no more records will be read
	wanted  context.Context // done when a call that hangs is no longer worth waiting for
	fail    func(error)
	closing sync.WaitGroup
}

// A watcher makes the calls to the Watcher of one claim. A nil one does nothing.
type watcher struct {
	all     *watchers
	guard   guard
	claim   *lease.Claim
	start   int64
	dropped bool // belongs to the loop

	mu     sync.Mutex // is held across each call, and guards the rest
	begun  bool       // Watch has been called, or must not be any more
	user   Watcher    // nil unless it is open
	unlock func()     // nil unless this watcher has the partition's lock
}

// new does not call Watch yet, since the loop must not wait for it.
func (ws *watchers) new(claim *lease.Claim, start int64) *watcher {
	if ws == nil {
		return nil
	}
	return &watcher{all: ws, guard: ws.guard.apart(), claim: claim, start: start}
}

// wait returns when every watcher that was dropped has been closed.
func (ws *watchers) wait() {
	if ws != nil {
		ws.closing.Wait()
	}
}

// add opens the Watcher if need be, and gives it the records if there are any.
func (w *watcher) add(records []*kgo.Record) {
	w.call("giving records to", func() error {
		if err := w.openOnce(); err != nil {
			return err
		}
		if w.user != nil && len(records) > 0 {
			w.user.Add(slices.Clone(records)) // It may filter the slice in place, and the draft is filled from ours.
		}
		return nil
	})
}

// openOnce gives up if the claim or the reading ends first. No record is lost to the Watcher by that, since a claim's first batch is empty.
func (w *watcher) openOnce() (err error) {
	if w.begun {
		return nil
	}
	w.begun = true
	ws, partition := w.all, w.claim.Partition()
	ctx, cancel := timers.Until(w.claim.Context(), ws.reading)
	defer cancel()
	if w.unlock, err = ws.locks.lock(ctx, partitionKey{ws.source, partition}, w.claim); w.unlock != nil {
		w.user = ws.watch(ws.source, partition, w.start)
	}
	return err
}

func (w *watcher) published(info Info) {
	w.call("reporting a segment to", func() error {
		if w.user != nil {
			w.user.Published(chain.Clone(info))
		}
		return nil
	})
}

// drop has the Watcher closed, after any call that is under way. It does not wait, and may be called again.
func (w *watcher) drop() {
	if w == nil || w.dropped {
		return
	}
	w.dropped = true
	w.all.closing.Go(func() {
		w.call("closing", func() error {
			user := w.user
			if w.begun, w.user = true, nil; w.unlock != nil {
				defer w.unlock()
			}
			if user != nil {
				user.Close()
			}
			return nil
		})
	})
}

func (w *watcher) call(verb string, call func() error) {
	if w == nil {
		return
	}
	ws := w.all
	doing := fmt.Sprintf("%s the watcher of partition %d of topic %q", verb, w.claim.Partition(), ws.source.Topic)
	err := w.guard.run(ws.wanted, doing, slowAfter, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		return call()
	})
	if err != nil {
		ws.fail(fmt.Errorf("segment: %s: %w", doing, err))
		return
	}
	w.guard.note(doing, nil)
}
