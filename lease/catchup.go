package lease

import (
	"context"
	"errors"
	"time"

	"github.com/klease-io/klease/internal/consumer"
)

// progressEvery spaces out the log lines of a long catch-up.
const progressEvery = 10 * time.Second

var errTimeUp = errors.New("the time for the target lag is up")

// catchUp is one call of CatchUp.
type catchUp struct {
	lease  *Lease
	limits LagLimits
	handle func(Batch) error

	lag      time.Duration // of the last whole pass
	loggedAt time.Time
}

// A goal is a partition's end as a pass noted it, and how far the pass has come.
type goal struct{ position, end int64 }

func (c *catchUp) run(ctx context.Context) error {
	clock := c.lease.inner().Clock()
	c.loggedAt = clock.Now()
	if err := c.passUntil(ctx, c.limits.Max); err != nil || c.lag <= c.limits.Target {
		return err
	}

	trying, stop := clock.WithDeadline(ctx, clock.Now().Add(c.limits.Max), errTimeUp)
	defer stop()
	if err := c.passUntil(trying, c.limits.Target); !errors.Is(err, errTimeUp) {
		return err
	}
	return nil
}

func (c *catchUp) passUntil(ctx context.Context, limit time.Duration) error {
	clock := c.lease.inner().Clock()
	for {
		began := clock.Now()
		if err := c.pass(ctx); err != nil {
			return err
		}
		took := clock.Since(began)
		if took <= c.limits.Max || limit == c.limits.Max { // A try for the target that overran has been given up.
			c.lag = took
		}
		if took <= limit {
			return nil
		}
	}
}

// pass reads up to the ends as they are now. When partitions come or go it measures again, keeping
// the ends that it has already noted.
func (c *catchUp) pass(ctx context.Context) error {
	ends := map[int32]int64{}
	for {
		steady, stop := c.lease.inner().UntilClaimsChange(ctx)
		goals, err := c.measure(ctx, ends)
		if err == nil {
			err = c.read(ctx, steady, goals)
		}
		changed := steady.Err() != nil
		stop()
		if err != nil || !changed {
			return err
		}
	}
}

// measure returns the partitions that are short of their noted ends.
func (c *catchUp) measure(ctx context.Context, ends map[int32]int64) (map[int32]goal, error) {
	if ctx.Err() != nil {
		return nil, stopped(ctx)
	}
	lags, err := c.lease.inner().Lag(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errTimeUp) {
		return nil, errTimeUp
	}
	goals := map[int32]goal{}
	for _, p := range lags {
		if err := c.checkReadable(ctx, p); err != nil {
			return nil, err
		}
		if end, noted := ends[p.Partition]; !noted || min(p.End, p.Until) < end {
			ends[p.Partition] = min(p.End, p.Until)
		}
		if p.Position < ends[p.Partition] {
			goals[p.Partition] = goal{p.Position, ends[p.Partition]}
		}
	}
	return goals, err
}

// checkReadable fails for a partition that waits for a Seek, or would if it were polled.
func (c *catchUp) checkReadable(ctx context.Context, p consumer.Lag) error {
	if p.Stall != nil || p.Position <= p.End {
		return public(p.Stall)
	}
	fault, err := c.lease.inner().Beyond(ctx, p.Partition, p.Position)
	if err != nil || fault == nil {
		return err
	}
	fault.Claim = p.Claim
	return public(fault)
}

// read returns nil when the goals are met, or steady is done.
func (c *catchUp) read(ctx, steady context.Context, goals map[int32]goal) error {
	for len(goals) > 0 {
		if ctx.Err() != nil {
			return stopped(ctx)
		}
		b, err := c.lease.Poll(steady, 0)
		if errors.Is(err, context.Canceled) && steady.Err() != nil || errors.Is(err, ErrDone) {
			return nil
		}
		if err != nil {
			return err
		}
		// A Mark that met a rebalance is no reason to give up.
		if err := c.handle(b); err != nil && (!errors.Is(err, ErrClaimEnded) || steady.Err() == nil) {
			return err
		}
		id := b.Claim.Partition()
		if g, ok := goals[id]; ok && b.Next < g.end {
			goals[id] = goal{b.Next, g.end}
		} else {
			delete(goals, id)
		}
		c.logProgress(goals)
	}
	return nil
}

// stopped tells our own deadline from the caller's.
func stopped(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errTimeUp) {
		return errTimeUp
	}
	return ctx.Err()
}

func (c *catchUp) logProgress(goals map[int32]goal) {
	now := c.lease.inner().Clock().Now()
	if now.Sub(c.loggedAt) < progressEvery {
		return
	}
	c.loggedAt = now
	var left int64
	for _, g := range goals {
		left += g.end - g.position
	}
	c.lease.inner().Log().Info("catching up", "offsets_left", left, "partitions_left", len(goals), "last_pass", c.lag)
}
