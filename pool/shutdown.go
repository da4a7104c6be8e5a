package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
)

// Shutdown refuses new leases, waits until every lease has ended, and then closes the pool as
// [Pool.Close] does. Waiting and later calls of Acquire give [ErrClosed]. It does not tell the
// holders to stop, so do that first.
//
// While it waits, holders work as before, and LeaseTimeout, Evict and Close still end their leases.
// Idle consumers keep retrying their commits, and stay in their groups until IdleTimeout, because
// leaving early would put the holders through a rebalance.
//
// ctx bounds only the wait for the holders. If it ends first, Shutdown ends their leases, and still
// tries the pending commits and leaves the groups. So it returns up to 15 seconds after ctx has ended.
//
// If leases had to be ended, the error names their keys. It then matches ctx's error, or [ErrClosed]
// if Close ended them. It also includes Close's error, so it matches [lease.ErrCommitPending] if
// marks are left uncommitted. All calls give the same result, and the first ctx to end ends the wait for all.
func (p *Pool) Shutdown(ctx context.Context) error {
	select {
	case <-p.drain():
	case <-ctx.Done():
	}
	closeErr := p.closeOnce(context.WithoutCancel(ctx), ctx.Err())
	return errors.Join(p.ending.interrupted, closeErr)
}

// drain stops the pool from giving out leases. It returns a channel that is closed once none is held.
func (p *Pool) drain() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained == nil {
		p.drained = make(chan struct{})
		if p.held == 0 {
			close(p.drained)
		}
		p.refuseLocked()
		for e := range p.entries.all() {
			if e.state == Opening { // Nobody can lease it now, and its joining would cause a rebalance.
				p.closeLocked(e, events.ClosedShutdown)
			}
		}
	}
	return p.drained
}

// leaseEndedLocked is called whenever an entry stops being held.
func (p *Pool) leaseEndedLocked() {
	if p.held--; p.held == 0 && p.drained != nil {
		close(p.drained)
	}
}

// interruptedLocked returns Shutdown's error for the leases that closing is about to end, or nil if there are none.
func (p *Pool) interruptedLocked(cause error) error {
	if p.drained == nil || p.held == 0 {
		return nil
	}
	var keys []consumer.Key
	for e := range p.entries.all() {
		if e.state == Held {
			keys = append(keys, e.key)
		}
	}
	slices.SortFunc(keys, compareKeys)
	var names []string
	for _, key := range slices.Compact(keys) {
		names = append(names, describe(key))
	}
	return fmt.Errorf("pool: Shutdown ended the leases that were still held (%s): %w", strings.Join(names, "; "), cause)
}
