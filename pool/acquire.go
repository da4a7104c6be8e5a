package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/lease"
)

// retryWithin is how long a caller may have waited for another caller's failed opening and still get an
// opening of its own. With that, Acquire still answers within 15 seconds.
const retryWithin = 3 * time.Second

// A waiter is a call of Acquire or TryAcquire that could not be served at once.
type waiter struct {
	ctx      context.Context
	key      consumer.Key
	spelling Key
	terms    *consumer.Terms
	try      bool
	since    time.Time // real time
	opened   *entry    // the opening that it started

	served chan struct{} // closed once lease or err is set
	lease  *consumer.Lease
	err    error
}

// Acquire leases the key's consumer, or with [Partitions] that of the key and the set, and opens one
// if there is none. Callers take turns, first come first served. The caller must Release the lease; ctx bounds only the wait.
//
// A new consumer may not have its partitions yet: Poll and Claims wait for them.
func (p *Pool) Acquire(ctx context.Context, key Key, opts ...Option) (*lease.Lease, error) {
	return p.acquire(ctx, key, false, opts)
}

// TryAcquire is Acquire that gives [ErrInUse] or [ErrFull] instead of waiting for a holder.
// It still waits for a consumer to open or close.
func (p *Pool) TryAcquire(ctx context.Context, key Key, opts ...Option) (*lease.Lease, error) {
	return p.acquire(ctx, key, true, opts)
}

func (p *Pool) acquire(ctx context.Context, key Key, try bool, opts []Option) (*lease.Lease, error) {
	terms := consumer.Merge(opts)
	var l *consumer.Lease
	var waited time.Duration
	err := ctx.Err()
	if err == nil && len(opts) > 0 {
		if err = terms.Check(); err != nil {
			err = fmt.Errorf("pool: %w", err)
		}
	}
	if err == nil {
		l = p.takeIdle(key, terms)
	}
	if err == nil && l == nil {
		w := &waiter{ctx: ctx, spelling: key, terms: terms, try: try, since: time.Now(), served: make(chan struct{})}
		l, err = p.wait(w)
		waited = time.Since(w.since)
	}
	if err == nil && terms.Choice != nil && terms.Choice.IDs == nil {
		if err = l.CheckTopic(ctx); err != nil {
			l.Release()
			l, err = nil, fmt.Errorf("pool: %w", err)
		}
	}

	switch {
	case err == nil && l.Reused():
		p.events.Add(events.AcquiredAgain, 1)
	case err == nil:
		p.events.Add(events.AcquiredNew, 1)
	case errors.Is(err, ErrInUse) || errors.Is(err, ErrFull):
		p.events.Add(events.AcquireBusy, 1)
	case ctx.Err() != nil:
		p.events.Add(events.AcquireCancelled, 1)
	default:
		p.events.Add(events.AcquireFailed, 1)
	}
	if p.events.Observed() {
		p.events.Observe(events.AcquireWait, waited.Seconds())
	}
	return (*lease.Lease)(l), err
}

// takeIdle is the fast path, for a key with an idle consumer. It never overtakes a waiter. A consumer that a
// waiter wants stays idle only while that waiter also waits for other partitions, and that case is checked here.
func (p *Pool) takeIdle(key Key, terms *consumer.Terms) *consumer.Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, now := p.entries.find(key, terms.Choice), p.clock.Uptime()
	if e == nil || e.state != Idle || p.due(e, now) || p.refusing {
		return nil
	}
	if e.choice != nil && slices.ContainsFunc(p.waiters, func(w *waiter) bool { return w.key == e.key && w.terms.Choice.Overlaps(e.choice) }) {
		return nil
	}
	return p.holdLocked(e, terms, now)
}

func (p *Pool) wait(w *waiter) (_ *consumer.Lease, err error) {
	if w.key, err = canonical(w.spelling, w.terms.Choice != nil); err != nil {
		return nil, err
	}
	p.mu.Lock()
	if p.refusing {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	p.reapLocked() // A consumer past its deadline is not reused, even if the timer is late.
	p.waiters = append(p.waiters, w)
	p.dispatchLocked(w.key)
	p.mu.Unlock()

	select {
	case <-w.served:
		return w.lease, w.err
	case <-w.ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.waiters, w)
	if i < 0 { // It was served in the same moment.
		return w.lease, w.err
	}
	p.waiters = slices.Delete(p.waiters, i, i+1)
	p.dispatchLocked(w.key)
	doing := "waiting for"
	if slices.ContainsFunc(p.entries.overlapping(w.key, w.terms.Choice), func(e *entry) bool { return e.state == Opening }) {
		doing = "opening"
	}
	return nil, fmt.Errorf("pool: %s the consumer of %s: %w", doing, describe(w.key), w.ctx.Err())
}

// dispatchLocked serves the waiters as far as it can, in their order. Call it after every change of a key's state.
func (p *Pool) dispatchLocked(changed consumer.Key) {
	if len(p.waiters) == 0 {
		return
	}
	ahead := map[consumer.Key][]*consumer.Choice{} // what earlier waiters want
	promised := 0                                  // closing consumers whose room an earlier waiter will take
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		if p.cfg.MaxConsumers == 0 && w.key != changed { // Without a limit, one key's change cannot affect another's waiters.
			return false
		}
		blocker := ErrInUse
		if !slices.ContainsFunc(ahead[w.key], w.terms.Choice.Overlaps) {
			blocker = p.advanceLocked(w, &promised)
		}
		if w.try && blocker != nil {
			w.err = fmt.Errorf("%w: %s", blocker, describe(w.key))
		}
		if w.lease == nil && w.err == nil {
			ahead[w.key] = append(ahead[w.key], w.terms.Choice)
			return false
		}
		close(w.served)
		return true
	})
}

// advanceLocked takes the next step for a waiter that is the first for its partitions. It returns
// ErrInUse or ErrFull if the waiter has to wait for a holder.
func (p *Pool) advanceLocked(w *waiter, promised *int) error {
	others := p.entries.overlapping(w.key, w.terms.Choice)
	switch {
	case len(others) == 0:
		return p.makeRoomLocked(w, promised)
	case slices.ContainsFunc(others, func(e *entry) bool { return e.state == Held }):
		return ErrInUse
	case others[0].state == Idle && others[0].choice.Equal(w.terms.Choice):
		p.entries.spell(others[0], w.spelling)
		w.lease = p.holdLocked(others[0], w.terms, p.clock.Uptime())
		return nil
	}
	// The marks that these cannot commit reach the new consumer through the journal.
	for _, e := range others {
		if e.state == Idle {
			p.closeLocked(e, events.ClosedDisplaced)
		}
	}
	if slices.ContainsFunc(others, func(e *entry) bool { return e.state == Closing }) {
		*promised++
	}
	return nil
}

func (p *Pool) makeRoomLocked(w *waiter, promised *int) error {
	switch {
	case p.cfg.MaxConsumers == 0 || p.entries.count < p.cfg.MaxConsumers:
		p.openLocked(w)
		return nil
	case *promised < p.closing:
	case p.idle.first == nil:
		return ErrFull
	default:
		p.closeLocked(p.idle.first, events.ClosedDisplaced)
	}
	*promised++
	return nil
}

// failWaitersLocked gives a failed opening's error to the caller that started it, and to those that have waited too long for one of their own.
func (p *Pool) failWaitersLocked(e *entry, err error) {
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		concerned := w.key == e.key && w.terms.Choice.Overlaps(e.choice) && (w.terms.Choice.Equal(e.choice) || !errors.Is(err, member.ErrNoPartition))
		if !concerned || w.opened != e && time.Since(w.since) < retryWithin {
			return false
		}
		w.err = err
		close(w.served)
		return true
	})
}
