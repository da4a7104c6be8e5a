package segment

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// A publisher takes an assignment's sealed drafts to the sink, and acts on the outcome: it marks
// a segment that is stored, and gives way to a rival that came first. It runs on helpers' goroutines.
type publisher struct {
	lease    *lease.Lease
	calls    caller
	slots    *slots
	prepared func(context.Context) error
	chains   *chains
	history  *history
	ranges   *ranges
	results  *results

	publishing context.Context // done when the assignment has failed or was aborted
	fail       func(error)

	awaitOthers func(ctx context.Context, partition int32, decoded func() bool)
	decoded     atomic.Bool // a stored segment has a value that fitted its schema

	queued atomic.Int32 // the drafts that have no outcome yet

	setbacks sync.Map // has a setback as a key for each time that a chain has gone back
}

// A setback is a chain's end that had been reached, and that the sink then no longer had.
type setback struct {
	partition int32
	reached   int64
}

// publish reports whether d is now part of the chain. If not, its claim has ended or the assignment has failed.
func (p *publisher) publish(claim *lease.Claim, d *draft, w *watcher) bool {
	ctx, cancel := timers.Until(p.publishing, claim.Context())
	defer cancel()
	if claim.Context().Err() != nil || ctx.Err() != nil {
		return false
	}
	figures, began := p.calls.events, time.Now()
	ctx, counted := tally.In(ctx)
	counted.MayWait = true
	a := appender{calls: p.calls, chains: p.chains, slots: p.slots, draft: d, abandon: p.publishing}
	a.calls.guard, a.queued = a.calls.guard.apart(), func() int { return int(p.queued.Load()) }
	p.queued.Add(1)
	err := p.prepared(ctx) // An assignment that follows another has put that off until it has something to write.
	if err == nil {
		err = a.run(ctx)
	}
	p.queued.Add(-1)
	if errors.Is(err, tally.ErrNothingDecodes) || errors.Is(err, tally.ErrNoColumns) {
		counted.MayWait = false
		p.awaitOthers(ctx, d.info.Partition, p.decoded.Load)
		err = a.run(ctx)
	}
	if err == nil && a.overtaken {
		err = p.giveWay(ctx, claim, d.info, a.last)
	}
	if p.publishing.Err() == nil { // Any trouble with this segment is over: it is stored, has failed, or is no longer wanted.
		a.calls.guard.note(publishing(d.info), nil)
	}
	switch left := errors.Is(err, chain.ErrLeftBehind); {
	case left && p.publishing.Err() != nil: // The assignment has its outcome already.
		p.calls.guard.log.Error("a segment was left behind", "error", err)
	case left || errors.Is(err, errPanicked) || err != nil && ctx.Err() == nil:
		p.fail(err)
	}
	if !a.stored {
		p.history.forgetEnd(p.chains.source, d.info.Partition)
		return false // If it has landed all the same, the partition's next claim finds it.
	}
	info := d.info
	info.Errors, info.NewFields = counted.Errors, counted.NewFields
	if counted.Decoded {
		p.decoded.Store(true)
	}
	p.chains.advance(info)
	figures.Observe(events.PublishTime, time.Since(began).Seconds())
	w.published(info) // Before the mark, which may let a revoke go ahead and close the watcher.

	// Dying here is safe: the next claim finds the segment and starts after it.
	err = claim.Mark(d.info.Start, d.info.End)
	if err == nil {
		p.lease.CommitSoon()
	} else if !errors.Is(err, lease.ErrClaimEnded) {
		p.fail(err)
	}
	figures.Add(events.SegmentPublished, 1)
	figures.Add(events.RowPublished, d.info.Rows)
	figures.Add(events.Undecodable, info.Errors)
	figures.Add(events.NewFields, info.NewFields)
	p.results.add(info)
	return true
}

// giveWay resolves a conflict. The chain ends with last and not where lost starts, so the
// claim is ended. That drops its drafts, and the partition's next claim begins at the chain's end.
func (p *publisher) giveWay(ctx context.Context, claim *lease.Claim, lost, last Info) error {
	p.history.forgetEnd(p.chains.source, lost.Partition)
	// List the rival's segments now, because the assignment may end before the
	// next lookup, and Result.Next must agree with Result.Segments.
	if _, err := p.ranges.listStored(ctx, p.calls, lost.Partition, last); err != nil {
		return err
	}
	switch {
	case last.End > 0 && last.End < lost.Start:
		// Once, it may be a database that has failed over. Twice, the same segments would be published for ever.
		back := fmt.Errorf("segment: the chain %s ends at offset %d, though it had been stored up to %d", p.chains.where(lost.Partition), last.End, lost.Start)
		if _, again := p.setbacks.LoadOrStore(setback{lost.Partition, lost.Start}, nil); again {
			return fmt.Errorf("%w, for the second time; %s loses segments, or does not report its last", back, p.calls.guard.callee)
		}
		p.calls.guard.log.Warn("a chain has gone back; storing the rest again", "error", back)
	case last.End != lost.End: // Or else the rival has done just what this segment would have.
		p.calls.events.Add(events.PublishConflict, 1)
		p.calls.guard.log.Info("a rival published first; going on from the chain's end", "segment", nameOf(lost))
	}
	_ = claim.Rewind() // A claim that has ended needs none.
	return nil
}
