package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/segment"
)

const (
	// retryFor is how long a failing store or registry is tried again, as in a builder.
	retryFor = 2 * time.Minute

	// largeRecord is the size from which a record, once decoded, may take tens of megabytes.
	largeRecord = 512 << 10
)

// A partition is the copying of one chain. One goroutine at a time works on it.
type partition struct {
	*copier
	chain     *catalog.Chain // the source's
	src       segment.Source
	sourceEnd int64
	busy      *atomic.Int64 // how many of the topic's partitions are being worked on
	hasSlot   atomic.Bool

	last   segment.Info // of the destination's chain; zero if that is empty
	shared bool         // some of that chain was not written by this call
	total  topics.Total

	mayWait bool // for other partitions to give the topic its columns
	putOff  bool // it is waiting for that
}

func (p *partition) takeSlot() {
	if !p.hasSlot.Load() {
		p.slots <- struct{}{}
		p.hasSlot.Store(true)
	}
}

func (p *partition) giveSlot() {
	if p.hasSlot.Swap(false) {
		<-p.slots
	}
}

// copy brings the destination's chain to the source's end.
func (p *partition) copy(ctx context.Context) error {
	for p.last.End < p.sourceEnd {
		err := p.checkReach()
		if err == nil {
			err = p.copyUntilOvertaken(ctx)
		}
		if p.putOff = p.mayWait && (errors.Is(err, tally.ErrNothingDecodes) || errors.Is(err, tally.ErrNoColumns)); p.putOff {
			return nil
		}
		if err != nil {
			return err
		}
	}
	if !p.shared {
		return nil
	}
	return p.checkNothingPassedOver(ctx)
}

// copyUntilOvertaken joins and publishes the source's segments from the destination's end on.
// It returns early if a rival has moved that end. Before a damaged segment, it publishes those that are sound.
func (p *partition) copyUntilOvertaken(ctx context.Context) error {
	first := p.holding(p.last.End)
	open, err := p.load(ctx, first, p.last.End)
	if err != nil {
		return err
	}
	defer func() { open.free() }()
	for i := first + 1; i < len(p.chain.Places); i++ {
		if fault := p.chain.Follows(i, open.info.End); fault != nil { // The files may have changed since the survey.
			return inSource(p.chain, i, fault)
		}
		next, err := p.load(ctx, i, open.info.End)
		switch {
		case err != nil && ctx.Err() != nil:
			return err
		case err != nil:
			return cmp.Or(p.publish(ctx, open), err)
		case open.fits(next, &p.Config):
			err = open.join(next)
			next.free()
		default:
			err = p.publish(ctx, open)
			open.free()
			if open = next; err == nil && p.last.End != open.info.Start {
				p.read.Add(-open.info.Rows)
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
	return p.publish(ctx, open)
}

// publish adds a draft to the destination's chain, unless a rival comes first. Either way, last is then the chain's end.
func (p *partition) publish(ctx context.Context, d *draft) error {
	info := d.info
	if _, lists := p.Sink.(lister); !lists {
		info.SkippedBefore = chain.SkippedUpTo(p.last)
	}
	d.records.Seal()
	ctx, counted := tally.In(ctx)
	counted.MayWait = p.mayWait
	var failed error // of the last Publish
	stored := false
	// settled asks the destination what a failure has come to, and reports whether the chain has moved.
	settled := func() (bool, error) {
		if err := p.findLast(ctx); err != nil {
			return false, err
		}
		stored = !errors.Is(failed, segment.ErrConflict) && chain.Same(p.last, info)
		return p.last.End != info.Start, nil
	}
	err := p.retry(ctx, fmt.Sprintf("publishing offsets %d to %d of partition %d", info.Start, info.End, info.Partition), func() error {
		if failed != nil {
			if moved, err := settled(); moved || err != nil {
				return err
			}
		}
		failed = p.offer(ctx, info, d)
		if stored = failed == nil; stored {
			p.last = info
		} else if errors.Is(failed, segment.ErrConflict) {
			if moved, err := settled(); moved || err != nil {
				return err
			}
		}
		return failed
	})
	switch {
	case stored:
		p.count(info, counted)
		return nil
	case err == nil && p.last.End < info.Start:
		err = fmt.Errorf("the destination's partition %d has gone back from offset %d to %d during the copy; find out why, and run it again", info.Partition, info.Start, p.last.End)
	case err == nil:
		p.shared = true
		p.Log.Info("a rival published first; going on from the chain's end", "topic", info.Topic, "partition", info.Partition, "offset", p.last.End)
	}
	p.read.Add(-info.Rows)
	return err
}

// offer is one call of the sink's Publish. While a partition's last segment waits for a table's
// commit, the next partition may begin, so that many small partitions share one commit.
func (p *partition) offer(ctx context.Context, info segment.Info, d *draft) error {
	unlock := func() {}
	if d.records.Largest() > largeRecord {
		p.large.Lock()
		unlock = sync.OnceFunc(p.large.Unlock)
	}
	ctx = tally.WithQueue(ctx, tally.Queue{Length: func() int { return int(p.busy.Load()) }, Encoded: func() {
		if unlock(); info.End >= p.sourceEnd {
			p.giveSlot()
		}
	}})
	err := p.Sink.Publish(ctx, chain.Clone(info), d.records.Copies())
	if unlock(); err != nil {
		p.takeSlot()
	}
	return err
}

func (p *partition) count(info segment.Info, counted *tally.Tally) {
	t := &p.total
	t.Rows, t.Segments, t.Errors, t.NewFields = t.Rows+info.Rows, t.Segments+1, t.Errors+counted.Errors, t.NewFields+counted.NewFields
	p.segments.Add(1)
	p.misfits.Add(counted.Errors)
	p.newFields.Add(counted.NewFields)
	p.Log.Debug("published", "topic", info.Topic, "partition", info.Partition, "start", info.Start, "end", info.End, "rows", info.Rows)
}

// retry repeats a call to the destination until it succeeds, fails for good or has failed for retryFor.
// A catalog that is away is waited for without limit.
func (c *copier) retry(ctx context.Context, doing string, try func() error) error {
	var giveUpAt time.Time
	err := backoff.Policy{First: 50 * time.Millisecond, Limit: 5 * time.Second}.Retry(ctx, try, func(err error, failures int) bool {
		if failures == 1 || errors.Is(err, chain.ErrAway) {
			giveUpAt = time.Now().Add(retryFor)
		}
		if ctx.Err() != nil || chain.IsPermanent(err) || time.Now().After(giveUpAt) {
			return false
		}
		c.Log.Warn("a call failed; will try again", "doing", doing, "error", err)
		return true
	})
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
