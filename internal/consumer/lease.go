package consumer

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/klease-io/klease/internal/env"
)

// A Lease is one holder's turn with a Consumer.
type Lease struct {
	c        *Consumer
	resume   Resumer
	resuming slot // if there is a Resumer
	reused   bool

	// c.mu guards the rest.
	life         signal // fired when the lease ends
	calls        int32  // under way, which is use too
	claimed      bool   // a claim has begun, so ending has something to do
	marksDropped bool   // a partition went with marks of this lease uncommitted
	workLost     bool   // a partition went with records delivered and unmarked
}

// Lease begins a lease. The pool calls it only when there is none.
func (c *Consumer) Lease(o Option) *Lease {
	l := &Lease{c: c, resume: o.resume}
	if l.resume != nil {
		l.resuming = newSlot()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l.reused, c.used, c.lease = c.used, true, l
	if c.cfg.LeaseTimeout > 0 {
		c.lastUse = c.env.Clock.Now()
		c.leaseTimer.Set(c.lastUse.Add(c.cfg.LeaseTimeout))
	}
	return l
}

// Reused reports whether the consumer has had a lease before.
func (l *Lease) Reused() bool { return l.reused }

// ClusterID returns the ID of the cluster.
func (l *Lease) ClusterID() string { return l.c.topic.clusterID }

// TopicID returns the ID that the topic had when the consumer opened.
func (l *Lease) TopicID() string { return l.c.topic.idString() }

// Owns reports whether the member has a partition, with a claim on it.
func (l *Lease) Owns(partition int32) bool {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	p := l.c.partitionLocked(partition)
	return p != nil && p.claim != nil
}

// Env returns the pool's Env.
func (l *Lease) Env() *env.Env { return l.c.env }

// Log returns the pool's logger, with the topic and the group.
func (l *Lease) Log() *slog.Logger { return l.c.log }

// Context is cancelled when the lease ends, with an ErrEnded as its cause.
func (l *Lease) Context() context.Context {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	return l.life.context()
}

// Release ends the lease and hands the consumer back to the pool.
func (l *Lease) Release() {
	c := l.c
	c.mu.Lock()
	live, broken := c.lease == l, c.broken != nil
	if live {
		c.endLeaseLocked(ErrEnded)
	}
	c.mu.Unlock()
	if live {
		c.cfg.Released(broken)
	}
}

// EndLease ends the lease, if there is one, and tells its holder why. The pool is not told.
func (c *Consumer) EndLease(why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease != nil {
		c.endLeaseLocked(fmt.Errorf("%w: %s", ErrEnded, why))
	}
}

// ExpireLease releases the lease if it has gone unused for the lease timeout.
func (c *Consumer) ExpireLease() {
	timeout := c.cfg.LeaseTimeout
	c.mu.Lock()
	l, broken := c.lease, c.broken != nil
	if l == nil || timeout == 0 || l.calls > 0 { // The last call to leave sets the timer again.
		c.mu.Unlock()
		return
	}
	if due := c.lastUse.Add(timeout); c.env.Clock.Now().Before(due) {
		c.leaseTimer.Set(due)
		c.mu.Unlock()
		return
	}
	c.endLeaseLocked(fmt.Errorf("%w: it was not used for %v", ErrEnded, timeout))
	c.mu.Unlock()
	c.env.Add(env.LeaseTimedOut, 1)
	c.cfg.Released(broken)
	c.log.Warn("ended a lease that was not used", "timeout", timeout)
}

// endLeaseLocked does no I/O: the next Poll tells franz-go of the partitions that went back.
func (c *Consumer) endLeaseLocked(cause error) {
	l := c.lease
	c.lease = nil
	l.life.fire(cause)
	if l.claimed {
		for p := range c.owned() {
			c.rewindLocked(p, cause)
		}
	}
	if c.cfg.LeaseTimeout > 0 {
		c.leaseTimer.Stop()
	}
}

// useLocked counts as using the lease, and fails if it has ended.
func (l *Lease) useLocked() error {
	if l.c.cfg.LeaseTimeout > 0 && l.c.lease == l {
		l.c.lastUse = l.c.env.Clock.Now()
	}
	return l.life.cause
}

// enter begins a call that may wait. If it succeeds, leave must follow.
func (l *Lease) enter() error {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	if l.life.fired() {
		return l.life.cause
	}
	l.calls++
	return nil
}

func (l *Lease) leave() {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	l.calls--
	if l.useLocked() == nil && c.cfg.LeaseTimeout > 0 {
		c.leaseTimer.Set(c.lastUse.Add(c.cfg.LeaseTimeout))
	}
}

// During runs work that may wait. That is use of the lease, and if the lease ends,
// work's context is cancelled and its error becomes the lease's.
func (l *Lease) During(ctx context.Context, work func(context.Context) error) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.leave()
	life := l.Context()
	ctx, cancel := Until(ctx, life)
	defer cancel()
	err := work(ctx)
	if err != nil && life.Err() != nil {
		return context.Cause(life)
	}
	return err
}

// MarkAll marks all that was delivered.
func (l *Lease) MarkAll() error {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := l.useLocked(); err != nil {
		return err
	}
	for p := range c.owned() {
		if p.claim != nil && p.unmarked() {
			if err := p.claim.markLocked(p.marked.Offset, p.delivered.Offset); err != nil {
				return err
			}
		}
	}
	if l.workLost {
		l.workLost = false
		return fmt.Errorf("%w: a partition went with records unmarked, and they will be read again", ErrClaimEnded)
	}
	return nil
}

// Rewind ends every claim, and has reading go on from the marks.
func (l *Lease) Rewind() error {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := l.useLocked(); err != nil {
		return err
	}
	for p := range c.owned() {
		c.rewindLocked(p, ErrClaimEnded)
	}
	l.workLost = false // The holder has given up all that it had not marked.
	c.shuffled.pulse()
	c.wakeLocked()
	return nil
}
