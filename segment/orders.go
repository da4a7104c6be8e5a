package segment

import (
	"errors"
	"maps"
	"sync"

	"github.com/klease-io/klease/lease"
)

var errOver = errors.New("segment: the assignment has stopped reading")

// orders are what a Task's caller has asked for. They may be given before there is a lease or a loop.
type orders struct {
	changed chan struct{} // has a token if there is a version that the loop has not seen

	mu      sync.Mutex // is held across Lease.StopAt, which does not wait
	version int
	until   map[int32]int64 // is replaced, never changed
	paused  bool
	lease   *lease.Lease
	closed  bool
}

func newOrders(a Assignment) *orders {
	return &orders{changed: make(chan struct{}, 1), version: 1, until: a.Until, paused: a.Paused}
}

func (o *orders) current() (until map[int32]int64, paused bool, version int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.until, o.paused, o.version
}

// attach passes Until on to the lease, from now on.
func (o *orders) attach(l *lease.Lease) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lease = l; len(o.until) == 0 {
		return nil
	}
	return l.StopAt(o.until)
}

func (o *orders) setPaused(paused bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.paused = paused
	o.version++
	notify(o.changed)
}

// stopAt changes Until for the partitions that it names, and ends a pause.
func (o *orders) stopAt(change map[int32]int64) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return errOver
	}
	until := map[int32]int64{}
	maps.Copy(until, o.until)
	maps.Copy(until, change)
	if o.lease != nil {
		if err := o.lease.StopAt(until); err != nil {
			return err
		}
	}
	o.until, o.paused = until, false
	o.version++
	notify(o.changed)
	return nil
}

// closeIf refuses further orders, unless some have come since version.
func (o *orders) closeIf(version int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = o.closed || o.version == version
	return o.closed
}

func (o *orders) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}
