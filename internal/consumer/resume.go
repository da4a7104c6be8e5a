package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
)

// A Resumer says where claims begin. It gives one answer for each partition, in their order.
type Resumer func(ctx context.Context, partitions []int32) []Answer

// An Answer is where a holder's own store says that a partition goes on. pool.Resumption documents it.
type Answer struct {
	Next, Read int64
	Epoch      int32
	OK         bool
	Announce   bool
	Err        error
}

// fromLocked returns the partition's From, if the lease has one that it has not used. A later claim
// does not go back there, which would repeat what was marked since.
func (l *Lease) fromLocked(p *owned) (int64, bool) {
	if len(l.terms.From) == 0 || p.claimedBy == l.c.leases.count {
		return 0, false
	}
	return l.terms.From.of(p.ID())
}

func (l *Lease) applyFromLocked(p *owned) {
	if from, ok := l.fromLocked(p); ok && p.Placed() {
		l.beginLocked(p, p.Period(), Answer{Next: from, Epoch: kafka.NoEpoch, OK: true})
	}
}

// positionLocked returns where the partition's next batch would start, unless the Resumer or the group has yet to say.
func (l *Lease) positionLocked(id int32) (int64, bool) {
	p := l.c.parts.get(id)
	if p == nil {
		return 0, false
	}
	if from, ok := l.fromLocked(p); ok {
		return max(0, from), true
	}
	return p.Position(), p.Claimable() && !l.awaitsResumerLocked(p)
}

// awaitsResumerLocked reports whether p's next claim cannot begin until the Resumer has spoken.
func (l *Lease) awaitsResumerLocked(p *owned) bool {
	return l.terms.Resume != nil && p.claim == nil && p.Placed()
}

// askResumer begins the claims that wait for it: all of them, or those that have not just failed.
// It runs on the holder's goroutine, since it calls the holder's function.
func (l *Lease) askResumer(ctx context.Context, all bool) error {
	resume, tickets, err := l.startResuming(ctx, all)
	if len(tickets) == 0 {
		return err
	}
	defer l.stopResuming() // Also if the holder's function panics.
	ids := make([]int32, len(tickets))
	for i, t := range tickets {
		ids[i] = t.Partition
	}
	answers := resume(ctx, ids)
	l.c.cfg.Perturb.At(perturb.AfterResume)
	l.lookIfUnanswered(ctx, ids, answers)
	overruled, err := l.applyAnswers(ctx, tickets, answers)
	if overruled {
		l.c.commits.awaitJournalOrLog(ctx)
	}
	return err
}

// lookIfUnanswered asks for the commit of the stale partitions that the Resumer has no answer for,
// since they begin there. If that fails, it becomes their answer.
func (l *Lease) lookIfUnanswered(ctx context.Context, ids []int32, answers []Answer) {
	c, unanswered := l.c, map[int32]*Answer{}
	for i, id := range ids {
		if a := &answers[i]; c.unfenced() && !a.OK && a.Err == nil {
			unanswered[id] = a
		}
	}
	if len(unanswered) == 0 {
		return
	}
	err := c.persist(ctx, func(ctx context.Context) error {
		c.mu.Lock()
		defer c.unlock()
		return c.lookRelocking(ctx, c.looksLocked(func(p *owned) bool { return p.Stale() && unanswered[p.ID()] != nil }))
	})
	for _, a := range unanswered {
		a.Err = err
	}
}

func (l *Lease) startResuming(ctx context.Context, all bool) (_ Resumer, tickets []partition.Ticket, err error) {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	if err := c.awaitRelocking(ctx, func() bool { return !l.resuming }); err != nil || l.endedLocked() != nil {
		return nil, nil, err
	}
	var parts []*owned
	now := time.Now()
	for p := range c.parts.all() {
		if l.applyFromLocked(p); l.awaitsResumerLocked(p) && (all || !now.Before(p.resumeAt)) {
			parts = append(parts, p)
		}
	}
	// One whose answer never comes in time must not keep the others from being asked.
	slices.SortStableFunc(parts, func(a, b *owned) int { return a.resumeAt.Compare(b.resumeAt) })
	for _, p := range parts {
		tickets = append(tickets, p.Period())
	}
	l.resuming = len(tickets) > 0
	return l.terms.Resume, tickets, nil
}

func (l *Lease) stopResuming() {
	l.c.mu.Lock()
	defer l.c.unlock()
	l.resuming = false
	l.c.wakeLocked()
}

// applyAnswers returns the first error, and whether a mark of the journal's may have been overruled.
func (l *Lease) applyAnswers(ctx context.Context, tickets []partition.Ticket, answers []Answer) (overruled bool, first error) {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	for i, t := range tickets {
		a, p := answers[i], c.parts.get(t.Partition)
		if a.Err == nil && a.OK && a.Next < 0 && a.Next != partition.LogStart {
			a.Err = fmt.Errorf("the offset %d is negative", a.Next)
		}
		switch {
		case c.lease != l || p == nil:
		case a.Err == nil:
			overruled = overruled || a.OK && p.Failing()
			l.beginLocked(p, t, a)
		case first == nil:
			first = fmt.Errorf("lease: resuming partition %d of topic %q: %w", p.ID(), c.cfg.Key.Topic, a.Err)
			p.resumeAt = time.Now().Add(resumeBackoff)
		case ctx.Err() == nil:
			p.resumeAt = time.Now().Add(resumeBackoff)
		}
	}
	if first != nil && ctx.Err() == nil {
		c.lastErr = first
	}
	return overruled, first
}

// beginLocked begins a claim at an answer, if the partition still takes it.
func (l *Lease) beginLocked(p *owned, asked partition.Ticket, a Answer) {
	resumed := partition.Resumed{Ticket: asked, Mark: kafka.NoOffset, Read: a.Read, Epoch: a.Epoch, Announce: a.Announce, Mirrors: l.terms.Mirrors, Output: l.c.census.writer.ID}
	if a.OK {
		resumed.Mark = a.Next
		l.c.leases.handOver = l.c.leases.handOver || a.Next == partition.LogStart // That start does not hold for the next lease.
	}
	if l.c.stepLocked(p, resumed); p.claim == nil && p.Claimed() {
		l.claimLocked(p).resumed = a.OK
	}
}
