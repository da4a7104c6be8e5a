package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// An entry is a consumer, from before it opens until it has left its group.
// Every change of its State is in this file:
//
//	opening ──► idle ◄──► held
//	   │         │         │
//	   └───► closing ◄─────┘ ──► gone from the pool
type entry struct {
	// A warm Acquire and Release touch only these, which fit one line of the CPU's cache.
	pool       *Pool
	choice     *consumer.Choice
	state      State
	consumer   *consumer.Consumer // nil until it has opened
	since      time.Duration      // the pool's uptime when it last became idle or held
	prev, next *entry             // in the idle list

	key        consumer.Key
	siblings   *siblings
	cancelOpen context.CancelFunc
	why        events.Event  // the reason that it is closing
	gone       chan struct{} // closed when the entry has left the pool
}

// openLocked starts to open a consumer for w. The opening goes on if w gives up.
func (p *Pool) openLocked(w *waiter) {
	ctx, cancel := timers.Until(context.WithoutCancel(w.ctx), p.ctx)
	e := &entry{pool: p, key: w.key, choice: w.terms.Choice, state: Opening, cancelOpen: cancel, gone: make(chan struct{})}
	p.entries.add(e)
	w.opened = e
	p.work.Go(func() {
		defer cancel()
		c, err := p.open(ctx, e, w.spelling, w.terms)
		p.opened(e, c, err)
	})
}

func (p *Pool) open(ctx context.Context, e *entry, spelling Key, terms *consumer.Terms) (*consumer.Consumer, error) {
	if terms.SetUpAs != nil {
		spelling = Key(*terms.SetUpAs)
	}
	var cfg ConsumerConfig
	deadline := time.Now().Add(consumer.OpenTimeout)
	if p.cfg.Consumer != nil {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		var err error
		if cfg, err = p.cfg.Consumer(ctx, spelling); err != nil {
			return nil, err
		}
	}
	common := func(ctx context.Context) ([]kgo.Opt, error) {
		if p.cfg.Cluster == nil {
			return nil, nil
		}
		return p.cfg.Cluster(ctx, spelling.Cluster)
	}
	if terms.Earliest {
		cfg.Start = lease.Earliest()
	}
	kept := p.journal
	if e.key.Group == "" {
		kept = p.marks
	}
	return consumer.Open(ctx, deadline, consumer.Config{
		Key:          e.key,
		Choice:       e.choice,
		Perturb:      seam.Of(p).Perturb,
		Options:      cfg.Options,
		Common:       common,
		Start:        consumer.Start(cfg.Start),
		SkipGaps:     cfg.SkipGaps || terms.SkipGaps,
		LeaseTimeout: p.cfg.LeaseTimeout,
		Clock:        p.clock,
		Events:       p.events.Cluster(e.key.Cluster),
		Log:          p.log,
		Clusters:     p.clusters,
		Journal:      kept,
		Output:       terms.Output,
		Admit:        seam.Of(p).Admit,
		Keeper:       e,
	})
}

func (p *Pool) opened(e *entry, c *consumer.Consumer, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.consumer = c
	switch {
	case err != nil:
		if e.state == Opening {
			p.failWaitersLocked(e, fmt.Errorf("pool: opening a consumer for %s: %w", describe(e.key), err))
		}
		p.removeLocked(e)
	case e.state == Closing:
		p.work.Go(func() { p.close(e) })
	default:
		p.idleLocked(e)
	}
	p.dispatchLocked(e.key)
}

func (p *Pool) idleLocked(e *entry) {
	e.state, e.since = Idle, p.clock.Uptime()
	p.idle.push(e)
	p.watchIdleLocked()
}

// holdLocked leases out an idle consumer.
func (p *Pool) holdLocked(e *entry, terms *consumer.Terms, now time.Duration) *consumer.Lease {
	p.idle.remove(e)
	e.state, e.since = Held, now
	p.held++
	return e.consumer.Lease(terms)
}

// Released is called when a lease has ended by Release or by its timeout.
func (e *entry) Released(broken bool) {
	p := e.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case e.state != Held: // Evict or Close came first.
	case broken:
		p.closeLocked(e, events.ClosedBroken)
	default:
		p.idleLocked(e)
		p.leaseEndedLocked()
	}
	if len(p.waiters) > 0 {
		p.dispatchLocked(e.key)
	}
}

// closeLocked starts to close e, in whatever state. Its partitions stay taken until that is done.
func (p *Pool) closeLocked(e *entry, why events.Event) {
	was := e.state
	if was == Closing {
		return
	}
	e.state, e.why = Closing, why
	p.closing++
	if was == Held {
		p.leaseEndedLocked()
	}
	switch {
	case was == Opening:
		e.cancelOpen() // opened finishes the close.
		return
	case was == Idle:
		p.idle.remove(e)
	case why == events.ClosedShutdown:
		e.consumer.EndLease("the pool was closed")
	default:
		e.consumer.EndLease("its key was evicted")
	}
	p.work.Go(func() { p.close(e) })
}

func (p *Pool) close(e *entry) {
	e.consumer.Close(p.ctx, e.why != events.ClosedShutdown)
	p.events.Add(e.why, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(e)
	p.dispatchLocked(e.key)
}

func (p *Pool) removeLocked(e *entry) {
	if e.state == Closing {
		p.closing--
	}
	p.entries.remove(e)
	close(e.gone)
}

// An idleList holds the idle entries, longest idle first. All wait the same time, so that is
// also the order of their deadlines. It is linked through the entries, so Release does not allocate.
type idleList struct{ first, last *entry }

func (l *idleList) push(e *entry) {
	if e.prev = l.last; e.prev == nil {
		l.first = e
	} else {
		e.prev.next = e
	}
	l.last = e
}

func (l *idleList) remove(e *entry) {
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
}
