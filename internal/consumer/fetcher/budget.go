package fetcher

import (
	"context"
	"math"
	"sync"
	"time"
)

const (
	// When memory is short, records that nobody has taken are dropped: after pollReclaimAfter if a Poll needs the
	// room, and after staleAfter if a prefetch does. They are fetched again later.
	pollReclaimAfter = time.Second
	staleAfter       = 10 * time.Second

	// With no limit, fetches are large while the pool holds less than this.
	plenty = 256 << 20
)

// A Budget is the memory that all Fetchers of a pool share.
//
// A quarter is for fetch responses in flight. Another request may be sent while any of that quarter is free.
// The rest is for records. One batch is unpacked at a time, and only while some of that is free, since
// nothing says beforehand how large it will be. A prefetch is asked for only while half is free.
type Budget struct {
	limit         int64 // zero for none
	wire, records account
	turn          chan struct{} // is a lock that a lane holds while it unpacks
}

// NewBudget returns a Budget of that many bytes. With zero it only counts.
func NewBudget(limit int64) *Budget {
	b := &Budget{limit: limit, turn: make(chan struct{}, 1)}
	b.wire.size, b.records.size = math.MaxInt64, math.MaxInt64
	if limit > 0 {
		b.wire.size, b.records.size = max(1, limit/4), limit-limit/4-limit/8
	}
	return b
}

// An allowance is what a Budget has for the next request.
type allowance struct {
	request int64 // bytes that it may ask for
	free    int64 // for records
	each    int64 // bytes that each partition gets even if none are free
	scarce  bool  // memory is too short to prefetch
}

// allowance returns what the next request may use, and a channel that is closed when memory is freed.
func (b *Budget) allowance() (allowance, <-chan struct{}) {
	used, eased := b.records.state()
	if b.limit == 0 {
		return allowance{request: math.MaxInt64, free: plenty - used, each: 2 << 20}, nil
	}
	return allowance{request: max(1, b.limit/8), free: b.records.size - used, scarce: used > b.records.size/2}, eased
}

// share is the memory for one fetch of one partition, given how many partitions are behind.
// It divides half of the free memory, because a partition may hold two fetches at once.
func (a allowance) share(behind int64) int64 {
	const fewPartitions = 16
	behind = max(1, behind)
	return max(max(a.free/2, a.each*min(behind, fewPartitions))/behind, minShare)
}

// beginUnpacking returns how many bytes of records may be unpacked. Unless that is zero, endUnpacking
// must follow. It waits for free memory only if urgent is set, which means that a Poll is waiting.
func (b *Budget) beginUnpacking(ctx context.Context, urgent bool) (room int64) {
	if b.limit == 0 {
		return math.MaxInt64
	}
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	if urgent {
		b.records.take(ctx, &charge{}, 0)
	}
	if used, _ := b.records.state(); used < b.records.size {
		return b.records.size - used
	}
	<-b.turn
	return 0
}

func (b *Budget) endUnpacking(c *charge, bytes int64) {
	if b.limit > 0 {
		b.records.set(c, bytes)
		<-b.turn
	}
}

// An account is an amount of memory. Each charge is one holder's part of it.
type account struct {
	size int64

	mu      sync.Mutex // guards the rest, and every charge. No other lock is taken under it
	used    int64
	charges map[*charge]struct{}
	eased   chan struct{} // closed when a charge shrinks; nil while nobody waits for that
}

type charge struct {
	bytes int64
	since time.Time // when it began, or last shrank
	shed  func()    // asks the holder to free the memory; may be nil
}

func (a *account) state() (used int64, eased <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.eased == nil {
		a.eased = make(chan struct{})
	}
	return a.used, a.eased
}

func (a *account) set(c *charge, bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.setLocked(c, bytes)
}

func (a *account) setLocked(c *charge, bytes int64) {
	if bytes < c.bytes && a.eased != nil {
		close(a.eased)
		a.eased = nil
	}
	if a.charges == nil {
		a.charges = map[*charge]struct{}{}
	}
	if bytes == 0 {
		delete(a.charges, c)
	} else if c.bytes == 0 || bytes < c.bytes {
		a.charges[c], c.since = struct{}{}, time.Now()
	}
	a.used, c.bytes = a.used+bytes-c.bytes, bytes
}

// take sets a charge once any of the account is free. It gives up when ctx ends.
func (a *account) take(ctx context.Context, c *charge, bytes int64) {
	for ctx.Err() == nil {
		_, eased := a.state()
		a.mu.Lock()
		free := a.used < a.size
		if free {
			a.setLocked(c, bytes)
		}
		if a.mu.Unlock(); free {
			return
		}
		a.reclaim(pollReclaimAfter)
		select {
		case <-eased:
		case <-time.After(pollReclaimAfter / 8):
		case <-ctx.Done():
		}
	}
}

// reclaim asks for the memory of every charge that has not shrunk within age.
func (a *account) reclaim(age time.Duration) {
	var sheds []func()
	a.mu.Lock()
	for c := range a.charges {
		if c.shed != nil && time.Since(c.since) >= age {
			sheds = append(sheds, c.shed)
		}
	}
	a.mu.Unlock()
	for _, shed := range sheds {
		shed()
	}
}
