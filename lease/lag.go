package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// PartitionLag says how far one partition is behind.
type PartitionLag struct {
	Partition int32

	// All below Marked is done, and all below Position was delivered. End is the last stable
	// offset under read_committed, or else the high watermark.
	Marked, Position, End int64
}

// Lag waits until the group has settled, and measures each of this member's partitions, in order.
// A failed request is tried again until ctx is done.
func (l *Lease) Lag(ctx context.Context) ([]PartitionLag, error) {
	inner, err := l.inner().Lag(ctx)
	lags := make([]PartitionLag, len(inner))
	for i, p := range inner {
		lags[i] = PartitionLag{p.Partition, p.Marked, p.Position, p.End}
	}
	return lags, err
}

// LagLimits say how far behind is caught up.
type LagLimits struct {
	// Target is best effort. The default is 2 seconds, or Max if that is less.
	Target time.Duration

	// Max is guaranteed when CatchUp returns nil. The default is 15 seconds.
	Max time.Duration
}

// CatchUpResult says how close CatchUp came.
type CatchUpResult struct {
	Lag       time.Duration // how long the last pass took that was finished in time
	TargetMet bool
}

// CatchUp reads until the lag is within limits.Max, for a service that must not report ready
// while it is behind. It hands each batch to handle, which marks it; CatchUp marks nothing.
// Nothing else may poll the lease meanwhile.
//
// It waits for the group to settle. A pass then notes the end of each of this member's partitions and
// reads up to them; how long that takes, on the pool's clock, is the lag. Passes repeat until one takes
// at most Max, which is never if records come faster than handle takes them. After that, at
// most Max more is spent trying for Target. An error from Poll or handle ends it.
func (l *Lease) CatchUp(ctx context.Context, limits LagLimits, handle func(Batch) error) (result CatchUpResult, err error) {
	err = l.inner().During(ctx, func(ctx context.Context) error {
		c := catchUp{lease: l, handle: handle, limits: limits}
		if err := c.check(); err != nil {
			return err
		}
		if _, err := l.Claims(ctx); err != nil {
			return err
		}
		err := c.run(ctx)
		result = CatchUpResult{Lag: c.lag, TargetMet: err == nil && c.lag <= c.limits.Target}
		return err
	})
	return result, err
}

func (c *catchUp) check() error {
	given := c.limits
	c.limits.Max = cmp.Or(given.Max, 15*time.Second)
	c.limits.Target = cmp.Or(given.Target, min(2*time.Second, c.limits.Max))
	switch {
	case c.handle == nil:
		return errors.New("lease: CatchUp needs a function to handle the batches")
	case given.Target < 0 || given.Max < 0:
		return fmt.Errorf("lease: the lag limits %v and %v must not be negative", given.Target, given.Max)
	case c.limits.Target > c.limits.Max:
		return fmt.Errorf("lease: the target lag %v is above the maximum %v", c.limits.Target, c.limits.Max)
	}
	return nil
}
