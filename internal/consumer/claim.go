package consumer

import (
	"context"
	"fmt"
)

// A Claim is one unbroken run of one partition under one lease.
type Claim struct {
	lease   *Lease
	p       *partition
	start   Position
	resumed bool

	// Consumer.mu guards the rest.
	life   signal // fired when the claim ends
	held   bool
	warned bool // Poll has reported the partition's stall
}

// claimLocked returns p's claim, which it begins if there is none.
func (l *Lease) claimLocked(p *partition) *Claim {
	if p.claim == nil {
		p.claim = &Claim{lease: l, p: p, start: p.marked}
		l.claimed = true
	}
	return p.claim
}

// rewindLocked ends p's claim, if it has one, and goes back to the mark.
func (c *Consumer) rewindLocked(p *partition, cause error) {
	if p.claim == nil {
		return
	}
	p.claim.life.fire(cause)
	p.claim = nil
	p.moveTo(p.marked)
}

// takeClaimLocked ends p's claim against its holder's will.
func (c *Consumer) takeClaimLocked(p *partition) {
	if p.claim != nil && p.unmarked() {
		p.claim.lease.workLost = true
	}
	c.rewindLocked(p, ErrClaimEnded)
}

// Partition returns the partition's number.
func (cl *Claim) Partition() int32 { return cl.p.id }

// Start returns where the claim began.
func (cl *Claim) Start() Position { return cl.start }

// PositionAt adds the leader epoch to offset, if that is where the last batch ended.
func (cl *Claim) PositionAt(offset int64) Position {
	c := cl.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl.p.delivered.Offset == offset {
		return cl.p.delivered
	}
	return Position{offset, noEpoch}
}

// HasCommit reports whether the group is known to have a commit for the partition.
func (cl *Claim) HasCommit() bool {
	c := cl.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	return cl.p.committed != noOffset
}

// Resumed reports whether the claim began at an answer of the lease's Resumer.
func (cl *Claim) Resumed() bool { return cl.resumed }

// Context is cancelled when the claim ends.
func (cl *Claim) Context() context.Context {
	c := cl.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	return cl.life.context()
}

func (cl *Claim) useLocked() error {
	if err := cl.lease.useLocked(); err != nil {
		return err
	}
	if cl.life.fired() {
		return fmt.Errorf("%w: partition %d", ErrClaimEnded, cl.p.id)
	}
	return nil
}

// locked runs change if the claim is live.
func (cl *Claim) locked(change func(*Consumer) error) error {
	c := cl.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cl.useLocked(); err != nil {
		return err
	}
	return change(c)
}

// Mark records that the offsets from start up to next are done.
func (cl *Claim) Mark(start, next int64) error {
	return cl.locked(func(*Consumer) error { return cl.markLocked(start, next) })
}

func (cl *Claim) markLocked(start, next int64) error {
	moved, err := cl.p.mark(start, next)
	if err != nil {
		return fmt.Errorf("lease: marking partition %d: %w", cl.p.id, err)
	}
	if moved {
		cl.lease.c.pendLocked(cl.p, cl.lease)
	}
	return nil
}

// Hold stops or restarts the delivery of the claim's records, for a holder that has enough of them
// for now. The other partitions go on. A hold ends with its claim.
func (cl *Claim) Hold(held bool) {
	_ = cl.locked(func(c *Consumer) error { // An ended claim has nothing to hold.
		cl.held = held
		if !held {
			c.wakeLocked()
		}
		return nil
	})
}

// Restart ends the claim. The next one begins at the mark, or where the Resumer says.
func (cl *Claim) Restart() {
	_ = cl.locked(func(c *Consumer) error { // An ended claim needs no restart.
		c.rewindLocked(cl.p, ErrClaimEnded)
		c.shuffled.pulse()
		c.wakeLocked()
		return nil
	})
}

// Seek moves the position and the mark, begins a new claim there, and commits.
func (cl *Claim) Seek(ctx context.Context, offset int64) error {
	if err := cl.lease.enter(); err != nil {
		return err
	}
	defer cl.lease.leave()
	if offset < 0 {
		return fmt.Errorf("lease: cannot seek partition %d to the negative offset %d", cl.p.id, offset)
	}
	if err := cl.jump(offset); err != nil {
		return err
	}
	if err := cl.lease.c.commit(ctx); err != nil {
		return err
	}
	c := cl.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl.p.pending && !c.ownsLocked(cl.p) {
		return fmt.Errorf("%w: partition %d went before the seek was committed", ErrClaimEnded, cl.p.id)
	}
	return nil
}

func (cl *Claim) jump(offset int64) error {
	c := cl.lease.c
	c.journaling.Lock()
	defer c.journaling.Unlock()
	if err := cl.locked(func(*Consumer) error { return nil }); err != nil {
		return err
	}
	// First of all, or after a crash the old mark would undo a seek backward.
	if err := c.cfg.Journal.Delete(c.cfg.Key, cl.p.id); err != nil {
		return fmt.Errorf("lease: seeking partition %d: %w", cl.p.id, err)
	}
	return cl.locked(func(c *Consumer) error {
		cl.life.fire(ErrClaimEnded)
		cl.p.claim = nil
		if cl.p.stage == stalled {
			cl.p.refetch(cl.p.delivered) // Even a seek to the same offset deserves another try.
		}
		c.overrideLocked(cl.p, Position{offset, noEpoch}, cl.lease)
		cl.lease.claimLocked(cl.p)
		c.shuffled.pulse()
		c.wakeLocked()
		return nil
	})
}

// overrideLocked puts p where its holder says, whatever the commit and the journal say.
func (c *Consumer) overrideLocked(p *partition, at Position, by *Lease) {
	if at.Offset != p.marked.Offset {
		p.failedAt = noOffset
	}
	p.moveTo(at)
	p.forgiven = min(p.forgiven, p.skipTo)
	if p.stage == needsAnchor {
		p.stage = reading
	}
	if p.pending || at.Offset != p.committed {
		c.pendLocked(p, by)
	}
}
