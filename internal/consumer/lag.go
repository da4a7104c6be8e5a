package consumer

import (
	"context"
	"errors"
	"fmt"
)

// Lag is how far one claim is from its partition's end.
type Lag struct {
	Claim                 *Claim
	Partition             int32
	Marked, Position, End int64
	Stall                 error // why the position cannot move, if it cannot
}

// Lag waits until the group has settled, and measures each partition that the member owns.
func (l *Lease) Lag(ctx context.Context) (lags []Lag, err error) {
	c := l.c
	err = l.During(ctx, func(ctx context.Context) error {
		for {
			claims, err := l.Claims(ctx)
			if err != nil {
				return err
			}
			ids := make([]int32, len(claims))
			for i, claim := range claims {
				ids[i] = claim.p.id
			}
			var ends map[int32]int64
			err = c.persist(ctx, func() (err error) {
				if ends, err = c.learnEnds(ctx, ids); err != nil {
					if _, gone := c.checkTopic(ctx); gone != nil {
						return gone
					}
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("lease: measuring the lag on topic %q: %w", c.cfg.Key.Topic, err)
			}
			var whole bool
			if lags, whole = c.measure(claims, ends); whole {
				return nil
			}
		}
	})
	return lags, err
}

// measure reports false if a claim ended while the ends were asked for.
func (c *Consumer) measure(claims []*Claim, ends map[int32]int64) (lags []Lag, whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, claim := range claims {
		if claim.life.fired() {
			return nil, false
		}
		p := claim.p
		lags = append(lags, Lag{claim, p.id, p.marked.Offset, p.delivered.Offset, ends[p.id], claim.stallLocked()})
	}
	return lags, true
}

// Bounds are the offsets that a partition's log holds, End excluded.
type Bounds struct{ Start, End int64 }

// Bounds returns those of every partition of the topic, whoever owns it.
func (l *Lease) Bounds(ctx context.Context) (bounds map[int32]Bounds, err error) {
	c := l.c
	err = c.persist(ctx, func() error {
		topic, err := c.checkTopic(ctx)
		if err == nil {
			bounds, err = c.bounds(ctx, topic.partitions())
		}
		return err
	})
	return bounds, err
}

// bounds returns those that it could learn, also with an error.
func (c *Consumer) bounds(ctx context.Context, ids []int32) (map[int32]Bounds, error) {
	ends, endErr := c.learnEnds(ctx, ids)
	starts, startErr := c.listOffsets(ctx, ids, earliest)
	bounds := map[int32]Bounds{}
	for id, end := range ends {
		if start, ok := starts[id]; ok {
			bounds[id] = Bounds{start, end}
		}
	}
	return bounds, errors.Join(endErr, startErr)
}

// Beyond describes the fault if offset, which was learnt before this call, is past all that a partition's log
// holds. Being past its last stable offset is none.
func (l *Lease) Beyond(ctx context.Context, partition int32, offset int64) (fault *OutOfRangeError, err error) {
	c, ids := l.c, []int32{partition}
	err = c.persist(ctx, func() error {
		highs, err := c.listOffsetsUnder(ctx, ids, latest, readUncommitted)
		if err != nil || offset <= highs[partition] {
			return err
		}
		starts, err := c.listOffsets(ctx, ids, earliest)
		fault = &OutOfRangeError{Partition: partition, Offset: offset, LogStart: starts[partition], LogEnd: highs[partition]}
		return err
	})
	return fault, err
}

// Commits returns the group's commit for each of the partitions, or -1 where it has none.
func (l *Lease) Commits(ctx context.Context, partitions []int32) (map[int32]int64, error) {
	commits := map[int32]int64{}
	err := l.c.persist(ctx, func() error {
		found, err := l.c.fetchCommits(ctx, partitions)
		for id, commit := range found {
			commits[id] = commit.Offset
		}
		return err
	})
	return commits, err
}
