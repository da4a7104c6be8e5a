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

	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/lease"
)

// maxLookups is how many chains are asked about at once, not counting those that fail or hang.
const maxLookups = 16

// lookups find where chains end. Each runs by itself, so that one that fails or hangs holds up
// its own partition alone. They may be used from any goroutine.
type lookups struct {
	lease   *lease.Lease
	chosen  bool // the assignment chooses its partitions
	calls   caller
	chains  *chains
	history *history
	ranges  *ranges
	reading context.Context
	helpers *sync.WaitGroup
	slots   *semaphore.Weighted

	mu      sync.Mutex
	pending map[int32]*lookup // until the answer is taken; one that has failed for good stays
	asked   map[int32]bool    // the partitions that have had a lookup
}

// A lookup is the search for one chain's end.
type lookup struct {
	period  uint64 // of owning the partition, when it began
	done    chan struct{}
	end     chainEnd      // once done
	failing chan struct{} // closed at the first failure
	lastErr atomic.Pointer[error]
}

// A chainEnd is a chain's newest segment, if it has one.
type chainEnd struct {
	last     Info
	exists   bool
	recalled bool   // it is from memory, and the sink was not asked
	origin   origin // if it has none
	err      error
}

// An unknownEnd is why a chain's end has not been found yet or, if it is final, never will be.
type unknownEnd struct {
	err   error
	final bool
}

func (u unknownEnd) Error() string { return u.err.Error() }
func (u unknownEnd) Unwrap() error { return u.err }

// find waits for the lookups that have not failed. The others give an unknownEnd, and their lookups go on for the next call.
func (ls *lookups) find(ctx context.Context, partitions []int32) []chainEnd {
	started := ls.start(ctx, partitions)
	ends := make([]chainEnd, len(partitions))
	for i, l := range started {
		select {
		case <-l.done:
		case <-l.failing:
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
	for _, l := range ls.start(ctx, slices.Sorted(maps.Keys(ls.ranges.from))) {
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
		started[i] = ls.startOne(partition, ls.lease.State(partition).Period, logEnds)
	}
	return started
}

// logEnds asks Kafka about the chosen partitions whose chains' ends are remembered, and not given by a From.
// One request then spares the sink a lookup for each that has no new record. If it fails, the sink is asked.
func (ls *lookups) logEnds(ctx context.Context, partitions []int32) map[int32]int64 {
	unsure := slices.DeleteFunc(slices.Clone(partitions), func(partition int32) bool {
		_, ranged := ls.ranges.from[partition]
		return !ls.chosen || ranged || !ls.mayRecall(partition, ls.lease.State(partition).Period)
	})
	if len(unsure) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	ends, _ := ls.lease.Ends(ctx, unsure)
	return ends
}

// mayRecall reports whether the sink has a chain's end in memory, and was asked for it in this period of ownership.
// Only files have, since that spares a short assignment the listing of a store.
func (ls *lookups) mayRecall(partition int32, period uint64) bool {
	_, recalls := ls.calls.sink.(*files.Sink)
	return recalls && ls.history.askedIn(ls.chains.source, partition, period)
}

// stillHolds reports whether a chain's end that is remembered from this period of ownership can be taken as it is.
func (ls *lookups) stillHolds(partition int32, end int64, logEnds map[int32]int64) bool {
	if from, ranged := ls.ranges.from[partition]; ranged {
		return end == from
	}
	if !ls.chosen {
		return true // The group has given the partition to nobody else.
	}
	// Anybody may have had a turn at a chosen partition, but nobody can have stored more than the log has.
	logEnd, known := logEnds[partition]
	_, bounded := ls.ranges.controls.untilOf(partition)
	return known && end >= logEnd && !bounded
}

func (ls *lookups) startOne(partition int32, period uint64, logEnds map[int32]int64) *lookup {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	// An answer from before this period would be safe, but is likely to be out of date.
	if l := ls.pending[partition]; l != nil && (l.period == period || !isClosed(l.done) || l.end.err != nil) {
		return l
	}
	l := &lookup{period: period, done: make(chan struct{}), failing: make(chan struct{})}
	first := !ls.asked[partition]
	ls.pending[partition], ls.asked[partition] = l, true
	if ls.mayRecall(partition, period) {
		last, exists := ls.calls.sink.(*files.Sink).Recall(ls.chains.source, partition)
		if ls.stillHolds(partition, last.End, logEnds) {
			ls.chains.advance(last)
			l.end = chainEnd{last: last, exists: exists, recalled: true}
			close(l.done)
			return l
		}
	}
	ls.helpers.Go(func() {
		defer close(l.done)
		if l.end = ls.search(partition, l, first); l.end.err != nil {
			l.end.err = unknownEnd{l.end.err, true}
		}
	})
	return l
}

// search asks the sink where a chain ends, and holds the answer against the assignment's range.
func (ls *lookups) search(partition int32, l *lookup, first bool) chainEnd {
	if err := ls.slots.Acquire(ls.reading, 1); err != nil {
		return chainEnd{err: err}
	}
	release := sync.OnceFunc(func() { ls.slots.Release(1) })
	defer release()
	calls := ls.calls.notingTo(func(doing string, err error) {
		ls.calls.guard.note(doing, err)
		if err != nil && l.lastErr.Swap(&err) == nil {
			close(l.failing)
			release()
		}
	})
	last, exists, err := ls.chains.last(ls.reading, calls, partition)
	if err != nil {
		return chainEnd{err: err}
	}
	ls.history.setAsked(ls.chains.source, partition, l.period)
	if from := ls.ranges.from[partition]; exists && last.End < from {
		return chainEnd{err: &GapError{Partition: partition, From: from, ChainEnd: last.End}}
	}
	switch {
	case !exists:
	case first:
		err = ls.ranges.checkRange(ls.reading, calls, partition, last)
	default: // A rival has stored these while we were at it, and they may have been pruned since.
		_, err = ls.ranges.listStored(ls.reading, calls, partition, last)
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
