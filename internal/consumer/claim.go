package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/klease-io/klease/internal/consumer/partition"
)

// A Claim is one unbroken run of one partition under one lease.
type Claim struct {
	lease   *Lease
	p       *owned
	start   int64
	resumed bool

	// The consumer's mutex guards the rest.
	life     signal // fired when the claim ends
	revoking chan struct{}
}

// claimLocked returns p's claim, which it begins if there is none. p must be Claimable.
func (l *Lease) claimLocked(p *owned) *Claim {
	if p.claim == nil {
		p.Claim()
		p.claim = &Claim{lease: l, p: p, start: p.Position()}
		p.claimedBy, l.claimed = l.c.leases.count, true
	}
	return p.claim
}

func (cl *Claim) endLocked(cause error) {
	cl.life.fire(cause)
	cl.p.claim = nil
}

// Partition returns the partition's number.
func (cl *Claim) Partition() int32 { return cl.p.ID() }

// Start returns where the claim began.
func (cl *Claim) Start() int64 { return cl.start }

// Resumed reports whether the claim began at From, or at an answer of the lease's Resumer.
func (cl *Claim) Resumed() bool { return cl.resumed }

// Context is cancelled when the claim ends.
func (cl *Claim) Context() context.Context {
	cl.lease.c.mu.Lock()
	defer cl.lease.c.unlock()
	return cl.life.context()
}

// Revoking is closed when a revoke is announced.
func (cl *Claim) Revoking() <-chan struct{} {
	cl.lease.c.mu.Lock()
	defer cl.lease.c.unlock()
	return cl.revokingLocked()
}

func (cl *Claim) revokingLocked() chan struct{} {
	if cl.revoking == nil {
		cl.revoking = make(chan struct{})
	}
	return cl.revoking
}

// locked runs change if the claim is live.
func (cl *Claim) locked(change func(*Consumer) error) error {
	c := cl.lease.c
	c.mu.Lock()
	defer c.unlock()
	if err := cl.lease.useLocked(); err != nil {
		return err
	}
	if cl.life.fired() {
		return fmt.Errorf("%w: partition %d", cl.life.cause, cl.p.ID())
	}
	return change(c)
}

// Mark records that the offsets from start up to next are done.
func (cl *Claim) Mark(start, next int64) error {
	return cl.locked(func(*Consumer) error { return cl.markLocked(start, next) })
}

func (cl *Claim) markLocked(start, next int64) error {
	c, p := cl.lease.c, cl.p
	effects, err := p.Mark(start, next)
	if err != nil {
		return fmt.Errorf("lease: marking partition %d: %w", p.ID(), err)
	}
	if len(effects) > 0 {
		p.markedBy = cl.lease
		c.applyLocked(p, effects)
	}
	if p.Stage() == partition.Revoking {
		c.wakeLocked()
	}
	return nil
}

// Pause stops or restarts the claim's records. An ended claim has none to stop.
func (cl *Claim) Pause(on bool) {
	_ = cl.locked(func(c *Consumer) error {
		c.stepLocked(cl.p, partition.Paused{On: on})
		c.wakeLocked()
		return nil
	})
}

// Rewind ends the claim. The next one begins at the mark, or where the Resumer says.
func (cl *Claim) Rewind() error {
	return cl.locked(func(c *Consumer) error {
		cl.p.Rewind()
		cl.endLocked(partition.ErrMoved)
		c.ownership.claimsChangedLocked()
		return nil
	})
}

// stallLocked returns why the claim's partition is stalled, or nil.
func (cl *Claim) stallLocked() error { return cl.named(cl.p.Stall()) }

// named adds the claim to an error that a Seek on it would mend.
func (cl *Claim) named(err error) error {
	if outside, ok := errors.AsType[*partition.OutOfRangeError](err); ok {
		return &OutOfRangeError{*outside, cl}
	}
	return err
}
