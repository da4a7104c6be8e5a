package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/lease"
)

// patience is how long a caller may have waited for another's failed opening and still get a try of
// its own within 15 seconds.
const patience = 3 * time.Second

// A waiter is a call of Acquire or TryAcquire that could not be served at once.
type waiter struct {
	ctx      context.Context
	key      consumer.Key
	spelling Key
	option   consumer.Option
	try      bool
	since    time.Time // real time
	opened   *entry    // the opening that it started

	served chan struct{} // closed once lease or err is set
	lease  *consumer.Lease
	err    error
}

// Acquire leases the key's consumer, and opens one if there is none. Callers take turns,
// first come first served. The caller must Release the lease; ctx bounds only the wait.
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
	var option consumer.Option
	for _, o := range opts {
		option = option.Merge(consumer.Option(o))
	}
	var l *consumer.Lease
	var waited time.Duration
	err := ctx.Err()
	if err == nil {
		l = p.takeIdle(key, option)
	}
	if err == nil && l == nil {
		w := &waiter{ctx: ctx, spelling: key, option: option, try: try, since: time.Now(), served: make(chan struct{})}
		l, err = p.wait(w)
		waited = time.Since(w.since)
	}

	switch {
	case err == nil && l.Reused():
		p.env.Add(env.AcquiredAgain, 1)
	case err == nil:
		p.env.Add(env.AcquiredNew, 1)
	case errors.Is(err, ErrInUse) || errors.Is(err, ErrFull):
		p.env.Add(env.AcquireBusy, 1)
	case ctx.Err() != nil:
		p.env.Add(env.AcquireCancelled, 1)
	default:
		p.env.Add(env.AcquireFailed, 1)
	}
	if p.env.Observed() {
		p.env.Observe(env.AcquireWait, waited.Seconds())
	}
	return (*lease.Lease)(l), err
}

// takeIdle is the warm path. It passes no waiter: dispatch leaves no consumer idle that one could use.
func (p *Pool) takeIdle(key Key, option consumer.Option) *consumer.Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, now := p.spelled[key], p.env.Uptime()
	if e == nil || e.state != Idle || p.due(e, now) {
		return nil
	}
	return p.holdLocked(e, key, option, now)
}

func (p *Pool) wait(w *waiter) (_ *consumer.Lease, err error) {
	if w.key, err = canonical(w.spelling); err != nil {
		return nil, err
	}
	p.mu.Lock()
	if p.isClosed {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	p.reapLocked() // A consumer past its deadline is not reused, even if the timer is late.
	p.waiters = append(p.waiters, w)
	p.dispatchLocked()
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
	p.dispatchLocked()
	doing := "waiting for"
	if e := p.entries[w.key]; e != nil && e.state == Opening {
		doing = "opening"
	}
	return nil, fmt.Errorf("pool: %s the consumer of %s: %w", doing, describe(w.key), w.ctx.Err())
}

// dispatchLocked does all that can be done for the waiters, in their order. It follows every change of state.
func (p *Pool) dispatchLocked() {
	if len(p.waiters) == 0 {
		return
	}
	ahead := map[consumer.Key]bool{} // keys with an earlier waiter
	promised := 0                    // closing consumers whose room an earlier waiter will take
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		blocker := ErrInUse
		if !ahead[w.key] {
			blocker = p.advanceLocked(w, &promised)
		}
		if w.try && blocker != nil {
			w.err = fmt.Errorf("%w: %s", blocker, describe(w.key))
		}
		if w.lease == nil && w.err == nil {
			ahead[w.key] = true
			return false
		}
		close(w.served)
		return true
	})
}

// advanceLocked takes the next step for a key's first waiter. It returns ErrInUse or ErrFull if
// that is to wait for a holder.
func (p *Pool) advanceLocked(w *waiter, promised *int) error {
	e := p.entries[w.key]
	switch {
	case e == nil && (p.cfg.MaxConsumers == 0 || len(p.entries) < p.cfg.MaxConsumers):
		p.openLocked(w)
	case e == nil && *promised >= p.closing && p.idle.first == nil:
		return ErrFull
	case e == nil && *promised >= p.closing:
		p.closeLocked(p.idle.first, env.ClosedDisplaced)
		*promised++
	case e == nil || e.state == Closing:
		*promised++
	case e.state == Held:
		return ErrInUse
	case e.state == Idle:
		w.lease = p.holdLocked(e, w.spelling, w.option, p.env.Uptime())
	}
	return nil
}

// failWaitersLocked gives a failed opening's error to the caller that started it, and to those out of patience.
func (p *Pool) failWaitersLocked(e *entry, err error) {
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		if w.key != e.key || w.opened != e && time.Since(w.since) < patience {
			return false
		}
		w.err = err
		close(w.served)
		return true
	})
}
