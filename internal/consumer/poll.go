package consumer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// A Batch is one partition's records from Start up to Next.
type Batch struct {
	Claim   *Claim
	Records []*kgo.Record
	Start   int64
	Next    Position
	Skipped int64 // this many offsets from Start were deleted unread
}

// A step is what Poll does next.
type step int

const (
	stepReturn step = iota
	stepResume
	stepFetch
)

// Poll returns the next batch, of at most maxRecords records if that is positive.
func (l *Lease) Poll(ctx context.Context, maxRecords int) (Batch, error) {
	for {
		b, next, err := l.tryPoll(ctx, maxRecords)
		switch next {
		case stepReturn:
			return b, err
		case stepResume:
			err = l.During(ctx, func(ctx context.Context) error { return l.askResumer(ctx, false) })
		case stepFetch:
			err = l.During(ctx, l.fetch)
		}
		if err != nil {
			return Batch{}, err
		}
	}
}

// tryPoll is the part of Poll that does not wait.
func (l *Lease) tryPoll(ctx context.Context, maxRecords int) (Batch, step, error) {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := l.useLocked(); err != nil {
		return Batch{}, stepReturn, err
	}
	if err := ctx.Err(); err != nil {
		return Batch{}, stepReturn, err
	}
	if err := c.troubleLocked(); err != nil {
		return Batch{}, stepReturn, err
	}
	p, next := l.nextLocked()
	if next != stepReturn {
		return Batch{}, next, nil
	}
	c.turn = int(p.id) + 1
	switch {
	case l.deliverableLocked(p):
		l.claimLocked(p)
		caughtUp := p.watch.caughtUp // The batch that reaches the end is still part of the backlog.
		b := p.take(maxRecords)
		c.observeDelay(b, caughtUp)
		return b, stepReturn, nil
	case p.err != nil:
		err := p.err
		p.err = nil
		return Batch{}, stepReturn, err
	default:
		claim := l.claimLocked(p)
		claim.warned = true
		return Batch{}, stepReturn, claim.stallLocked()
	}
}

// troubleLocked returns an error that concerns the whole consumer, if there is one to report.
func (c *Consumer) troubleLocked() error {
	if c.broken != nil {
		return c.broken
	}
	err := c.err
	c.err = nil
	return err
}

// nextLocked finds the partition whose turn it is, with a batch or an error to return or a Resumer to ask.
func (l *Lease) nextLocked() (*partition, step) {
	c := l.c
	for i := range c.parts {
		p := c.parts[(c.turn+i)%len(c.parts)]
		switch {
		case p == nil || !p.placed || p.stage == leaving:
		case l.deliverableLocked(p):
			return p, stepReturn
		case p.err != nil:
			return p, stepReturn
		case l.awaitsResumerLocked(p):
			if !time.Now().Before(p.retryAt) {
				return p, stepResume
			}
		case p.stage == stalled && (p.claim == nil || !p.claim.warned):
			return p, stepReturn
		}
	}
	return nil, stepFetch
}

// openLocked reports whether p's records may go to the holder now.
func (l *Lease) openLocked(p *partition) bool {
	if p.claim == nil {
		return l.resume == nil
	}
	return !p.claim.held
}

// deliverableLocked also holds for what was fetched before an error.
func (l *Lease) deliverableLocked(p *partition) bool {
	return (p.stage == reading || p.stage == needsBounds || p.stage == stalled) && p.hasBatch() && l.openLocked(p)
}

// stallLocked returns why the claim's partition is stalled, or nil.
func (cl *Claim) stallLocked() error {
	if outside, ok := cl.p.stall.(*OutOfRangeError); ok { //nolint:errorlint // It is stored bare.
		named := *outside
		named.Claim = cl
		return &named
	}
	return cl.p.stall
}

// observeDelay measures a batch by its oldest record.
func (c *Consumer) observeDelay(b Batch, caughtUp bool) {
	if len(b.Records) == 0 || !c.env.Observed() {
		return
	}
	measure := env.DelayCatchingUp
	if caughtUp {
		measure = env.DelayRunning
	}
	c.env.Observe(measure, max(0, c.env.Clock.Since(b.Records[0].Timestamp).Seconds()))
}
