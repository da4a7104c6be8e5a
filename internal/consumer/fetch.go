package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// How long a partition may go without records before the fetch in flight is taken to lack it.
const (
	nudgeAfter   = 50 * time.Millisecond
	renudgeAfter = 350 * time.Millisecond // just over franz-go's backoff after an error
)

// A fetchPlan is what franz-go must be told before the next poll, and how long that may wait.
type fetchPlan struct {
	pause, resume []int32
	reposition    bool
	wakeAt        time.Time
}

// fetch refills the queues, or returns when the state has changed. It is called only when they
// have nothing to deliver, so a consumer holds one fetch per broker here and one in franz-go.
func (l *Lease) fetch(ctx context.Context) error {
	c := l.c
	if err := c.fetchSlot.take(ctx); err != nil {
		return err
	}
	defer c.fetchSlot.give()

	c.mu.Lock()
	if _, next := l.nextLocked(); next != stepFetch || l.life.fired() || c.err != nil || c.broken != nil {
		c.mu.Unlock()
		return nil
	}
	if c.commits.surrenders > 0 { // franz-go's poll would wait for it too, but deaf to ctx.
		free := c.commits.free.context()
		c.mu.Unlock()
		return await(ctx, free)
	}
	plan := l.planLocked(time.Now())
	wait, cancel := context.WithDeadline(ctx, plan.wakeAt)
	defer cancel()
	c.interrupt = cancel
	c.mu.Unlock()

	if len(plan.pause) > 0 {
		c.client.PauseFetchPartitions(map[string][]int32{c.cfg.Key.Topic: plan.pause})
	}
	if len(plan.resume) > 0 {
		c.client.ResumeFetchPartitions(map[string][]int32{c.cfg.Key.Topic: plan.resume})
	}
	if plan.reposition {
		// Moving one cursor drops what franz-go holds for all partitions, so save that first.
		c.absorb(c.client.PollFetches(nil)) //nolint:staticcheck // A nil context means "do not wait".
		c.reposition()
		return nil
	}
	c.absorb(c.client.PollFetches(wait))
	return nil
}

func (l *Lease) planLocked(now time.Time) fetchPlan {
	c := l.c
	plan := fetchPlan{wakeAt: env.Earlier(c.watchLocked(now), l.startChoresLocked(now))}
	for p := range c.owned() {
		// What cannot be delivered is not fetched, or its queue would grow without bound.
		blocked := p.stage != reading || !l.openLocked(p)
		switch {
		case blocked && !c.paused[p.id]:
			c.paused[p.id] = true
			plan.pause = append(plan.pause, p.id)
		case !blocked && c.paused[p.id]:
			delete(c.paused, p.id)
			plan.resume = append(plan.resume, p.id)
			if p.cursor.nudges == 0 {
				p.cursor.nudgeAt, p.cursor.nudges = now.Add(nudgeAfter), 1
			}
		}
		switch {
		case l.awaitsResumerLocked(p):
			plan.wakeAt = env.Earlier(plan.wakeAt, p.retryAt)
		case blocked:
		case p.cursor.due(now):
			plan.reposition = true
		case p.cursor.nudges > 0:
			plan.wakeAt = env.Earlier(plan.wakeAt, p.cursor.nudgeAt)
		}
	}
	return plan
}

func (c cursor) due(now time.Time) bool { return c.astray || c.nudges > 0 && !now.Before(c.nudgeAt) }

// reposition moves the cursors that are due, which also starts every fetch afresh.
// The caller holds fetchSlot, so no poll is under way.
func (c *Consumer) reposition() {
	c.assigning.Lock()
	defer c.assigning.Unlock()
	moves := map[int32]kgo.EpochOffset{}
	now := time.Now()
	c.mu.Lock()
	for p := range c.owned() {
		if p.stage != reading || c.paused[p.id] || !p.cursor.due(now) {
			continue
		}
		moves[p.id] = kgo.EpochOffset{Offset: p.fetched.Offset, Epoch: p.fetched.Epoch}
		p.cursor.astray = false
		if p.cursor.nudges > 0 && !now.Before(p.cursor.nudgeAt) {
			p.cursor.nudgeAt, p.cursor.nudges = now.Add(renudgeAfter), p.cursor.nudges-1
		}
	}
	c.mu.Unlock()

	// franz-go ignores a move to where it last saw the partition, though the cursor may have gone on
	// or be left out of the fetch in flight. A step aside first makes the move count.
	aside := map[int32]kgo.EpochOffset{}
	seen := c.lastSeen()
	for id, to := range moves {
		if at, ok := seen[id]; !ok || at == to {
			aside[id] = kgo.EpochOffset{Offset: to.Offset, Epoch: noEpoch - 1}
		}
	}
	for _, offsets := range []map[int32]kgo.EpochOffset{aside, moves} {
		if len(offsets) > 0 {
			c.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{c.cfg.Key.Topic: offsets})
		}
	}
}

// lastSeen returns where franz-go last saw each partition, for those that have moved since their commit.
func (c *Consumer) lastSeen() map[int32]kgo.EpochOffset {
	return c.client.UncommittedOffsets()[c.cfg.Key.Topic]
}

// absorb files what a poll returned. franz-go holds rebalances back from that poll until
// AllowRebalance, so these records belong to the periods of ownership that are running now.
func (c *Consumer) absorb(fetches kgo.Fetches) {
	defer c.client.AllowRebalance()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupt = nil
	for _, f := range fetches {
		for _, t := range f.Topics {
			if t.TopicID != c.topic.id && t.TopicID != [16]byte{} && c.topic.id != [16]byte{} {
				c.breakLocked()
				return
			}
			for i := range t.Partitions {
				c.absorbLocked(t.Topic, &t.Partitions[i])
			}
		}
	}
}

func (c *Consumer) absorbLocked(topic string, f *kgo.FetchPartition) {
	if topic == "" || f.Partition < 0 {
		_, session := errors.AsType[*kgo.ErrGroupSession](f.Err) // onSessionError has dealt with it.
		woken := errors.Is(f.Err, context.Canceled) || errors.Is(f.Err, context.DeadlineExceeded) || errors.Is(f.Err, kgo.ErrClientClosed)
		if f.Err != nil && !session && !woken && !c.mayBeGoneLocked(f.Err) {
			c.reportLocked(fmt.Errorf("lease: fetching topic %q: %w", c.cfg.Key.Topic, f.Err))
		}
		return
	}
	p := c.partitionLocked(f.Partition)
	if p == nil || p.stage == leaving || p.cursor.astray {
		return
	}
	if len(f.Records) > 0 {
		p.enqueue(f.Records)
		end := f.HighWatermark
		if c.readCommitted {
			end = f.LastStableOffset
		}
		p.watch.end = max(p.watch.end, end)
	}
	if f.Err != nil {
		c.env.Add(env.FetchFailed, 1)
		c.fetchFailedLocked(p, f.Err)
	}
}

func (c *Consumer) fetchFailedLocked(p *partition, err error) {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		c.truncateLocked(p, Position{loss.ConsumedTo, loss.ConsumedToEpoch}, loss.ResetTo)
		return
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		switch p.stage {
		case reading:
			p.stage = needsBounds
		case needsCheck, needsAnchor:
			p.cursor.astray = true // Meet the error again when it is this partition's turn.
		default:
		}
		return
	}
	if c.mayBeGoneLocked(err) {
		return
	}
	err = fmt.Errorf("lease: fetching partition %d of topic %q: %w", p.id, c.cfg.Key.Topic, err)
	c.lastErr = err
	if _, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err); stuck && p.stage == reading {
		p.stage, p.stall = stalled, err
		return
	}
	p.err = err
}

// mayBeGoneLocked reports whether err passes by itself unless the topic is gone, and then has that looked into.
func (c *Consumer) mayBeGoneLocked(err error) bool {
	if !kerr.IsRetriable(err) || errors.Is(err, kerr.CorruptMessage) {
		return false
	}
	c.watching.refreshAt = time.Now()
	return true
}

// truncateLocked goes back to where the log still agrees with what was read: it had reached reached, and was cut at cut.
func (c *Consumer) truncateLocked(p *partition, reached Position, cut int64) {
	c.takeClaimLocked(p)
	at := p.marked
	if at.Offset > cut {
		// The commit follows, or the next reader would pass over the records that took these offsets.
		at = Position{cut, noEpoch}
		c.overrideLocked(p, at, nil)
	}
	p.refetch(at)
	p.watch = newWatch()
	err := fmt.Errorf("lease: the log of partition %d of topic %q was truncated from offset %d to %d: %w", p.id, c.cfg.Key.Topic, reached.Offset, cut,
		&kgo.ErrDataLoss{Topic: c.cfg.Key.Topic, Partition: p.id, ConsumedTo: reached.Offset, ConsumedToEpoch: reached.Epoch, ResetTo: cut, ResetToEpoch: noEpoch})
	p.err, c.lastErr = err, err
	c.shuffled.pulse()
	// Logged as well, since the partition may go before Poll has reported it.
	c.background.Go(func() { c.log.Error("records were lost", "error", err) })
}
