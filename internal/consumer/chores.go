package consumer

import (
	"errors"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/env"
)

// choreBackoff is how long a partition is left alone after its chore has failed.
const choreBackoff = 250 * time.Millisecond

// A chore takes partitions out of one stage by asking the cluster. It is given where each stood
// when it was picked. It runs in the background, so that the other partitions go on and a Poll
// with a short deadline cannot cut it off. Its error is for the holder.
type chore func(c *Consumer, parts map[*partition]Position) error

func choreFor(s stage) chore {
	switch s {
	case needsCommit:
		return (*Consumer).learnCommits
	case needsCheck:
		return (*Consumer).checkEpochs
	case needsAnchor:
		return (*Consumer).anchor
	case needsBounds:
		return (*Consumer).learnBounds
	default:
		return nil
	}
}

// startChoresLocked starts those that are due, and returns when the next will be, or zero.
func (l *Lease) startChoresLocked(now time.Time) (next time.Time) {
	c := l.c
	var due [leaving]map[*partition]Position
	for p := range c.owned() {
		switch {
		case p.inChore || choreFor(p.stage) == nil || l.awaitsResumerLocked(p): // The Resumer may yet move it.
		case now.Before(p.retryAt):
			next = env.Earlier(next, p.retryAt)
		default:
			if due[p.stage] == nil {
				due[p.stage] = map[*partition]Position{}
			}
			p.inChore, due[p.stage][p] = true, p.fetched
			if p.stage == needsCheck {
				due[p.stage][p] = p.suspect
			}
		}
	}
	for s, parts := range due {
		if parts != nil {
			c.background.Go(func() { c.doChore(stage(s), parts) })
		}
	}
	return next
}

func (c *Consumer) doChore(s stage, parts map[*partition]Position) {
	err := choreFor(s)(c, parts)
	c.mu.Lock()
	defer c.mu.Unlock()
	stuck := false
	for p := range parts {
		if p.inChore = false; p.stage == s {
			p.retryAt, stuck = time.Now().Add(choreBackoff), true
		}
	}
	if err != nil && stuck {
		c.reportLocked(err)
	}
	c.wakeLocked()
}

// settleChore calls apply, under mu, for each partition that is still at stage s and has an answer.
func settleChore[T any](c *Consumer, s stage, parts map[*partition]Position, answers map[int32]T, apply func(*partition, T)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := range parts {
		if answer, ok := answers[p.id]; ok && p.stage == s {
			apply(p, answer)
		}
	}
}

func byID(parts map[*partition]Position) (ids []int32, positions map[int32]Position) {
	positions = map[int32]Position{}
	for p, at := range parts {
		ids, positions[p.id] = append(ids, p.id), at
	}
	return ids, positions
}

// passing logs an error that another try may get over, and returns any other.
func (c *Consumer) passing(err error) error {
	if err == nil || c.ctx.Err() != nil {
		return nil
	}
	if Refused(err) || errors.Is(err, ErrTopicRecreated) {
		return fmt.Errorf("lease: topic %q: %w", c.cfg.Key.Topic, err)
	}
	c.log.Warn("request failed; will try again", "error", err)
	return nil
}

func (c *Consumer) learnCommits(parts map[*partition]Position) error {
	ids, _ := byID(parts)
	commits, err := c.fetchCommits(c.ctx, ids)
	settleChore(c, needsCommit, parts, commits, c.placeLocked)
	c.mirrorJournal()
	if err != nil {
		return fmt.Errorf("lease: topic %q, group %q: %w", c.cfg.Key.Topic, c.cfg.Key.Group, err)
	}
	return nil
}

// checkEpochs asks whether the epoch before each suspect position lasted up to it.
func (c *Consumer) checkEpochs(parts map[*partition]Position) error {
	_, suspects := byID(parts)
	ends, err := c.epochEnds(c.ctx, suspects)
	settleChore(c, needsCheck, parts, ends, func(p *partition, end int64) {
		if p.suspect != parts[p] {
			return
		}
		if p.stage = reading; 0 <= end && end < p.suspect.Offset {
			c.truncateLocked(p, p.suspect, end)
		}
	})
	return c.passing(err)
}

// anchor commits the starts that Latest or At chose. Until then a restart would choose
// later ones, and pass over what was delivered and not marked.
func (c *Consumer) anchor(map[*partition]Position) error { return c.commit(c.ctx) }

func (c *Consumer) learnBounds(parts map[*partition]Position) error {
	if _, err := c.checkTopic(c.ctx); err != nil {
		return c.passing(err)
	}
	ids, _ := byID(parts)
	bounds, err := c.bounds(c.ctx, ids)
	var skipped []OutOfRangeError
	settleChore(c, needsBounds, parts, bounds, func(p *partition, log Bounds) {
		if p.fetched != parts[p] {
			return
		}
		gap := OutOfRangeError{Partition: p.id, Offset: p.fetched.Offset, LogStart: log.Start, LogEnd: log.End}
		switch {
		case gap.Offset >= log.Start || log.Start > p.forgiven && !c.cfg.SkipGaps:
			p.stage, p.stall = stalled, &gap
			c.lastErr = p.stall
		case p.hasBatch(): // What was fetched before the gap goes out first.
		default:
			if log.Start > p.forgiven {
				gap.Offset = max(gap.Offset, p.forgiven)
				skipped = append(skipped, gap)
				c.env.Add(env.OffsetSkipped, gap.LogStart-gap.Offset)
			}
			p.refetch(Position{log.Start, noEpoch})
			p.skipTo, p.forgiven = log.Start, log.Start
		}
	})
	for _, gap := range skipped {
		c.log.Warn("skipped offsets that were deleted before they were read", "partition", gap.Partition, "from", gap.Offset, "to", gap.LogStart)
	}
	return c.passing(err)
}
