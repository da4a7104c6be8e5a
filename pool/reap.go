package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/events"
)

// Reap closes every consumer that is due, and waits for all closes under way. The pool's timer
// does the same by itself; Reap is for tests on a fake clock, which need to know when it is done.
//
// A reaped consumer leaves its group. Marks that it could not commit go to the journal.
func (p *Pool) Reap(ctx context.Context) error {
	if p.cfg.LeaseTimeout > 0 {
		for _, c := range p.consumers() {
			c.ExpireLease()
		}
	}
	p.mu.Lock()
	if p.isClosed {
		p.mu.Unlock()
		return ErrClosed
	}
	p.reapLocked()
	var closing []*entry
	for e := range p.entries.all() {
		if e.state == Closing {
			closing = append(closing, e)
		}
	}
	p.mu.Unlock()
	return awaitGone(ctx, closing...)
}

func awaitGone(ctx context.Context, entries ...*entry) error {
	for _, e := range entries {
		if !awaitClosed(ctx, e.gone) {
			return fmt.Errorf("pool: waiting for the consumer of %s to close: %w", describe(e.key), ctx.Err())
		}
	}
	return nil
}

// awaitClosed waits until done is closed or ctx ends, and reports whether done is closed.
func awaitClosed(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func (p *Pool) due(idle *entry, now time.Duration) bool { return now-idle.since >= p.cfg.IdleTimeout }

func (p *Pool) deadline(idle *entry) time.Time {
	return p.clock.TimeAt(idle.since).Add(p.cfg.IdleTimeout)
}

// reapLocked starts to close what is due.
func (p *Pool) reapLocked() {
	now := p.clock.Uptime()
	for e := p.idle.first; e != nil && p.due(e, now); e = p.idle.first {
		p.closeLocked(e, events.ClosedReaped)
	}
}

// watchIdleLocked makes sure that the timer is set for the first deadline or earlier. Acquire leaves
// the timer alone, so it may find nothing due, and is then set again.
func (p *Pool) watchIdleLocked() {
	if !p.reapSet && p.idle.first != nil {
		p.reapSet = true
		p.reapAt.Set(p.deadline(p.idle.first))
	}
}

func (p *Pool) reapInBackground() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reapLocked()
	p.reapSet = false
	p.watchIdleLocked()
}
