package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// choreBackoff is how long Poll leaves a partition alone after a chore failed, and serves the others.
const choreBackoff = 250 * time.Millisecond

// needsChoreLocked reports whether p waits for the network or the Resumer before it can go on.
func (l *Lease) needsChoreLocked(p *partition) bool {
	switch p.stage {
	case reading, stalled:
		return p.claim == nil && l.resume != nil
	case leaving:
		return false
	default:
		return true
	}
}

// prepare does the chores that are due, or all of them. One partition's failure does not stop the
// others', and the error is for the caller unless it is of the kind that passes by itself.
func (l *Lease) prepare(ctx context.Context, all bool) error {
	c := l.c
	c.mu.Lock()
	if l.preparing == nil {
		l.preparing = newSlot()
	}
	c.mu.Unlock()
	if err := l.preparing.take(ctx); err != nil {
		return err
	}
	defer l.preparing.give()

	now := time.Now()
	r := round{lease: l}
	c.mu.Lock()
	for p := range c.owned() {
		if l.needsChoreLocked(p) && (all || !now.Before(p.retryAt)) {
			r.parts = append(r.parts, p)
		}
	}
	c.mu.Unlock()

	err := errors.Join(r.learnCommits(ctx), r.askResumer(ctx), r.checkEpochs(ctx), r.anchor(ctx), r.learnBounds(ctx))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeLocked()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, p := range r.parts {
		if l.needsChoreLocked(p) {
			p.retryAt = time.Now().Add(choreBackoff)
		}
	}
	if err != nil {
		c.lastErr = err
	}
	return err
}

// A round takes partitions through the chores, in order. Each chore picks those that need it, asks
// with no lock held, and applies the answers to those that still do.
type round struct {
	lease *Lease
	parts []*partition
}

// each calls visit, under mu, for the partitions that are still owned and are in the given state.
func (r round) each(in func(*partition) bool, visit func(*partition)) {
	c := r.lease.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range r.parts {
		if c.lease == r.lease && c.ownsLocked(p) && in(p) {
			visit(p)
		}
	}
}

func (r round) ids(in func(*partition) bool) (ids []int32) {
	r.each(in, func(p *partition) { ids = append(ids, p.id) })
	return ids
}

// at picks the partitions at a stage that the Resumer can no longer overrule.
func (r round) at(s stage) func(*partition) bool {
	return func(p *partition) bool { return p.stage == s && (p.claim != nil || r.lease.resume == nil) }
}

// passing logs an error that a later round may get over, and returns any other.
func (r round) passing(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return nil
	}
	if Refused(err) || errors.Is(err, ErrTopicRecreated) {
		return fmt.Errorf("lease: topic %q: %w", r.lease.c.cfg.Key.Topic, err)
	}
	r.lease.c.log.Warn("request failed; will try again", "error", err)
	return nil
}

func (r round) learnCommits(ctx context.Context) error {
	c := r.lease.c
	unknown := func(p *partition) bool { return p.stage == needsCommit }
	commits, err := c.fetchCommits(ctx, r.ids(unknown))
	if len(commits) > 0 {
		r.each(unknown, func(p *partition) {
			if commit, ok := commits[p.id]; ok {
				c.placeLocked(p, Position{commit, noEpoch})
			}
		})
		c.mirrorJournal()
	}
	if err != nil {
		return fmt.Errorf("lease: topic %q, group %q: %w", c.cfg.Key.Topic, c.cfg.Key.Group, err)
	}
	return nil
}

func (r round) checkEpochs(ctx context.Context) error {
	c := r.lease.c
	commits := map[int32]Position{}
	r.each(r.at(needsCheck), func(p *partition) { commits[p.id] = p.marked })
	ends, err := c.epochEnds(ctx, commits)
	r.each(r.at(needsCheck), func(p *partition) {
		end, ok := ends[p.id]
		if !ok {
			return
		}
		p.stage = reading
		if loss := c.lossAt(p.id, p.marked, end); loss != nil {
			c.truncateLocked(p, loss)
		}
	})
	return r.passing(ctx, err)
}

// lossAt describes the truncation, if there was one, given where the position's epoch ended.
func (c *Consumer) lossAt(id int32, at Position, epochEnd int64) *kgo.ErrDataLoss {
	if epochEnd < 0 || epochEnd >= at.Offset {
		return nil
	}
	return &kgo.ErrDataLoss{
		Topic: c.cfg.Key.Topic, Partition: id,
		ConsumedTo: at.Offset, ConsumedToEpoch: at.Epoch, ResetTo: epochEnd, ResetToEpoch: noEpoch,
	}
}

// anchor commits the starts that Latest or At chose. Until then a restart would choose
// later ones, and pass over what was delivered and not marked.
func (r round) anchor(ctx context.Context) error {
	if len(r.ids(r.at(needsAnchor))) == 0 {
		return nil
	}
	return r.lease.c.commit(ctx)
}

func (r round) learnBounds(ctx context.Context) error {
	c := r.lease.c
	outside := map[int32]int64{}
	var ids []int32
	r.each(r.at(needsBounds), func(p *partition) { ids, outside[p.id] = append(ids, p.id), p.fetched.Offset })
	if len(ids) == 0 {
		return nil
	}
	if _, err := c.checkTopic(ctx); err != nil {
		return r.passing(ctx, err)
	}
	starts, startErr := c.listOffsets(ctx, ids, earliest)
	ends, endErr := c.listOffsets(ctx, ids, latest)
	var skipped []OutOfRangeError
	r.each(r.at(needsBounds), func(p *partition) {
		start, hasStart := starts[p.id]
		end, hasEnd := ends[p.id]
		if !hasStart || !hasEnd || outside[p.id] != p.fetched.Offset {
			return
		}
		gap := OutOfRangeError{Partition: p.id, Offset: p.fetched.Offset, LogStart: start, LogEnd: end}
		p.watch.end = end
		switch {
		case gap.Offset >= start || start > p.forgiven && !c.cfg.SkipGaps:
			p.stage, p.stall = stalled, &gap
			c.lastErr = p.stall
		case p.hasBatch(): // What was fetched before the gap goes out first.
		default:
			if start > p.forgiven {
				gap.Offset = max(gap.Offset, p.forgiven)
				skipped = append(skipped, gap)
			}
			p.refetch(Position{start, noEpoch})
			p.skipTo, p.forgiven = start, start
		}
	})
	for _, gap := range skipped {
		c.env.Add(env.OffsetSkipped, gap.LogStart-gap.Offset)
		c.log.Warn("skipped offsets that were deleted before they were read", "partition", gap.Partition, "from", gap.Offset, "to", gap.LogStart)
	}
	return r.passing(ctx, errors.Join(startErr, endErr))
}
