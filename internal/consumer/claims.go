package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/timers"
)

// Claims waits until the member's share has settled, and returns a claim for each partition of it.
func (l *Lease) Claims(ctx context.Context) (claims []*Claim, err error) {
	err = l.During(ctx, func(ctx context.Context) error {
		for tries := 1; ; tries++ {
			changed, cancel := l.UntilClaimsChange(ctx)
			var settled bool
			if claims, settled, err = l.tryClaims(ctx); !settled && err == nil {
				_ = backoff.Sleep(changed, settleBackoff.Delay(tries))
			}
			if cancel(); settled || err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return l.unsettled(err)
			}
		}
	})
	return claims, err
}

func (l *Lease) unsettled(err error) error {
	if l.c.cfg.Choice != nil {
		return fmt.Errorf("lease: finding where the partitions of topic %q begin: %w", l.c.cfg.Key.Topic, err)
	}
	return fmt.Errorf("lease: waiting for group %q to settle: %w", l.c.cfg.Key.Group, err)
}

// UntilClaimsChange returns a child of ctx that is done when a partition comes or goes, or a claim ends.
func (l *Lease) UntilClaimsChange(ctx context.Context) (context.Context, context.CancelFunc) {
	l.c.mu.Lock()
	defer l.c.unlock()
	// The signal is the parent, so that the result is done at once and not a moment later.
	return timers.Until(l.c.ownership.claims.context(), ctx)
}

// share asks the group which partitions are ours, and whether every one has an owner.
func (c *Consumer) share(ctx context.Context) (ours []int32, settled bool, err error) {
	topic, err := c.topic.check(ctx)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	return c.member.Share(ctx, len(topic.Leaders))
}

// Spare reports whether the consumer reads that topic, in a group that has settled with no partition for it.
func (c *Consumer) Spare(ctx context.Context, topic string) bool {
	if c.cfg.Key.Topic != topic {
		return false
	}
	ours, settled, err := c.share(ctx)
	return err == nil && settled && len(ours) == 0
}

func (l *Lease) tryClaims(ctx context.Context) (claims []*Claim, settled bool, err error) {
	c := l.c
	c.mu.Lock()
	joined := c.ownership.joined
	if err = l.useLocked(); err == nil {
		err = l.takeErrorLocked()
	}
	c.unlock()
	if err != nil || !joined {
		return nil, false, err
	}
	var ours []int32
	err = c.persist(ctx, func(ctx context.Context) (err error) {
		ours, settled, err = c.share(ctx)
		return err
	})
	if err != nil {
		return nil, false, l.unsettled(err)
	}
	if !settled {
		return nil, false, nil
	}
	if err := l.askResumer(ctx, true); err != nil {
		return nil, false, err
	}

	c.mu.Lock()
	defer c.unlock()
	if err := l.useLocked(); err != nil {
		return nil, false, err
	}
	for p := range c.parts.all() {
		l.applyFromLocked(p)
	}
	c.questions.askLocked(time.Now(), unplaced)
	for p := range c.parts.all() {
		if _, found := slices.BinarySearch(ours, p.ID()); !found || !p.Claimable() || l.awaitsResumerLocked(p) {
			return nil, false, nil
		}
		claims = append(claims, l.claimLocked(p))
	}
	return claims, len(claims) == len(ours), nil
}
