package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/env"
)

// A fetch with no records never reaches us, so while Poll waits, something else has to notice that
// a partition's end has moved, that its tail has nothing to deliver, or that the topic is gone.
const (
	refreshEvery = 2 * time.Second
	goneAfter    = 3 * time.Second
	silenceAfter = 250 * time.Millisecond
)

// watch is what is known of the end of a partition.
type watch struct {
	end      int64 // noOffset until it is known
	caughtUp bool  // the position has reached the end once in this period of ownership

	silentAt int64 // the position at the last look, if that was short of the end
	probedAt int64 // a position from which a probe saw records, so that a fetch will too
}

func newWatch() watch { return watch{end: noOffset, silentAt: noOffset, probedAt: noOffset} }

func (w *watch) see(position int64) {
	w.caughtUp = w.caughtUp || w.end != noOffset && position >= w.end
}

type watchState struct {
	busy              bool
	refreshAt, lookAt time.Time
	missingSince      time.Time // the brokers have said ever since that the topic does not exist
	partitions        int       // how many the topic had at the last look
}

// watchLocked starts a look at the cluster if one is due, and returns when to call it again.
func (c *Consumer) watchLocked(now time.Time) time.Time {
	w := &c.watching
	if w.busy {
		return now.Add(silenceAfter)
	}
	silent := map[int32]int64{}
	behind, look := false, !now.Before(w.lookAt)
	for p := range c.owned() {
		at := p.fetched.Offset
		short := p.stage == reading && !c.paused[p.id] && at < p.watch.end && at != p.watch.probedAt
		behind = behind || short
		if !look {
			continue
		}
		if short && at == p.watch.silentAt {
			silent[p.id] = at
		}
		if p.watch.silentAt = noOffset; short {
			p.watch.silentAt = at
		}
	}
	if look {
		w.lookAt = now.Add(silenceAfter)
	}
	if len(silent) > 0 || !now.Before(w.refreshAt) {
		w.busy = true
		c.background.Go(func() { c.look(silent) })
		return now.Add(silenceAfter)
	}
	if behind {
		return env.Earlier(w.refreshAt, w.lookAt)
	}
	return w.refreshAt
}

func (c *Consumer) look(silent map[int32]int64) {
	topic, err := c.checkTopic(c.ctx)
	if err == nil {
		err = errors.Join(c.RefreshEnds(c.ctx), c.probe(topic, silent))
	}
	if err != nil {
		c.log.Debug("cannot look at the ends of the partitions", "error", err) // The fetches fail too, and say so.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watching.busy, c.watching.refreshAt = false, time.Now().Add(refreshEvery)
}

// RefreshEnds learns where the owned partitions end.
func (c *Consumer) RefreshEnds(ctx context.Context) error {
	var ids []int32
	c.mu.Lock()
	for p := range c.owned() {
		ids = append(ids, p.id)
	}
	c.mu.Unlock()
	_, err := c.learnEnds(ctx, ids)
	return err
}

func (c *Consumer) learnEnds(ctx context.Context, ids []int32) (map[int32]int64, error) {
	ends, err := c.listOffsets(ctx, ids, latest)
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, end := range ends {
		if p := c.partitionLocked(id); p != nil {
			if end > p.watch.end && end > p.fetched.Offset || end < p.watch.end {
				c.wakeLocked()
			}
			p.watch.end = end
			p.watch.see(p.delivered.Offset)
		}
	}
	return ends, err
}

// checkTopic describes the topic, and breaks the consumer if it is no longer the one that it opened.
func (c *Consumer) checkTopic(ctx context.Context) (topicInfo, error) {
	topic, err := c.describeTopic(ctx)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	if err != nil && !missing {
		return topic, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &c.watching
	if missing {
		// One broker may not have heard of a new topic yet.
		if w.missingSince = env.Earlier(w.missingSince, time.Now()); time.Since(w.missingSince) < goneAfter && c.broken == nil {
			return topic, err
		}
	} else {
		w.missingSince = time.Time{}
	}
	if missing || topic.id != c.topic.id {
		c.breakLocked()
	}
	if len(topic.leaders) > max(c.watching.partitions, len(c.topic.leaders)) {
		c.watching.partitions = len(topic.leaders)
		c.client.ForceMetadataRefresh() // So that the group takes up the new partitions now.
	}
	return topic, c.broken
}

// breakLocked makes the consumer useless. Its pending marks end up in the journal,
// whose check of the topic ID decides whether they ever count again.
func (c *Consumer) breakLocked() {
	if c.broken == nil {
		c.broken = fmt.Errorf("%w: %q is no longer the topic with ID %s", ErrTopicRecreated, c.cfg.Key.Topic, c.topic.idString())
		c.lastErr = c.broken
	}
	c.wakeLocked()
}

// probe fetches from the silent partitions and moves them past offsets that hold nothing to deliver.
// It has a client of its own, since on the member's it would queue behind the long poll.
func (c *Consumer) probe(topic topicInfo, silent map[int32]int64) error {
	if len(silent) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	client, err := c.newProbeClient(ctx)
	if err != nil {
		cancel()
		return err
	}
	defer client.Close()
	defer cancel()
	byLeader := map[int32]map[int32]int64{}
	for id, offset := range silent {
		leader := topic.leaders[id]
		if byLeader[leader] == nil {
			byLeader[leader] = map[int32]int64{}
		}
		byLeader[leader][id] = offset
	}
	for leader, from := range byLeader {
		found, fetchErr := FetchOnce(ctx, client, leader, c.cfg.Key.Topic, topic.id, from)
		err = errors.Join(err, fetchErr)
		for id, fetched := range found {
			c.applyProbe(fetched, from[id])
		}
	}
	return err
}

// applyProbe moves a partition only past batches that the broker showed. An empty answer proves nothing.
func (c *Consumer) applyProbe(fetched Fetched, from int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitionLocked(fetched.Partition)
	switch {
	case p == nil || p.stage != reading || p.fetched.Offset != from || fetched.Err != nil:
	case len(fetched.Records) > 0:
		p.watch.probedAt = from
		// It only waits its turn in a backlog. So do most others, and each probe reads their records twice.
		c.watching.lookAt = time.Now().Add(refreshEvery)
	case fetched.Next > from:
		p.fetched = Position{fetched.Next, noEpoch}
		p.watch.silentAt = fetched.Next // The tail may be longer than one probe.
		c.wakeLocked()
	}
}
