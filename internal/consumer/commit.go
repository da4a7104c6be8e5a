package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/env"
)

const (
	// On the pool's clock.
	commitDelay      = time.Second // from a mark to its commit in the background
	maxCommitBackoff = 15 * time.Second

	// In real time. A revoke's commit holds up the whole group, so an attempt is short.
	attemptTimeout = 4 * time.Second
	commitTimeout  = 9 * time.Second // room for the attempt before ours, and ours
)

type commitState struct {
	due      time.Time // what the timer is set for, or zero
	failures int       // in a row, in the background

	// franz-go would send a commit that began before a rebalance after it, for partitions that
	// have moved on. So a surrender cancels the attempt in flight, and holds back the next.
	cancel     context.CancelCauseFunc
	surrenders int
	free       signal // no surrender is left
}

var errRebalancing = errors.New("the group is rebalancing")

func (s *commitState) holdBack() {
	s.surrenders++
	if s.cancel != nil {
		s.cancel(errRebalancing)
	}
}

func (s *commitState) letGo() {
	if s.surrenders--; s.surrenders == 0 {
		s.free.pulse()
	}
}

// Uncommitted is a mark that the broker is not known to have.
type Uncommitted struct {
	Key       Key
	Partition int32
	Mark      int64
}

func describeMarks(marks []Uncommitted) string {
	words := make([]string, len(marks))
	for i, m := range marks {
		words[i] = fmt.Sprintf("partition %d at %d", m.Partition, m.Mark)
	}
	return strings.Join(words, ", ")
}

// PendingError matches ErrCommitPending and names the marks, which belong to one key.
func PendingError(marks []Uncommitted) error {
	key := marks[0].Key
	return fmt.Errorf("%w for topic %q, group %q: %s", ErrCommitPending, key.Topic, key.Group, describeMarks(marks))
}

// Commit sends the marks now.
func (l *Lease) Commit(ctx context.Context) error {
	c := l.c
	if err := l.enter(); err != nil {
		return err
	}
	defer l.leave()
	err := c.commit(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errors.Join(l.life.cause, err)
	}
	if l.marksDropped {
		l.marksDropped = false
		return errors.Join(fmt.Errorf("%w: a partition went before its marks were committed", ErrClaimEnded), err)
	}
	return err
}

// CommitSoon has the marks sent in the background without the usual delay, unless commits are failing.
func (l *Lease) CommitSoon() {
	c := l.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.parts, func(p *partition) bool { return p != nil && p.journaled() }) {
		c.scheduleLocked(c.env.Clock.Now())
	}
}

// pendLocked notes that p's mark needs a commit. by is the lease that moved it, if one did.
func (c *Consumer) pendLocked(p *partition, by *Lease) {
	p.pending = true
	if by != nil {
		p.markedBy = by
	}
	if p.pendingSince.IsZero() {
		p.pendingSince = c.env.Clock.Now()
	}
	if c.commits.due.IsZero() {
		c.scheduleLocked(c.env.Clock.Now().Add(commitDelay))
	}
}

func (c *Consumer) scheduleLocked(at time.Time) {
	if !c.closed {
		c.commits.due = at
		c.commitTimer.Set(at)
	}
}

func (c *Consumer) commitInBackground() {
	began := c.env.Clock.Now()
	c.mu.Lock()
	c.commits.due = time.Time{} // A mark from here on sets the timer again.
	c.mu.Unlock()

	err := c.commit(c.ctx)
	if err == nil || c.ctx.Err() != nil || errors.Is(err, ErrTopicRecreated) {
		return
	}
	c.mu.Lock()
	c.commits.failures++
	c.scheduleLocked(began.Add(backoff.Delay(commitDelay, maxCommitBackoff, c.commits.failures)))
	c.mu.Unlock()
	c.log.Warn("commit failed; will try again", "error", err)
}

func (c *Consumer) pendingLocked() (marks []Uncommitted) {
	for p := range c.owned() {
		if p.pending {
			marks = append(marks, Uncommitted{c.cfg.Key, p.id, p.marked.Offset})
		}
	}
	return marks
}

// commit sends whatever is pending. If that fails, the marks are in the journal before it returns.
func (c *Consumer) commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	cause := c.attempt(ctx)
	for errors.Is(cause, errRebalancing) && ctx.Err() == nil {
		cause = c.attempt(ctx)
	}
	var left []Uncommitted
	if cause != nil {
		c.mu.Lock()
		left = c.pendingLocked()
		for _, m := range left {
			c.parts[m.Partition].failedAt = m.Mark
		}
		c.mu.Unlock()
	}
	if len(left) == 0 {
		c.mirrorJournal()
		return nil
	}

	err := fmt.Errorf("%w: %w", PendingError(left), cause)
	if journalErr := c.writeJournal(); journalErr != nil {
		err = fmt.Errorf("%w; and a crash would lose these marks: %w", err, journalErr)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastErr = err
	return err
}

// attempt waits for its turn and sends the marks. It gives errRebalancing if a surrender came between.
func (c *Consumer) attempt(ctx context.Context) error {
	if err := c.commitSlot.take(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	if c.commits.surrenders > 0 {
		free := c.commits.free.context()
		c.mu.Unlock()
		c.commitSlot.give()
		_ = await(ctx, free) // Either way, this is what held the commit up.
		return errRebalancing
	}
	ctx, cancel := context.WithCancelCause(ctx)
	c.commits.cancel = cancel
	c.mu.Unlock()
	defer c.commitSlot.give()
	defer cancel(nil)

	err := c.sendMarks(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errRebalancing) {
		return errRebalancing
	}
	return err
}

// sendMarks commits a fresh snapshot of the pending marks. The caller holds commitSlot.
func (c *Consumer) sendMarks(ctx context.Context) error {
	marks := map[int32]kgo.EpochOffset{}
	c.mu.Lock()
	for p := range c.owned() {
		if p.pending {
			marks[p.id] = kgo.EpochOffset{Offset: p.marked.Offset, Epoch: p.marked.Epoch}
		}
	}
	broken := c.broken
	c.mu.Unlock()
	switch {
	case len(marks) == 0:
		return nil
	case broken != nil:
		return broken
	case ctx.Err() != nil:
		return ctx.Err()
	}

	began := c.env.Clock.Now()
	accepted, err := c.commitOffsets(ctx, marks)
	if err == nil {
		c.env.Add(env.CommitDone, 1)
	} else if !errors.Is(context.Cause(ctx), errRebalancing) {
		c.env.Add(env.CommitFailed, 1)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for id, offset := range accepted {
		// No period ends while commitSlot is held, so this is the partition that the mark came from.
		c.confirmLocked(c.parts[id], offset, began)
	}
	if err == nil {
		c.commits.failures = 0
		if len(c.pendingLocked()) == 0 {
			c.commits.due = time.Time{}
			c.commitTimer.Stop()
		}
	}
	return err
}

func (c *Consumer) confirmLocked(p *partition, offset int64, began time.Time) {
	p.confirm(offset)
	if offset >= p.failedAt || !p.pending {
		p.failedAt = noOffset
	}
	if p.pending {
		p.pendingSince = began
		return
	}
	p.pendingSince, p.markedBy = time.Time{}, nil
	if p.stage == needsAnchor {
		p.stage = reading
		c.wakeLocked()
	}
}

// commitOffsets returns the marks that the broker accepted, and an error unless that is all of them.
func (c *Consumer) commitOffsets(ctx context.Context, marks map[int32]kgo.EpochOffset) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	a := answers[int64]{offsets: map[int32]int64{}}
	c.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{c.cfg.Key.Topic: marks},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
			if a.err = err; err != nil {
				return
			}
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					if mark, ok := marks[p.Partition]; ok {
						a.add(p.Partition, mark.Offset, p.ErrorCode)
					}
				}
			}
		})
	if errors.Is(a.err, kerr.UnknownTopicID) || errors.Is(a.err, kerr.UnknownTopicOrPartition) {
		if _, err := c.checkTopic(ctx); errors.Is(err, ErrTopicRecreated) {
			return nil, err
		}
	}
	return a.result("committing", len(marks))
}
