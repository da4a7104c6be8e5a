package segment

import (
	"errors"
	"maps"
	"sync"

	"github.com/klease-io/klease/lease"
)

var errOver = errors.New("segment: the assignment has stopped reading")

// controls are what a Task's caller has asked for. They may be given before there is a lease or a loop.
type controls struct {
	changed chan struct{} // has a token if there is a version that the loop has not seen

	mu      sync.Mutex // is held across Lease.StopAt, which does not wait
	version int
	until   map[int32]int64 // is replaced, never changed
	paused  bool
	lease   *lease.Lease
	closed  bool
}

func newControls(a Assignment) *controls {
	return &controls{changed: make(chan struct{}, 1), version: 1, until: a.Until, paused: a.Paused}
}

func (c *controls) current() (until map[int32]int64, paused bool, version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.until, c.paused, c.version
}

// untilOf returns a partition's Until, if it has one.
func (c *controls) untilOf(partition int32) (offset int64, bounded bool) {
	until, _, _ := c.current()
	offset, bounded = until[partition]
	return offset, bounded
}

// attach passes Until on to the lease, from now on.
func (c *controls) attach(l *lease.Lease) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease = l; len(c.until) == 0 {
		return nil
	}
	return l.StopAt(c.until)
}

func (c *controls) setPaused(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = paused
	c.version++
	notify(c.changed)
}

// stopAt changes Until for the partitions that it names, and ends a pause.
func (c *controls) stopAt(change map[int32]int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errOver
	}
	until := map[int32]int64{}
	maps.Copy(until, c.until)
	maps.Copy(until, change)
	if c.lease != nil {
		if err := c.lease.StopAt(until); err != nil {
			return err
		}
	}
	c.until, c.paused = until, false
	c.version++
	notify(c.changed)
	return nil
}

// closeIf refuses further changes, unless some have come since version.
func (c *controls) closeIf(version int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = c.closed || c.version == version
	return c.closed
}

func (c *controls) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}
