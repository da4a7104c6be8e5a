package consumer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// onAssigned is called at every rebalance, with the partitions that are new. Their commits come later.
func (c *Consumer) onAssigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	c.env.Add(env.Rebalanced, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.joined = true
	for _, id := range added[c.cfg.Key.Topic] {
		c.awaited[id] = true
	}
}

// onCommitsFetched begins a period of ownership for each new partition, and tells franz-go where
// to fetch from. It never fails, because that would cost the member all its partitions.
func (c *Consumer) onCommitsFetched(_ context.Context, fetched map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	c.assigning.Lock()
	defer c.assigning.Unlock()
	defer c.mirrorJournal() // Drops the entries that no longer apply.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, nil
	}
	from := map[int32]kgo.Offset{}
	for id := range c.awaited {
		p := c.partitionLocked(id)
		if p == nil {
			p = c.gainLocked(id)
			// franz-go leaves out a partition whose offset fetch failed, and gives "no commit" as the log's start.
			if offset, ok := fetched[c.cfg.Key.Topic][id]; ok {
				commit := offset.EpochOffset()
				c.placeLocked(p, Position{max(commit.Offset, noOffset), max(commit.Epoch, noEpoch)})
				p.cursor = cursor{}
			}
		}
		// No epoch: franz-go would check it while the other partitions start a long poll without this one.
		from[id] = kgo.NewOffset().At(p.fetched.Offset)
		p.cursor.nudgeAt, p.cursor.nudges = time.Now().Add(nudgeAfter), 1
	}
	clear(c.awaited)
	c.shuffled.pulse()
	c.wakeLocked()
	return map[string]map[int32]kgo.Offset{c.cfg.Key.Topic: from}, nil
}

func (c *Consumer) gainLocked(id int32) *partition {
	p := &partition{id: id, stage: needsCommit, failedAt: noOffset, cursor: cursor{astraySince: time.Now()}, watch: newWatch()}
	p.committed = noOffset
	if missing := int(id) + 1 - len(c.parts); missing > 0 {
		c.parts = append(c.parts, make([]*partition, missing)...)
	}
	c.parts[id] = p
	return p
}

// placeLocked decides where a partition begins, given the group's commit.
func (c *Consumer) placeLocked(p *partition, commit Position) {
	p.committed = commit.Offset
	mark, carried := c.carriedMark(p.id, commit.Offset)
	start, anchored := c.starts[p.id]
	next := reading
	switch {
	case carried:
		p.moveTo(mark)
		p.failedAt = mark.Offset
		c.pendLocked(p, nil)
		if anchored && commit.Offset == noOffset {
			next = needsAnchor
		}
	case commit.Offset != noOffset:
		p.moveTo(commit)
	case anchored:
		p.moveTo(Position{start, noEpoch})
		c.pendLocked(p, nil)
		next = needsAnchor
	default:
		p.moveTo(Position{0, noEpoch})
		p.forgiven = math.MaxInt64
	}
	p.stage, p.placed = next, true
}

func (c *Consumer) onRevoked(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	c.surrender(c.ctx, revoked[c.cfg.Key.Topic], true)
}

// onLost does not commit: the partitions may have had another owner for a minute already.
func (c *Consumer) onLost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	c.surrender(c.ctx, lost[c.cfg.Key.Topic], false)
}

// onSessionError hears why the member lost its session or could not join. franz-go tries again by itself.
func (c *Consumer) onSessionError(err error) {
	if c.ctx.Err() != nil {
		return
	}
	err = fmt.Errorf("lease: group %q: %w", c.cfg.Key.Group, err)
	refused := Refused(err)
	if !refused {
		c.log.Warn("lost the group session; joining again", "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastErr = err
	if refused {
		c.reportLocked(err)
	}
}

// surrender ends the ownership of partitions, after one last commit if that is still allowed.
// What stays uncommitted goes to the journal.
func (c *Consumer) surrender(ctx context.Context, ids []int32, mayCommit bool) {
	going := c.startLeaving(ids)
	if len(going) == 0 {
		return
	}
	// This does not wait long: the commit in flight was cancelled, and no other may start.
	_ = c.commitSlot.take(context.Background())
	defer c.commitSlot.give()

	c.mu.Lock()
	mayCommit = mayCommit && slices.ContainsFunc(going, func(p *partition) bool { return p.pending })
	c.mu.Unlock()
	var cause error
	if mayCommit {
		cause = c.sendMarks(ctx)
	}

	c.mu.Lock()
	var left []Uncommitted
	for _, p := range going {
		if p.pending {
			p.failedAt = p.marked.Offset
			left = append(left, Uncommitted{c.cfg.Key, p.id, p.marked.Offset})
		}
	}
	c.mu.Unlock()
	c.mirrorJournal()
	if len(left) > 0 {
		c.log.Warn("gave up partitions with uncommitted marks; another member would repeat those records",
			"marks", describeMarks(left), "error", cause)
	}
	c.finishLeaving(going, left)
}

// startLeaving ends the partitions' claims, so that their marks are final, and holds back all commits.
func (c *Consumer) startLeaving(ids []int32) (going []*partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.awaited, id)
		if p := c.partitionLocked(id); p != nil && p.stage != leaving {
			c.takeClaimLocked(p)
			p.stage, p.queue = leaving, nil
			going = append(going, p)
		}
	}
	if len(going) > 0 {
		c.commits.holdBack()
		c.shuffled.pulse()
	}
	return going
}

func (c *Consumer) finishLeaving(going []*partition, left []Uncommitted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range going {
		if p.pending && p.markedBy != nil {
			p.markedBy.marksDropped = true
		}
		c.parts[p.id] = nil
	}
	if c.closed {
		c.abandoned = append(c.abandoned, left...)
	}
	c.commits.letGo()
}
