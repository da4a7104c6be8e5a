package segment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/pool"
)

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
func (s *scope) listStored(ctx context.Context, store *archive, partition int32, last Info) (stored []Info, _ error) {
	from, ranged := s.job.From[partition]
	if !ranged {
		return nil, nil
	}
	end, bounded := s.until(partition)
	if !bounded {
		end = last.End
	}
	stored, err := store.between(ctx, s.chain(partition), last, s.results.listedTo(partition), end)
	for _, info := range stored {
		if err := s.refuseSkipped(ctx, info, Range{from, end}, s.inner.SkipsGaps()); err != nil {
			return nil, err
		}
		s.results.add(info)
	}
	return stored, err
}

func (s *scope) until(partition int32) (offset int64, bounded bool) {
	until, _, _ := s.orders.current()
	offset, bounded = until[partition]
	return offset, bounded
}

// checkRange is for an assignment's first look at a chain. It lists what is stored of the range, and
// fails if the chain ends before From, or has passed offsets of the range without holding them.
func (s *scope) checkRange(ctx context.Context, store *archive, partition int32, last Info) error {
	from, ranged := s.job.From[partition]
	until, bounded := s.until(partition)
	if !ranged && bounded {
		return s.checkUntil(ctx, store, partition, last, until)
	}
	if !ranged && s.job.StopAtEnd && s.inner.Start().IsTime() {
		return s.checkUntil(ctx, store, partition, last, last.End)
	}
	stored, err := s.listStored(ctx, store, partition, last)
	if err == nil && bounded && from < until && until <= last.End && len(stored) == 0 {
		return &absentError{partition, Range{from, until}, wereDeleted}
	}
	return err
}

const wereDeleted = "were in segments that have been deleted"

// checkUntil is for a range with no From. Under a Start that is a time, it asks for all from that time
// on. Otherwise it leaves the beginning to the chain, and asks only that the chain reach back to Until.
func (s *scope) checkUntil(ctx context.Context, store *archive, partition int32, last Info, until int64) error {
	var origins map[int32]origin
	err := backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}.Retry(ctx, func() (err error) {
		origins, err = s.origins(ctx, []int32{partition})
		store.observe(fmt.Sprint("finding where partition ", partition, " would begin"), err) // The other partitions do not wait for it.
		return err
	}, func(err error, _ int) bool { return !conclusive(err) })
	first := origins[partition]
	if first == pool.LogStart {
		first = until - 1
	}
	if err != nil || first < 0 || first >= min(until, last.End) {
		return err
	}
	stored, err := store.between(ctx, s.chain(partition), last, first, first+1)
	if len(stored) > 0 {
		return s.refuseSkipped(ctx, stored[0], Range{first, first + 1}, true)
	}
	if err == nil && until <= last.End {
		if stored, err = store.between(ctx, s.chain(partition), last, until-1, until); err == nil && len(stored) == 0 {
			return &absentError{partition, Range{max(0, origins[partition]), until}, wereDeleted}
		}
	}
	return err
}

// refuseSkipped fails if a segment skips offsets that are wanted. With onlyInLog, those that Kafka has deleted too do not count.
func (s *scope) refuseSkipped(ctx context.Context, info Info, wanted Range, onlyInLog bool) error {
	for _, skipped := range info.Skipped {
		end := min(skipped.End, wanted.End)
		if max(skipped.Start, wanted.Start) >= end {
			continue
		}
		if onlyInLog {
			logs, err := s.lease.Bounds(ctx)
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
