package member

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// A topic is one consumer's part in a member of a group, which chooses its partitions.
type topic struct {
	topicOffsets
	g          *group
	listener   Listener
	partitions atomic.Int64

	// The group's mutex guards the rest.
	stage      stage
	awaiting   bool // it has been assigned partitions whose commits are being fetched
	forbidden  bool
	keepsPlace bool // it has left, but stays in the subscription, since the whole member is about to stop
}

type stage int

const (
	opening     stage = iota
	subscribing       // no assignment is known to have taken it into account
	joined
)

func (g *group) add(cfg Config) *topic {
	t := &topic{topicOffsets: topicOffsets{topicName{topic: cfg.Topic}, &g.offsets}, g: g, listener: cfg.Listener}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.topics[cfg.Topic] = t
	g.opening++
	signal(g.changed) // Changes that are being gathered now wait for this topic too.
	return t
}

// change runs locked under the group's mutex, and then has the subscription updated.
func (t *topic) change(locked func()) {
	g := t.g
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.stage == opening {
		t.stage, g.opening = subscribing, g.opening-1
	}
	locked()
	signal(g.changed)
}

func (t *topic) ID() string { return t.g.id() }

func (t *topic) Writer() output.Writer { return t.g.writer }

func (t *topic) Join(topicID [16]byte, partitions int) error {
	t.partitions.Store(int64(partitions))
	t.change(func() { t.topicID = topicID })
	return nil
}

// Saw has the group take up new partitions now.
func (t *topic) Saw(partitions int) {
	if had := t.partitions.Load(); had < int64(partitions) && t.partitions.CompareAndSwap(had, int64(partitions)) {
		t.g.client.ForceMetadataRefresh()
	}
}

// Forbidden keeps the topic out of the subscription, since KIP-848 would refuse the whole member for it.
func (t *topic) Forbidden(on bool) {
	t.g.mu.Lock()
	defer t.g.mu.Unlock()
	if t.forbidden != on {
		t.forbidden = on
		signal(t.g.changed)
	}
}

// Share is settled if the group is stable, knows of the subscription, and has an owner for every partition.
func (t *topic) Share(ctx context.Context, partitions int) (ours []int32, settled bool, err error) {
	view, err := t.describePatiently(ctx)
	if err != nil {
		return nil, false, err
	}
	self, _ := view.Member(t.ID())
	return self.Share(t.topic, t.topicID), self.Subscribes(t.topic) && view.Stable && t.owned(view) >= partitions, nil
}

// describePatiently retries while another key's topic is being refused. Kafka will not describe a KIP-848 group while a
// member has a topic that we may not describe, and the members take a moment to give such a topic up.
func (t *topic) describePatiently(ctx context.Context) (kafka.Group, error) {
	const patience, pause = 3 * time.Second, 100 * time.Millisecond
	for giveUp := time.Now().Add(patience); ; {
		view, err := t.Describe(ctx)
		if !errors.Is(err, kerr.TopicAuthorizationFailed) || time.Now().After(giveUp) {
			return view, err
		}
		t.g.set.cfg.LookUp()
		if backoff.Sleep(ctx, pause) != nil {
			return view, ctx.Err()
		}
	}
}

// owned counts the topic's partitions that have an owner.
func (t *topic) owned(view kafka.Group) (n int) {
	for _, m := range view.Members {
		n += len(m.Share(t.topic, t.topicID))
	}
	return n
}

func (t *topic) Leave(ctx context.Context, vacate bool) error {
	g := t.g
	t.change(func() {
		delete(g.topics, t.topic)
		t.keepsPlace = !vacate
	})
	if g.set.release(g, vacate) {
		defer g.close()
		return g.leave(ctx, !g.stopping)
	}
	if !vacate {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, LeaveTimeout)
	defer cancel()
	return g.awaitGone(ctx, t)
}
