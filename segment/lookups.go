package segment

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// maxLookups is how many folders are asked at once, not counting those that fail or hang.
const maxLookups = 16

// lookups find where chains end. Each runs by itself, so that a folder that fails or hangs holds up
// its own partition alone. They may be used from any goroutine.
type lookups struct {
	*scope
	slots *semaphore.Weighted

	mu      sync.Mutex
	pending map[int32]*lookup // until the answer is taken; one that has failed for good stays
}

// A lookup is the search for one chain's end.
type lookup struct {
	period  uint64 // of owning the partition, when it began
	done    chan struct{}
	end     chainEnd      // once done
	ailing  chan struct{} // closed at the first failure
	lastErr atomic.Pointer[error]
}

// A chainEnd is a chain's newest segment, if it has one.
type chainEnd struct {
	last   Info
	exists bool
	warm   bool // it is from memory
	err    error
}

// An unknownEnd is why a chain's end has not been found yet or, if it is final, never will be.
type unknownEnd struct {
	err   error
	final bool
}

func (u unknownEnd) Error() string { return u.err.Error() }
func (u unknownEnd) Unwrap() error { return u.err }

func newLookups(s *scope) *lookups {
	return &lookups{scope: s, slots: semaphore.NewWeighted(maxLookups), pending: map[int32]*lookup{}}
}

// find waits for the healthy folders. The others give an unknownEnd, and their lookups go on for the next call.
func (ls *lookups) find(ctx context.Context, partitions []int32) []chainEnd {
	started := ls.start(partitions)
	ends := make([]chainEnd, len(partitions))
	for i, l := range started {
		select {
		case <-l.done:
		case <-l.ailing:
		case <-ctx.Done():
		}
		switch {
		case ls.reading.Err() != nil:
			ends[i].err = ls.reading.Err()
		case ctx.Err() != nil:
			ends[i].err = ctx.Err()
		case isClosed(l.done):
			ends[i] = ls.take(partitions[i], l)
		default:
			ends[i].err = unknownEnd{err: *l.lastErr.Load()}
		}
	}
	return ends
}

// checkFrom returns a *GapError if any chain ends before its From. It leaves the answers for find.
func (ls *lookups) checkFrom(ctx context.Context) error {
	for _, l := range ls.start(slices.Sorted(maps.Keys(ls.job.From))) {
		select {
		case <-l.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if gap, ok := errors.AsType[*GapError](l.end.err); ok {
			return gap
		}
	}
	return nil
}

func (ls *lookups) start(partitions []int32) []*lookup {
	started := make([]*lookup, len(partitions))
	for i, partition := range partitions {
		started[i] = ls.startOne(partition, ls.inner.Period(partition))
	}
	return started
}

func (ls *lookups) startOne(partition int32, period uint64) *lookup {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	// An answer from before this period would be safe, but is likely to be out of date.
	if l := ls.pending[partition]; l != nil && (l.period == period || !isClosed(l.done) || l.end.err != nil) {
		return l
	}
	l := &lookup{period: period, done: make(chan struct{}), ailing: make(chan struct{})}
	ls.pending[partition] = l
	chain := ls.chain(partition)
	last, exists := ls.archive.chains.known(chain)
	from, ranged := ls.job.From[partition]
	if ls.archive.chains.isWarm(chain, period) && (!ranged || last.End == from) {
		l.end = chainEnd{last: last, exists: exists, warm: true}
		close(l.done)
		return l
	}
	ls.helpers.Go(func() {
		defer close(l.done)
		if l.end = ls.search(partition, l); l.end.err != nil {
			l.end.err = unknownEnd{l.end.err, true}
		}
	})
	return l
}

func (ls *lookups) search(partition int32, l *lookup) chainEnd {
	if err := ls.slots.Acquire(ls.reading, 1); err != nil {
		return chainEnd{err: err}
	}
	release := sync.OnceFunc(func() { ls.slots.Release(1) })
	defer release()
	store := ls.archive.observedBy(func(doing string, err error) {
		ls.trouble.note(doing, err)
		if err != nil && l.lastErr.Swap(&err) == nil {
			close(l.ailing)
			release()
		}
	})
	chain := ls.chain(partition)
	last, exists, err := store.last(ls.reading, chain)
	if err != nil {
		return chainEnd{err: err}
	}
	store.chains.setWarm(chain, l.period)
	if from := ls.job.From[partition]; exists && last.End < from {
		return chainEnd{err: &GapError{Partition: partition, From: from, ChainEnd: last.End}}
	}
	return chainEnd{last: last, exists: exists, err: ls.listStored(ls.reading, &store, partition, last)}
}

func (ls *lookups) take(partition int32, l *lookup) chainEnd {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.end.err == nil && ls.pending[partition] == l {
		delete(ls.pending, partition)
	}
	return l.end
}

// failed returns the partitions whose chain's end will never be found.
func (ls *lookups) failed() (partitions []int32) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for partition, l := range ls.pending {
		if isClosed(l.done) && l.end.err != nil {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}
