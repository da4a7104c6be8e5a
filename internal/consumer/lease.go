package consumer

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/timers"
)

// A Lease is one holder's turn with a Consumer. It is all that a warm Acquire allocates, so it is kept to 32 bytes.
type Lease struct {
	c      *Consumer
	terms  *Terms
	life   *signal // fired when the lease ends; nil until that, or until its context is asked for
	reused bool

	// c.mu guards life and the rest.
	polled       bool
	claimed      bool // a claim has begun
	resuming     bool // its Resumer is being asked
	marksDropped bool // a partition went with marks of this lease uncommitted
	workLost     bool // a partition went with records delivered and unmarked
}

// released is the life of every lease that was released before its context was asked for.
var released = func() (s signal) {
	s.fire(ErrEnded)
	s.context()
	return s
}()

// leases is what a consumer keeps from one lease to the next.
type leases struct {
	count     uint64
	keeper    Keeper
	timeout   time.Duration
	calls     int32 // of the current lease, that are under way, which is use too
	handOver  bool  // the next lease does not simply go on where the last one ended
	forOutput bool  // the latest was a builder's

	timer   *timers.Timer
	lastUse time.Time // if there is a timeout
	turn    int       // where Poll looks first, so that partitions take turns
}

// Lease begins a lease. The pool calls it only when there is none.
func (c *Consumer) Lease(t *Terms) *Lease {
	l := &Lease{c: c, terms: t}
	c.mu.Lock()
	ls := &c.leases
	ls.count++
	l.reused, c.lease, ls.calls = ls.count > 1, l, 0
	if ls.forOutput || t.Output != nil {
		ls.forOutput = t.Output != nil
		c.census.leasedLocked(t.Output)
	}
	if ls.handOver {
		ls.handOver = c.unfenced()
		for p := range c.parts.all() {
			p.HandOver()
		}
	}
	if ls.timeout > 0 {
		ls.lastUse = c.cfg.Clock.Now()
		ls.timer.Set(ls.lastUse.Add(ls.timeout))
	}
	c.mu.Unlock()
	return l
}

// endedLocked returns why the lease has ended, or nil.
func (l *Lease) endedLocked() error {
	if l.life == nil {
		return nil
	}
	return l.life.cause
}

// Reused reports whether the consumer has had a lease before.
func (l *Lease) Reused() bool { return l.reused }

// ClusterID returns the ID of the cluster.
func (l *Lease) ClusterID() string { return l.c.topic.clusterID }

// TopicID returns the ID that the topic had when the consumer opened.
func (l *Lease) TopicID() string { return kafka.TopicIDString(l.c.topic.openedID) }

// Clock returns the pool's clock.
func (l *Lease) Clock() *timers.Clock { return l.c.cfg.Clock }

// Log returns the pool's logger, with the topic and the group.
func (l *Lease) Log() *slog.Logger { return l.c.log }

// Context is cancelled when the lease ends, with an ErrEnded as its cause.
func (l *Lease) Context() context.Context {
	l.c.mu.Lock()
	defer l.c.unlock()
	if l.life == nil {
		l.life = new(signal)
	}
	return l.life.context()
}

// Release ends the lease and hands the consumer back to the pool.
func (l *Lease) Release() {
	c := l.c
	c.mu.Lock()
	live, broken := c.lease == l, c.broken != nil
	if live {
		l.endLocked(&released)
		c.fetches.releasedLocked(l)
	}
	c.unlock()
	if live {
		c.leases.keeper.Released(broken)
	}
}

// EndLease ends the lease, if there is one, and tells its holder why. The pool is not told.
func (c *Consumer) EndLease(why string) {
	c.mu.Lock()
	defer c.unlock()
	if c.lease != nil {
		c.lease.endLocked(&signal{cause: fmt.Errorf("%w: %s", ErrEnded, why)})
	}
}

// ExpireLease releases the lease if it has gone unused for the lease timeout.
func (c *Consumer) ExpireLease() {
	timeout := c.leases.timeout
	c.mu.Lock()
	l, broken := c.lease, c.broken != nil
	if l == nil || timeout == 0 || c.leases.calls > 0 { // The last call to leave sets the timer again.
		c.unlock()
		return
	}
	if due := c.leases.lastUse.Add(timeout); c.cfg.Clock.Now().Before(due) {
		c.leases.timer.Set(due)
		c.unlock()
		return
	}
	l.endLocked(&signal{cause: fmt.Errorf("%w: it was not used for %v", ErrEnded, timeout)})
	c.unlock()
	c.cfg.Events.Add(events.LeaseTimedOut, 1)
	c.leases.keeper.Released(broken)
	c.log.Warn("ended a lease that was not used", "timeout", timeout)
}

// endLocked takes a signal that has fired.
func (l *Lease) endLocked(end *signal) {
	c := l.c
	if c.lease = nil; l.life == nil {
		l.life = end
	} else {
		l.life.fire(end.cause)
	}
	if l.claimed || l.polled {
		l.rewindLocked(end.cause)
		c.wakeLocked()
	}
	if c.leases.timeout > 0 {
		c.leases.timer.Stop()
	}
}

func (l *Lease) rewindLocked(cause error) {
	for _, p := range l.c.parts {
		switch {
		case p == nil:
		case p.claim != nil:
			p.Rewind()
			p.claim.endLocked(cause)
		case l.polled:
			p.Rewind() // It may have an error that no claim has taken.
		}
	}
}

// useLocked counts as using the lease, and fails if it has ended.
func (l *Lease) useLocked() error {
	if c := l.c; c.leases.timeout > 0 && c.lease == l {
		c.leases.lastUse = c.cfg.Clock.Now()
	}
	return l.endedLocked()
}

// enter begins a call that may wait. If it succeeds, leave must follow.
func (l *Lease) enter() error {
	l.c.mu.Lock()
	defer l.c.unlock()
	if l.c.lease == l {
		l.c.leases.calls++
	}
	return l.endedLocked()
}

func (l *Lease) leave() {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	if l.useLocked() != nil {
		return
	}
	if c.leases.calls--; c.leases.timeout > 0 {
		c.leases.timer.Set(c.leases.lastUse.Add(c.leases.timeout))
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
	ctx, cancel := timers.Until(ctx, life)
	defer cancel()
	err := work(ctx)
	if err != nil && life.Err() != nil {
		return context.Cause(life)
	}
	return err
}

// MarkAll marks all that was delivered.
func (l *Lease) MarkAll() error {
	l.c.mu.Lock()
	defer l.c.unlock()
	if err := l.useLocked(); err != nil {
		return err
	}
	for p := range l.c.parts.all() {
		if p.claim != nil && p.Unmarked() {
			if err := p.claim.markLocked(0, p.Position()); err != nil {
				return err
			}
		}
	}
	if l.workLost {
		l.workLost = false
		return fmt.Errorf("%w: a partition went with records unmarked, and they will be read again", partition.ErrClaimEnded)
	}
	return nil
}

// Rewind ends every claim, and has reading go on from the marks.
func (l *Lease) Rewind() error {
	l.c.mu.Lock()
	defer l.c.unlock()
	if err := l.useLocked(); err != nil {
		return err
	}
	l.rewindLocked(partition.ErrMoved)
	l.workLost = false // The holder has given up all that it had not marked.
	l.c.ownership.claimsChangedLocked()
	return nil
}
