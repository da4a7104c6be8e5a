package segment

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// A pause is a call of Task.Pause that waits to hear where reading has stopped.
type pause struct {
	ctx    context.Context
	answer chan pausedAt // with room for the one answer
}

type pausedAt struct {
	positions map[int32]int64
	err       error
}

// settle runs once no Poll is under way. It gives no answer if the reading ends, since the Task's result then has one.
func (p pause) settle(reading context.Context, l *lease.Lease, stillPaused bool) {
	if !stillPaused {
		p.answer <- pausedAt{err: errors.New("segment: the assignment was told to read on before it had paused")}
		return
	}
	ctx, cancel := timers.Until(p.ctx, reading)
	defer cancel()
	var at pausedAt
	at.err = backoff.Policy{First: 10 * time.Millisecond, Limit: time.Second}.Retry(ctx, func() (err error) {
		at.positions, err = positions(ctx, l)
		return err
	}, func(err error, _ int) bool { return errors.Is(err, lease.ErrClaimEnded) || isPassing(l, err) })
	if reading.Err() == nil {
		p.answer <- at
	}
}

// positions waits until each partition has a claim, and so a position that its chain agrees with.
func positions(ctx context.Context, l *lease.Lease) (map[int32]int64, error) {
	claims, err := l.Claims(ctx)
	if err != nil {
		return nil, err
	}
	positions := map[int32]int64{}
	for partition, state := range l.Claimed() {
		positions[partition] = state.Position
	}
	if slices.ContainsFunc(claims, func(c *lease.Claim) bool { return c.Context().Err() != nil }) {
		return nil, lease.ErrClaimEnded
	}
	return positions, nil
}
