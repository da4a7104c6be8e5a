package segment

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	asked   map[int32]bool    // the partitions that have had a lookup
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
	warm   bool   // it is from memory
	origin origin // if it has none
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
	return &lookups{scope: s, slots: semaphore.NewWeighted(maxLookups), pending: map[int32]*lookup{}, asked: map[int32]bool{}}
}

// find waits for the healthy folders. The others give an unknownEnd, and their lookups go on for the next call.
func (ls *lookups) find(ctx context.Context, partitions []int32) []chainEnd {
	started := ls.start(ctx, partitions)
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

// checkFrom fails if any chain does not fit a range that has a From. It leaves the answers for find.
func (ls *lookups) checkFrom(ctx context.Context) error {
	for _, l := range ls.start(ctx, slices.Sorted(maps.Keys(ls.job.From))) {
		select {
		case <-l.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if cannotBeDone(l.end.err) {
			return errors.Unwrap(l.end.err)
		}
	}
	return nil
}

func (ls *lookups) start(ctx context.Context, partitions []int32) []*lookup {
	logEnds := ls.logEnds(ctx, partitions)
	started := make([]*lookup, len(partitions))
	for i, partition := range partitions {
		started[i] = ls.startOne(partition, ls.inner.Period(partition), logEnds)
	}
	return started
}

// logEnds asks Kafka about the chosen partitions whose chains' ends are remembered, and not given by a From.
// One request then spares the store a lookup for each that has no new record. If it fails, the store is asked.
func (ls *lookups) logEnds(ctx context.Context, partitions []int32) map[int32]int64 {
	unsure := slices.DeleteFunc(slices.Clone(partitions), func(partition int32) bool {
		_, ranged := ls.job.From[partition]
		return !ls.job.chooses() || ranged || !ls.archive.chains.isWarm(ls.chain(partition), ls.inner.Period(partition))
	})
	if len(unsure) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	ends, _ := ls.inner.Ends(ctx, unsure)
	return ends
}

// believes reports whether a chain's end that is remembered from this period of ownership can be taken as it is.
func (ls *lookups) believes(partition int32, end int64, logEnds map[int32]int64) bool {
	if from, ranged := ls.job.From[partition]; ranged {
		return end == from
	}
	if !ls.job.chooses() {
		return true // The group has given the partition to nobody else.
	}
	// Anybody may have had a turn at a chosen partition, but nobody can have stored more than the log has.
	logEnd, known := logEnds[partition]
	_, bounded := ls.until(partition)
	return known && end >= logEnd && !bounded
}

func (ls *lookups) startOne(partition int32, period uint64, logEnds map[int32]int64) *lookup {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	// An answer from before this period would be safe, but is likely to be out of date.
	if l := ls.pending[partition]; l != nil && (l.period == period || !isClosed(l.done) || l.end.err != nil) {
		return l
	}
	l := &lookup{period: period, done: make(chan struct{}), ailing: make(chan struct{})}
	first := !ls.asked[partition]
	ls.pending[partition], ls.asked[partition] = l, true
	chain := ls.chain(partition)
	last, exists := ls.archive.chains.known(chain)
	if ls.archive.chains.isWarm(chain, period) && ls.believes(partition, last.End, logEnds) {
		l.end = chainEnd{last: last, exists: exists, warm: true}
		close(l.done)
		return l
	}
	ls.helpers.Go(func() {
		defer close(l.done)
		if l.end = ls.search(partition, l, first); l.end.err != nil {
			l.end.err = unknownEnd{l.end.err, true}
		}
	})
	return l
}

func (ls *lookups) search(partition int32, l *lookup, first bool) chainEnd {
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
	switch {
	case !exists:
	case first:
		err = ls.checkRange(ls.reading, &store, partition, last)
	default: // A rival has stored these while we were at it, and they may have been pruned since.
		_, err = ls.listStored(ls.reading, &store, partition, last)
	}
	return chainEnd{last: last, exists: exists, err: err}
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
