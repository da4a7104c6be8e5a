package consumer

import (
	"context"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
)

// A Batch is one claim's next records.
type Batch struct {
	Claim *Claim
	partition.Batch
}

// A step is what Poll does next.
type step int

const (
	stepTake step = iota
	stepResume
	stepFetch
	stepDone
)

// Poll returns the next batch, of at most maxRecords records if that is positive.
func (l *Lease) Poll(ctx context.Context, maxRecords int) (b Batch, _ error) {
	l.c.reader.PollBegins(ctx)
	for {
		next, err := l.tryPoll(ctx, maxRecords, &b)
		switch next {
		case stepTake:
			l.c.reader.Unbuffer(b.Records, true)
			if l.c.cfg.Events.Observed() {
				l.c.observeDelay(b)
			}
			return b, err
		case stepResume:
			err = l.During(ctx, func(ctx context.Context) error { return l.askResumer(ctx, false) })
		case stepFetch:
			err = l.During(ctx, func(ctx context.Context) error { return l.c.fetches.await(ctx, l) })
		case stepDone:
			err = ErrDone
		}
		if err != nil {
			return Batch{}, err
		}
	}
}

// tryPoll is the part of Poll that does not wait.
func (l *Lease) tryPoll(ctx context.Context, maxRecords int, b *Batch) (step, error) {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	if err := l.useLocked(); err != nil {
		return stepTake, err
	}
	if err := ctx.Err(); err != nil {
		return stepTake, err
	}
	if err := l.takeErrorLocked(); err != nil {
		return stepTake, err
	}
	l.polled = true
	c.fetches.returnLoanLocked()
	p, next := l.nextLocked()
	if next != stepTake {
		return next, nil
	}
	c.leases.turn = int(p.ID()) + 1
	if l.awaitsResumerLocked(p) {
		return stepTake, p.TakeError()
	}
	claim, held := l.claimLocked(p), p.Held()
	batch, effects, err := p.Take(maxRecords, l.untilOf(p.ID()))
	if c.fetches.lendLocked(p, batch.Records, held); err != nil {
		return stepTake, claim.named(err)
	}
	if len(effects) > 0 {
		c.applyLocked(p, effects)
	}
	b.Claim, b.Batch = claim, batch
	return stepTake, nil
}

// takeErrorLocked returns an error that is about no one partition, if there is one to report.
func (l *Lease) takeErrorLocked() error {
	c := l.c
	if c.broken != nil {
		return c.broken
	}
	if err := c.refusal; err != nil {
		c.refusal = nil
		return err
	}
	if err := c.failure.err; err != nil {
		c.failure.err = nil
		if c.failure.during == l { // By a later lease, its cause may be gone.
			return err
		}
	}
	return nil
}

// A failure is the error of a request that was made in the background for a lease.
type failure struct {
	err    error
	during *Lease
}

func (c *Consumer) failLocked(l *Lease, err error) {
	if c.lastErr = err; l == c.lease {
		c.failure = failure{err, l}
	}
}

// nextLocked finds the partition whose turn it is, with a batch or an error to take or a Resumer to ask.
// On its way it begins the claims that From has an answer for, and has the partitions fetched.
func (l *Lease) nextLocked() (*owned, step) {
	c := l.c
	done := len(l.terms.Until) > 0 && c.ownership.settledLocked()
	for i, n := 0, len(c.parts); i < n; i++ {
		p := c.parts[(c.leases.turn+i)%n]
		if p == nil {
			continue
		}
		if l.terms.From != nil {
			l.applyFromLocked(p)
		}
		switch until := l.untilOf(p.ID()); {
		case l.awaitsResumerLocked(p):
			if p.Troubled() { // The holder hears of a truncation before it is asked where to go on.
				return p, stepTake
			}
			if !time.Now().Before(p.resumeAt) {
				return p, stepResume
			}
			done = false
		case p.Ready(until):
			return p, stepTake
		default:
			c.fetches.startLocked(p)
			c.questions.askIfDueLocked(p) // The other partitions may never leave Poll waiting.
			done = done && p.Claimable() && p.Reached(until)
		}
	}
	if done {
		return nil, stepDone
	}
	return nil, stepFetch
}

func (l *Lease) untilOf(id int32) int64 {
	if len(l.terms.Until) > 0 {
		if until, ok := l.terms.Until.of(id); ok {
			return until
		}
	}
	return partition.NoUntil
}

// observeDelay measures a batch by its first record.
func (c *Consumer) observeDelay(b Batch) {
	if len(b.Records) == 0 || kafka.Millis(b.Records[0].Timestamp) == kafka.NoTimestamp {
		return
	}
	measure := events.DelayRunning
	if b.Backlog {
		measure = events.DelayCatchingUp
	}
	c.cfg.Events.Observe(measure, max(0, c.cfg.Clock.Since(b.Records[0].Timestamp).Seconds()))
}
