package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// A fetchPlan is what franz-go must be told before the next poll, and how long that may wait.
type fetchPlan struct {
	pause, resume []int32
	moveNow       bool // some cursor cannot wait for the fetch in flight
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
	// Moving one cursor drops what franz-go holds for all partitions, so that is always taken first.
	if plan.moveNow {
		wait = nil // which tells franz-go not to wait
	}
	fetches := c.client.PollFetches(wait)
	if c.absorb(fetches) || plan.moveNow {
		c.moveCursors()
	}
	return nil
}

func (l *Lease) planLocked(now time.Time) fetchPlan {
	c := l.c
	plan := fetchPlan{wakeAt: env.Earlier(c.watchLocked(now), l.startChoresLocked(now))}
	var astraySince, nudgeAt time.Time
	backlog := false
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
		case p.cursor.astray():
			astraySince = env.Earlier(astraySince, p.cursor.astraySince)
		default:
			backlog = backlog || p.fetched.Offset < p.watch.end
			if p.cursor.nudges > 0 {
				nudgeAt = env.Earlier(nudgeAt, p.cursor.nudgeAt)
			}
		}
	}

	moveAt := astraySince
	if backlog && !moveAt.IsZero() {
		moveAt = moveAt.Add(backlogPatience)
	}
	if !nudgeAt.IsZero() {
		moveAt = env.Earlier(moveAt, c.inFlight.suspectAt(nudgeAt, now))
	}
	plan.moveNow = !moveAt.IsZero() && !now.Before(moveAt)
	plan.wakeAt = env.Earlier(plan.wakeAt, moveAt)
	return plan
}

// absorb files what a poll returned. franz-go holds rebalances back from that poll until
// AllowRebalance, so these records belong to the periods of ownership that are running now.
// It reports whether a fetch has just ended while some cursor is astray, which is the cheapest time to move it.
func (c *Consumer) absorb(fetches kgo.Fetches) (move bool) {
	defer c.client.AllowRebalance()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupt = nil
	for _, f := range fetches {
		for _, t := range f.Topics {
			if t.TopicID != c.topic.id && t.TopicID != [16]byte{} && c.topic.id != [16]byte{} {
				c.breakLocked()
				return false
			}
			for i := range t.Partitions {
				move = move || len(t.Partitions[i].Records) > 0
				c.absorbLocked(t.Topic, &t.Partitions[i])
			}
		}
	}
	return move && slices.ContainsFunc(c.parts, func(p *partition) bool { return p != nil && p.cursor.astray() && c.fetchableLocked(p) })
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
	if p == nil || p.stage == leaving || p.cursor.astray() {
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
			p.cursor.stray() // Meet the error again when it is this partition's turn.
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
