package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// landLateCommits runs rounds of late commits for the duration, and a few more if none of them moved an offset back.
func (t *trial) landLateCommits(ctx context.Context) error {
	random, end := t.random(15), time.Now().Add(t.duration)
	for judged, spare := false, 5; spare > 0; {
		if !pause(ctx, min(scale(min(time.Minute, t.duration/2), 0.5+random.Float64()), time.Until(end))) {
			break
		}
		if time.Now().After(end) {
			if spare--; judged {
				break
			}
		}
		judged = t.lateRound(ctx, random) || judged
	}
	return ctx.Err()
}

type lateCommit struct {
	*proxy.Held
	sender *child
}

// lateRound holds back a commit of each worker to each group while later ones are accepted. Then the producers
// stop, so that no new mark can hide the harm, and the held commits go to the broker. The other faults wait meanwhile,
// since the promise is for a consumer that keeps its partition and can reach the coordinator.
func (t *trial) lateRound(ctx context.Context, random *rand.Rand) (judged bool) {
	t.calm.Lock()
	defer t.calm.Unlock()
	t.awaitSettled(ctx)
	held := t.holdCommits(ctx)
	pause(ctx, 1500*time.Millisecond)

	t.source.silence.Lock()
	defer t.source.silence.Unlock()
	_, _ = t.awaitEnds(ctx, 10*time.Second)            // If the workers are slow, a new mark may be what restores the offset.
	pause(ctx, scale(6*time.Second, random.Float64())) // The delay is random, so that a client which checks its commit only once after the retry is caught.

	var landing sync.WaitGroup
	var some atomic.Bool
	for _, late := range held {
		landing.Go(func() {
			if t.land(ctx, late) {
				some.Store(true)
			}
		})
	}
	landing.Wait()
	return some.Load()
}

// awaitSettled lets the rebalances of the last faults pass, as a commit of an earlier generation is refused.
func (t *trial) awaitSettled(ctx context.Context) {
	for _, c := range t.children {
		pause(ctx, time.Until(c.woke.Add(settledAfter)))
	}
}

func (t *trial) holdCommits(ctx context.Context) (held []lateCommit) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // A worker may have no partition.
	defer cancel()
	var mu sync.Mutex
	var holding sync.WaitGroup
	for _, c := range t.children[:t.workers] {
		for _, group := range t.groups() {
			holding.Go(func() {
				if h := c.proxy.Hold(ctx, group); h != nil {
					mu.Lock()
					held = append(held, lateCommit{h, c})
					mu.Unlock()
				}
			})
		}
	}
	holding.Wait()
	return held
}

// land sends a held commit to the broker. It reports whether that moved an offset back while the sender still had the partition.
func (t *trial) land(ctx context.Context, late lateCommit) bool {
	before, err := t.committed(ctx, late.Group, worker.Topic)
	if accepted := late.Land(); !accepted || err != nil {
		return false
	}
	due, lowered := time.Now().Add(check.MendWithin), false
	for partition, offset := range late.Offsets {
		lowered = lowered || offset < before[partition]
	}
	var now map[int32]int64
	var asked time.Time
	err = persist(ctx, 2*check.MendWithin, func(ctx context.Context) (err error) {
		asked = time.Now()
		now, err = t.committed(ctx, late.Group, worker.Topic)
		for partition := range late.Offsets {
			if now[partition] < before[partition] && asked.Before(due) {
				return errors.New("not yet")
			}
		}
		return err
	})
	if err != nil || !pause(ctx, time.Second) || !late.sender.proxy.Heard(late.Group, late.Member, asked) {
		return false
	}
	for partition := range late.Offsets {
		t.log.Add(history.Event{Kind: history.MendDue, Group: late.Group, Partition: partition, Next: now[partition]})
	}
	return lowered
}
