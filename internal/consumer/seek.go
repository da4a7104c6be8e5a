package consumer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/klease-io/klease/internal/consumer/partition"
)

// Seek moves the position and the mark, begins a new claim there, and commits.
func (cl *Claim) Seek(ctx context.Context, offset int64) error {
	l, c, p := cl.lease, cl.lease.c, cl.p
	if err := l.enter(); err != nil {
		return err
	}
	defer l.leave()
	if offset < 0 {
		return fmt.Errorf("lease: cannot seek partition %d to the negative offset %d", p.ID(), offset)
	}
	// The journal's entry goes first, or after a crash it would undo a seek backward. It is dropped
	// again with the move, since a commit that failed meanwhile may have put it back.
	if err := cl.withoutJournalEntry(ctx, func() {}); err != nil {
		return err
	}
	err := cl.withoutJournalEntry(ctx, func() {
		c.stepLocked(p, partition.Sought{Offset: offset})
		if p.Pending() {
			p.markedBy = l
		}
		if p.Claimable() {
			l.claimLocked(p)
		}
	})
	if err != nil {
		return err
	}
	err = c.commits.commit(ctx)

	c.mu.Lock()
	defer c.unlock()
	if mark, pending := p.Commit(); mark.Unverified && !pending { // With no group, no commit has looked at it.
		_ = c.commits.verifyRelocking(ctx, snapshot{p.ID(): mark}) // If that fails, Poll asks again.
	}
	switch outside := p.Refutation(); {
	case outside != nil && outside.Offset == offset:
		return cmp.Or(p.claim, cl).named(outside)
	case err == nil && p.Pending() && p.Stage() == partition.Revoked:
		return fmt.Errorf("%w: partition %d went before the seek was committed", partition.ErrClaimEnded, p.ID())
	}
	return err
}

// withoutJournalEntry drops the partition's entry and runs change, under the lock, and then waits for the disk.
func (cl *Claim) withoutJournalEntry(ctx context.Context, change func()) error {
	var onDisk bool
	err := cl.locked(func(c *Consumer) error {
		onDisk = c.commits.dropJournalLocked(cl.p.ID())
		change()
		return nil
	})
	if !onDisk {
		return err
	}
	c := cl.lease.c
	if err := c.commits.awaitJournal(context.WithoutCancel(ctx)); err != nil {
		c.mu.Lock()
		defer c.unlock()
		c.answerLocked(partition.CommitFailed{Ticket: cl.p.Period()}) // The mark stands, and so does its entry.
		return fmt.Errorf("lease: seeking partition %d: %w", cl.p.ID(), err)
	}
	return nil
}
