package segment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// ranges holds an assignment's From and Until against its chains. It lists what others have stored of
// the range, and refuses a range that a chain has gone past without holding it. It may be used from any goroutine.
type ranges struct {
	lease     *lease.Lease
	from      map[int32]int64
	stopAtEnd bool
	controls  *controls
	rule      originRule
	chains    *chains
	results   *results
}

// An absentError says that an assignment asks for offsets which its chain has gone past, and does not hold.
// A chain grows only at its end, so they can never be stored in it.
type absentError struct {
	partition int32
	offsets   Range
	why       string
}

func (e *absentError) Error() string {
	return fmt.Sprintf("segment: offsets %d to %d of partition %d %s, and a chain grows only at its end; to store them, use another output",
		e.offsets.Start, e.offsets.End, e.partition, e.why)
}

// cannotBeDone reports whether err says that a chain does not fit the assignment's range.
func cannotBeDone(err error) bool {
	return errors.As(err, new(*GapError)) || errors.As(err, new(*absentError))
}

// listStored adds the segments of a partition's range that others have stored, in a chain whose newest is
// last. The range may have been assigned before, and whoever asks again needs the same answer.
func (r *ranges) listStored(ctx context.Context, calls caller, partition int32, last Info) (stored []storedRun, _ error) {
	from, ranged := r.from[partition]
	if !ranged {
		return nil, nil
	}
	end, bounded := r.controls.untilOf(partition)
	if !bounded {
		end = last.End
	}
	stored, err := r.chains.between(ctx, calls, last, r.results.listedTo(partition), end)
	for _, run := range stored {
		if err := r.refuseSkipped(ctx, run.Info, Range{Start: from, End: end}, r.lease.SkipsGaps()); err != nil {
			return nil, err
		}
		if !run.unlisted {
			r.results.add(run.Info)
		}
	}
	return stored, err
}

// checkRange is for an assignment's first look at a chain. It lists what is stored of the range, and
// fails if the chain ends before From, or has passed offsets of the range without holding them.
func (r *ranges) checkRange(ctx context.Context, calls caller, partition int32, last Info) error {
	from, ranged := r.from[partition]
	until, bounded := r.controls.untilOf(partition)
	if !ranged && bounded {
		return r.checkUntil(ctx, calls, partition, last, until)
	}
	if !ranged && r.stopAtEnd && r.lease.Start().IsTime() {
		return r.checkUntil(ctx, calls, partition, last, last.End)
	}
	stored, err := r.listStored(ctx, calls, partition, last)
	if err == nil && bounded && from < until && until <= last.End && len(stored) == 0 {
		return &absentError{partition, Range{Start: from, End: until}, wereDeleted}
	}
	return err
}

const wereDeleted = "were in segments that have been deleted"

// checkUntil is for a range with no From. Under a Start that is a time, the chain must hold the first record from that
// time on. Otherwise the range begins wherever the chain does, and the chain must only hold the offset before Until.
func (r *ranges) checkUntil(ctx context.Context, calls caller, partition int32, last Info, until int64) error {
	var origins map[int32]origin
	err := backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}.Retry(ctx, func() (err error) {
		origins, err = r.rule.origins(ctx, []int32{partition})
		calls.guard.note(fmt.Sprint("finding where partition ", partition, " would begin"), err) // The other partitions do not wait for it.
		return err
	}, func(err error, _ int) bool { return !conclusive(err) })
	first := origins[partition]
	if first == pool.LogStart {
		first = until - 1
	}
	if err != nil || first < 0 || first >= min(until, last.End) {
		return err
	}
	stored, err := r.chains.between(ctx, calls, last, first, first+1)
	if len(stored) > 0 {
		return r.refuseSkipped(ctx, stored[0].Info, Range{Start: first, End: first + 1}, true)
	}
	if err == nil && until <= last.End {
		if stored, err = r.chains.between(ctx, calls, last, until-1, until); err == nil && len(stored) == 0 {
			return &absentError{partition, Range{Start: max(0, origins[partition]), End: until}, wereDeleted}
		}
	}
	return err
}

// refuseSkipped fails if a segment skips offsets that are wanted. With onlyInLog, those that Kafka has deleted too do not count.
func (r *ranges) refuseSkipped(ctx context.Context, info Info, wanted Range, onlyInLog bool) error {
	for _, skipped := range info.Skipped {
		end := min(skipped.End, wanted.End)
		if max(skipped.Start, wanted.Start) >= end {
			continue
		}
		if onlyInLog {
			logs, err := r.lease.Bounds(ctx)
			if err != nil {
				return err
			}
			if end <= logs[info.Partition].Start {
				continue
			}
		}
		return &absentError{info.Partition, skipped, "are skipped in this chain"}
	}
	return nil
}
