package consumer

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/env"
)

// Moving any cursor makes franz-go drop every fetch in flight and start afresh. That is what it
// costs, and it is also the only way to get a partition into a long poll that began without it.
const (
	nudgeAfter   = 50 * time.Millisecond  // a fetch that takes this long is taken for a long poll
	renudgeAfter = 350 * time.Millisecond // just over franz-go's backoff after an error

	// backlogPatience is how long a move waits for a fetch that should be bringing other partitions' records.
	backlogPatience = 500 * time.Millisecond
)

// cursor is what franz-go must be told before its fetches follow a partition's queue.
type cursor struct {
	// Since then it has been somewhere else, and what it fetches is thrown away.
	astraySince time.Time

	// The fetch in flight may have left the partition out. Unless its records come first,
	// that fetch is interrupted, from nudgeAt on and nudges times.
	nudgeAt time.Time
	nudges  int
}

func (c *cursor) astray() bool { return !c.astraySince.IsZero() }

func (c *cursor) stray() {
	if !c.astray() {
		c.astraySince = time.Now()
	}
}

// leaveError is for a cursor that stands where its fetch failed. franz-go then leaves the partition out of
// its fetches for a while, and twice as long after each further failure, which would outlast the nudges.
// So its move waits for no backlog.
func (c *cursor) leaveError() {
	now := time.Now()
	c.astraySince = now.Add(-backlogPatience)
	c.nudgeAt, c.nudges = now.Add(renudgeAfter), 2
}

// inFlight knows when the unanswered fetch to each broker was sent. franz-go's goroutines write it.
type inFlight struct {
	mu     sync.Mutex
	sentAt map[int32]time.Time
}

func (f *inFlight) note(broker int32, sentAt time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sentAt == nil {
		f.sentAt = map[int32]time.Time{}
	}
	f.sentAt[broker] = sentAt
}

// suspectAt returns when, from notBefore on, some fetch could first count as a long poll.
func (f *inFlight) suspectAt(notBefore, now time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldest := now
	for _, sentAt := range f.sentAt {
		oldest = env.Earlier(oldest, sentAt)
	}
	if at := oldest.Add(nudgeAfter); at.After(notBefore) {
		return at
	}
	return notBefore
}

func (c *Consumer) fetchableLocked(p *partition) bool { return p.stage == reading && !c.paused[p.id] }

// moveCursors sets those that are astray or due a nudge. The caller holds fetchSlot, so no poll is under way.
func (c *Consumer) moveCursors() {
	c.assigning.Lock()
	defer c.assigning.Unlock()
	moves := map[int32]kgo.EpochOffset{}
	now := time.Now()
	c.mu.Lock()
	for p := range c.owned() {
		nudge := p.cursor.nudges > 0 && !now.Before(p.cursor.nudgeAt)
		if !c.fetchableLocked(p) || !nudge && !p.cursor.astray() {
			continue
		}
		moves[p.id] = kgo.EpochOffset{Offset: p.fetched.Offset, Epoch: p.fetched.Epoch}
		p.cursor.astraySince = time.Time{}
		if nudge {
			p.cursor.nudgeAt, p.cursor.nudges = now.Add(renudgeAfter), p.cursor.nudges-1
		}
	}
	c.mu.Unlock()

	// franz-go ignores a move to where it last saw the partition, though the cursor may have gone on
	// or be left out of the fetch in flight. A step aside first makes the move count.
	aside := map[int32]kgo.EpochOffset{}
	seen := c.client.UncommittedOffsets()[c.cfg.Key.Topic] // It lacks those that are at their commit.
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
