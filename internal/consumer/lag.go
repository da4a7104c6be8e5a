package consumer

import (
	"context"
	"fmt"
	"maps"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// Lag is how far one claim is from its partition's end.
type Lag struct {
	Claim                 *Claim
	Partition             int32
	Marked, Position, End int64
	Until                 int64 // nothing is delivered from here on
	Stall                 error // why the position cannot move, if it cannot
}

// Lag waits until the member's share has settled, and measures each partition of it.
func (l *Lease) Lag(ctx context.Context) (lags []Lag, err error) {
	c := l.c
	err = l.During(ctx, func(ctx context.Context) error {
		for whole := false; !whole; {
			claims, err := l.Claims(ctx)
			if err != nil {
				return err
			}
			ids := make([]int32, len(claims))
			for i, claim := range claims {
				ids[i] = claim.Partition()
			}
			var ends map[int32]int64
			err = c.persist(ctx, func(ctx context.Context) (err error) {
				if ends, err = c.topic.ends(ctx, ids); err != nil {
					if _, gone := c.topic.check(ctx); gone != nil {
						return gone
					}
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("lease: measuring the lag on topic %q: %w", c.cfg.Key.Topic, err)
			}
			lags, whole = l.measure(claims, ends)
		}
		return nil
	})
	return lags, err
}

// measure reports false if a claim ended while the ends were asked for.
func (l *Lease) measure(claims []*Claim, ends map[int32]int64) (lags []Lag, whole bool) {
	l.c.mu.Lock()
	defer l.c.unlock()
	for _, claim := range claims {
		if claim.life.fired() {
			return nil, false
		}
		id, at := claim.Partition(), claim.p.Offsets()
		lags = append(lags, Lag{claim, id, at.Mark, at.Position, ends[id], l.untilOf(id), claim.stallLocked()})
	}
	return lags, true
}

// Bounds returns those of every partition that the consumer could come to own. With an error, it has those that it did learn.
func (l *Lease) Bounds(ctx context.Context) (map[int32]kafka.Bounds, error) {
	all := map[int32]kafka.Bounds{}
	var missing []int32
	err := l.During(ctx, func(ctx context.Context) error {
		return l.c.persist(ctx, func(ctx context.Context) (err error) {
			var found map[int32]kafka.Bounds
			found, missing, err = l.TryBounds(ctx, missing)
			maps.Copy(all, found)
			return err
		})
	})
	return all, err
}

// TryBounds asks once, about the given partitions or with nil about all. It does not wait for one that has no leader.
func (l *Lease) TryBounds(ctx context.Context, ids []int32) (found map[int32]kafka.Bounds, missing []int32, err error) {
	return l.c.topic.boundsAndMissing(ctx, ids)
}

// Ends asks once where partitions end.
func (l *Lease) Ends(ctx context.Context, ids []int32) (map[int32]int64, error) {
	return l.c.topic.ends(ctx, ids)
}

// Beyond describes the fault if offset, which was learnt before this call, is past all that a partition's log
// holds. Being past its last stable offset is none.
func (l *Lease) Beyond(ctx context.Context, id int32, offset int64) (fault *OutOfRangeError, err error) {
	err = l.c.persist(ctx, func(ctx context.Context) error {
		bounds, err := l.c.topic.bounds(ctx, []int32{id})
		if log := bounds[id]; err == nil && offset > log.High {
			fault = &OutOfRangeError{OutOfRangeError: partition.OutOfRangeError{Partition: id, Offset: offset, LogStart: log.Start, LogEnd: log.High}}
		}
		return err
	})
	return fault, err
}

// Commits returns the group's commit for each of the partitions that has one.
func (l *Lease) Commits(ctx context.Context, ids []int32) (map[int32]int64, error) {
	commits := map[int32]int64{}
	err := l.c.persist(ctx, func(ctx context.Context) error {
		found, err := l.c.fetchCommits(ctx, ids)
		for id, commit := range found {
			if commit.Offset != kafka.NoOffset {
				commits[id] = commit.Offset
			}
		}
		return err
	})
	return commits, err
}
