package segment

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/tally"
)

// lastLookFor is how long, in real time, a publisher that was told to stop still asks whether its segment was stored.
const lastLookFor = 2 * time.Second

// An appender adds one sealed draft to its chain, and learns for sure whether that has happened.
//
//	Publish ── nil ──────────► stored
//	 ▲  │ any error
//	 │  ▼
//	 Last ──── the segment, after an error other than ErrConflict ──► stored
//	 │  └───── another end ──────────────────────────────────────────► overtaken
//	 └──────── still the segment's start: try again, with backoff
type appender struct {
	calls  caller
	chains *chains
	slots  *slots
	draft  *draft
	queued func() int // how many of the assignment's drafts are being published

	// abandon is done when a Publish that hangs is no longer worth waiting for. The end of the claim
	// is no reason: the sink may have to take back a segment that lands late.
	abandon context.Context

	askFirst      bool  // the last Publish failed, and Last has not answered since
	mayHaveLanded bool  // some Publish failed with no word on whether it stored the segment
	leftBehind    error // of the last call, if it matched chain.ErrLeftBehind

	// The outcome is one of these, or neither if it is unknown.
	stored, overtaken bool
	last              Info // the chain's end, if overtaken
}

func publishing(info Info) string { return "publishing " + nameOf(info) }

// run returns nil if the segment is stored or overtaken.
func (a *appender) run(ctx context.Context) error {
	doing := publishing(a.draft.info)
	err := a.calls.retry(ctx, doing, func() error { return a.noteLeftBehind(a.try(ctx)) })
	if err != nil && a.askFirst && a.mayHaveLanded && !chain.IsPermanent(err) && !errors.Is(err, errAbandoned) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLookFor)
		defer cancel()
		if a.noteLeftBehind(a.look(ctx)) == nil && a.stored {
			a.calls.guard.note(doing, nil)
			return nil
		}
	}
	if a.leftBehind != nil {
		return fmt.Errorf("segment: %s: %w", doing, a.leftBehind)
	}
	return err
}

func (a *appender) noteLeftBehind(err error) error {
	if err == nil || errors.Is(err, chain.ErrLeftBehind) {
		a.leftBehind = err
	}
	return err
}

func (a *appender) try(ctx context.Context) error {
	if a.askFirst {
		if err := a.look(ctx); err != nil || a.stored || a.overtaken {
			return err
		}
	}
	err := a.publish(ctx)
	if a.stored, a.askFirst = err == nil, err != nil; !errors.Is(err, ErrConflict) {
		return err
	}
	if err := a.look(ctx); err != nil || a.stored || a.overtaken {
		return err
	}
	return fmt.Errorf("%s refuses the segment as a conflict, though by its own account the chain ends where the segment starts", a.calls.guard.callee)
}

// look asks the sink what has become of the chain.
func (a *appender) look(ctx context.Context) error {
	info, g := a.draft.info, a.calls.guard
	last, exists, err := a.chains.tryLast(ctx, g, publishing(info), info.Partition)
	if err != nil {
		return err
	}
	if a.mayHaveLanded { // A rival may have gone on from it since.
		runs, err := a.chains.tryBetween(ctx, g, publishing(info), last, info.Start, info.Start+1)
		if err != nil {
			return err
		}
		a.stored = len(runs) > 0 && !runs[0].unlisted && chain.Same(runs[0].Info, info)
	}
	// A chain that is emptied under its writer goes on. But if the end was only recalled, it may
	// have been emptied before this assignment began, and then it must begin again.
	fits := exists && last.End == info.Start || !exists && !a.draft.afterRecalled
	a.askFirst, a.overtaken, a.last = false, !a.stored && !fits, last
	return nil
}

// publish is one call of the sink's Publish.
func (a *appender) publish(ctx context.Context) error {
	d, g, doing := a.draft, a.calls.guard, publishing(a.draft.info)
	slow := min(a.calls.retryFor/4, 10*time.Second+time.Duration(d.records.Size()>>20)*time.Second)
	// The slot is for one try only, so that a partition whose uploads fail does not keep the others waiting.
	needed := a.slots.neededFor(d)
	if err := a.slots.take(ctx, needed, slow, func() {
		g.note(doing, fmt.Errorf("segment: %s: %s %w for %d other segments, which must go first", doing, g.callee, errSlow, a.slots.size))
	}); err != nil {
		return err
	}
	giveBack := sync.OnceFunc(func() { a.slots.giveBack(needed) })
	defer giveBack()
	ctx = tally.WithQueue(ctx, tally.Queue{Encoded: giveBack, Length: a.queued, Away: func(err error) {
		a.calls.events.Add(events.StoreFailed, 1)
		g.note(doing, fmt.Errorf("segment: %s: %w", doing, err))
	}})
	d.hold() // If the call is abandoned, it must still read these records and not the next segment's.
	err := g.run(a.abandon, doing, slow, func() error {
		defer d.release()
		return lend(ctx, a.calls.sink, d)
	})
	a.mayHaveLanded = a.mayHaveLanded || err != nil && !errors.Is(err, ErrConflict) && !errors.As(err, new(chain.EncodeError))
	return err
}

// lend gives the sink a draft's records until its Publish returns.
func lend(ctx context.Context, sink Sink, d *draft) error {
	var over atomic.Bool
	var unread atomic.Pointer[error]
	defer over.Store(true)
	records := d.records.Copies() // If a user's sink changes a record in place, the next try must not get the changed one.
	if _, onlyReads := sink.(*files.Sink); onlyReads {
		records = d.records.Records()
	}
	tooLate := errors.New("segment: the records were asked for after Publish had returned")
	err := sink.Publish(ctx, chain.Clone(d.info), func(yield func(*kgo.Record, error) bool) {
		if over.Load() || !d.hold() { // A goroutine of the sink's may outlive Publish.
			yield(nil, tooLate)
			return
		}
		defer d.release()
		for record, err := range records {
			if err != nil {
				unread.Store(new(err))
			}
			if !yield(record, err) {
				return
			}
		}
	})
	switch cause := unread.Load(); {
	case cause == nil:
		return err
	case err == nil:
		return chain.Permanentf("the sink went on after this error from the records, so it may have stored only some of them: %w", *cause)
	default:
		return chain.EncodeError{Err: *cause}
	}
}
