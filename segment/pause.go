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

// answer runs once no Poll is under way. It gives no answer if the reading ends, since the Task's result then has one.
func (s *scope) answer(p pause, stillPaused bool) {
	if !stillPaused {
		p.answer <- pausedAt{err: errors.New("segment: the assignment was told to read on before it had paused")}
		return
	}
	ctx, cancel := timers.Until(p.ctx, s.reading)
	defer cancel()
	var at pausedAt
	at.err = backoff.Policy{First: 10 * time.Millisecond, Limit: time.Second}.Retry(ctx, func() (err error) {
		at.positions, err = s.positions(ctx)
		return err
	}, func(err error, _ int) bool { return errors.Is(err, lease.ErrClaimEnded) || s.passing(err) })
	if s.reading.Err() == nil {
		p.answer <- at
	}
}

// positions waits until each partition has a claim, and so a position that its chain agrees with.
func (s *scope) positions(ctx context.Context) (map[int32]int64, error) {
	claims, err := s.lease.Claims(ctx)
	if err != nil {
		return nil, err
	}
	positions := map[int32]int64{}
	for partition, offsets := range s.inner.Offsets() {
		positions[partition] = offsets.Position
	}
	if slices.ContainsFunc(claims, func(c *lease.Claim) bool { return c.Context().Err() != nil }) {
		return nil, lease.ErrClaimEnded
	}
	return positions, nil
}
