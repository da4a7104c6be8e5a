package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A Resumer says where claims begin. It gives one answer for each partition, in their order.
type Resumer func(ctx context.Context, partitions []int32) []Answer

// An Answer is where a holder's own store says that a partition goes on. With an epoch, no record
// is delivered from there if the log has since been truncated below it.
type Answer struct {
	Position
	OK  bool // false leaves the position alone
	Err error
}

// awaitsResumerLocked reports whether p's next claim cannot begin until the Resumer has spoken.
func (l *Lease) awaitsResumerLocked(p *partition) bool {
	return l.resume != nil && p.claim == nil && p.placed && p.stage != leaving
}

// askResumer begins the claims that wait for it: all of them, or those that have not just failed.
// It runs on the holder's goroutine, since it calls the holder's function.
func (l *Lease) askResumer(ctx context.Context, all bool) error {
	c := l.c
	if l.resume == nil {
		return nil
	}
	if err := l.resuming.take(ctx); err != nil {
		return err
	}
	defer l.resuming.give()

	var parts []*partition
	now := time.Now()
	c.mu.Lock()
	for p := range c.owned() {
		if l.awaitsResumerLocked(p) && (all || !now.Before(p.retryAt)) {
			parts = append(parts, p)
		}
	}
	// One whose answer never comes in time must not keep the others from being asked.
	slices.SortStableFunc(parts, func(a, b *partition) int { return a.retryAt.Compare(b.retryAt) })
	c.mu.Unlock()
	if len(parts) == 0 {
		return nil
	}

	overruled, err := l.applyAnswers(ctx, parts, l.resume(ctx, idsOf(parts)))
	if overruled {
		c.mirrorJournal()
	}
	return err
}

// applyAnswers returns the first error, and whether a mark of the journal's may have been overruled.
func (l *Lease) applyAnswers(ctx context.Context, parts []*partition, answers []Answer) (overruled bool, first error) {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.wakeLocked()
	for i, p := range parts {
		a := answers[i]
		if a.Err == nil && a.OK && a.Offset < 0 {
			a.Err = fmt.Errorf("the offset %d is negative", a.Offset)
		}
		switch {
		case c.lease != l || !c.ownsLocked(p) || p.claim != nil:
		case a.Err == nil:
			if a.OK {
				overruled = overruled || p.journaled()
				c.overrideLocked(p, a.Position, nil)
			}
			l.claimLocked(p).resumed = a.OK
		case first == nil:
			first = fmt.Errorf("lease: resuming partition %d of topic %q: %w", p.id, c.cfg.Key.Topic, a.Err)
			p.retryAt = time.Now().Add(choreBackoff)
		case ctx.Err() == nil:
			p.retryAt = time.Now().Add(choreBackoff)
		}
	}
	if first != nil && ctx.Err() == nil {
		c.lastErr = first
	}
	return overruled, first
}

func idsOf(parts []*partition) []int32 {
	ids := make([]int32, len(parts))
	for i, p := range parts {
		ids[i] = p.id
	}
	return ids
}
