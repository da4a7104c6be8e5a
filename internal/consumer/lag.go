package consumer

import (
	"context"
	"fmt"
)

// Lag is how far one claim is from its partition's end.
type Lag struct {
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
		lags = append(lags, Lag{p.id, p.marked.Offset, p.delivered.Offset, ends[p.id], claim.stallLocked()})
	}
	return lags, true
}

// Bounds are the offsets that a partition's log holds, End excluded.
type Bounds struct{ Start, End int64 }

// Bounds returns those of every partition of the topic, whoever owns it.
func (l *Lease) Bounds(ctx context.Context) (map[int32]Bounds, error) {
	c := l.c
	bounds := map[int32]Bounds{}
	err := c.persist(ctx, func() error {
		topic, err := c.checkTopic(ctx)
		if err != nil {
			return err
		}
		ends, err := c.learnEnds(ctx, topic.partitions())
		if err != nil {
			return err
		}
		starts, err := c.listOffsets(ctx, topic.partitions(), earliest)
		for id, end := range ends {
			bounds[id] = Bounds{starts[id], end}
		}
		return err
	})
	return bounds, err
}

// Commits returns the group's commit for each of the partitions, or -1 where it has none.
func (l *Lease) Commits(ctx context.Context, partitions []int32) (commits map[int32]int64, err error) {
	err = l.c.persist(ctx, func() (err error) {
		commits, err = l.c.fetchCommits(ctx, partitions)
		return err
	})
	return commits, err
}
