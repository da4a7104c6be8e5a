package segment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/pool"
)

// A caller makes the calls to a Sink: it guards them, and tries them again. Each failure
// goes to the guard's note, and then nil does if a later try succeeds.
type caller struct {
	sink     Sink
	guard    guard
	events   *events.Recorder
	retryFor time.Duration // in real time
}

// notingTo returns a copy that tells note of its trouble.
func (c caller) notingTo(note func(doing string, err error)) caller {
	c.guard.note = note
	return c
}

// retry repeats try, with backoff, until it succeeds, fails for good or has failed for retryFor.
// The time for which a catalog is away does not count.
func (c caller) retry(ctx context.Context, doing string, try func() error) error {
	var giveUpAt time.Time
	err := backoff.Policy{First: 50 * time.Millisecond, Limit: 5 * time.Second}.Retry(ctx, try, func(err error, failures int) bool {
		if ctx.Err() != nil {
			return false
		}
		if failures == 1 || errors.Is(err, chain.ErrAway) {
			giveUpAt = time.Now().Add(c.retryFor)
		}
		warning := "a segment cannot be encoded yet; will try again"
		if !errors.As(err, new(chain.EncodeError)) {
			warning = c.guard.callee + " failed; will try again"
			c.events.Add(events.StoreFailed, 1)
		}
		c.guard.note(doing, fmt.Errorf("segment: %s: %w", doing, err))
		if chain.IsPermanent(err) || time.Now().After(giveUpAt) {
			return false
		}
		c.guard.log.Warn(warning, "doing", doing, "error", err)
		return true
	})
	if err != nil {
		return fmt.Errorf("segment: %s: %w", doing, err)
	}
	c.guard.note(doing, nil)
	return nil
}

// prepare calls the sink's Prepare, if it has one.
func (c caller) prepare(ctx context.Context, src Source) error {
	sink, ok := c.sink.(preparer)
	if !ok {
		return nil
	}
	doing := fmt.Sprintf("checking what %s has of topic %q", c.guard.callee, src.Topic)
	return c.retry(ctx, doing, func() error {
		return c.guard.run(ctx, doing, slowAfter, func() error { return sink.Prepare(ctx, src) })
	})
}

// identify returns what a builder's members and commits say that they write to.
func (c caller) identify(ctx context.Context) (out pool.Output, err error) {
	sink, ok := c.sink.(identifier)
	if !ok {
		return pool.Output{ID: "sink"}, nil
	}
	doing := "reading " + c.guard.callee + "'s ID"
	err = c.retry(ctx, doing, func() (err error) {
		out, err = guarded(ctx, c.guard, doing, slowAfter, func() (out pool.Output, err error) {
			if located, ok := sink.(output.Located); ok {
				out.Host, out.Path = located.Location()
			}
			out.ID, err = sink.ID(ctx)
			return out, err
		})
		return err
	})
	out.ID = output.Shown(out.ID)
	return out, err
}
