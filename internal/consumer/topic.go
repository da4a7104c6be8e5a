package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/timers"
)

// A topicWatch hears that the topic's leaders have moved, that it has grown, or that it is gone.
type topicWatch struct {
	c         *Consumer
	log       *kafka.Log
	clusterID string
	openedID  [16]byte
	stop      func()

	// The consumer's mutex guards the rest.
	id           [16]byte // openedID, or the one that an upgrade has given the topic since
	partitions   int
	epochs       map[int32]int32 // the highest that each partition's leaders have had
	listing      bool            // the ends of partitions that are not being fetched are being asked for
	missingSince time.Time       // the brokers have said ever since that the topic does not exist
	trouble      error           // of the last news
}

func (w *topicWatch) opened(topic kafka.Topic) {
	w.clusterID, w.openedID, w.id, w.partitions, w.epochs = topic.ClusterID, topic.ID, topic.ID, len(topic.Leaders), maps.Clone(topic.Epochs)
	w.c.reader.Route(topic)
}

// all returns the numbers of the partitions that the topic is known to have.
func (w *topicWatch) all() []int32 {
	w.c.mu.Lock()
	defer w.c.unlock()
	ids := make([]int32, w.partitions)
	for i := range ids {
		ids[i] = int32(i)
	}
	return ids
}

// hear is the cluster.Watcher.
func (w *topicWatch) hear(m kafka.Metadata, away error) (soon bool) {
	c, err := w.c, away
	var topic kafka.Topic
	if away == nil {
		topic, err = w.log.In(m)
		err = w.saw(topic, err)
	}
	c.mu.Lock()
	defer c.unlock()
	if err == nil {
		_, err = topic.Led(c.parts.ids())
		soon = err != nil
		w.listIdleEndsLocked(topic)
	}
	if err != nil && !c.closed {
		if c.lastErr = err; away == nil && w.trouble == nil && c.broken == nil {
			c.later = append(c.later, func() { c.log.Warn("waiting for the cluster", "error", err) })
		}
	}
	if kafka.Refused(err) && c.lease != nil {
		c.failLocked(c.lease, fmt.Errorf("lease: %w", err))
		c.wakeLocked()
	}
	w.trouble = err
	return soon
}

// listIdleEndsLocked keeps the ends up to date that no fetch brings, such as a paused partition's, while a Poll waits.
func (w *topicWatch) listIdleEndsLocked(topic kafka.Topic) {
	c := w.c
	if c.fetches.waiting == 0 || w.listing {
		return
	}
	if ids, _ := topic.Led(slices.DeleteFunc(c.parts.ids(), func(id int32) bool { return c.parts[id].told.Wanted })); len(ids) > 0 {
		w.listing = true
		c.goLocked(func() {
			_, _ = w.ends(c.ctx, ids) // They keep the ends that they had.
			c.mu.Lock()
			defer c.unlock()
			w.listing = false
		})
	}
}

// RefreshEnds learns where the owned partitions end.
func (c *Consumer) RefreshEnds(ctx context.Context) error {
	c.mu.Lock()
	ids := c.parts.ids()
	c.unlock()
	_, err := c.topic.ends(ctx, ids)
	return err
}

// ends asks where partitions end, and tells those that are owned.
func (w *topicWatch) ends(ctx context.Context, ids []int32) (map[int32]int64, error) {
	c := w.c
	var tickets []partition.Ticket
	c.mu.Lock()
	for _, id := range ids {
		if p := c.parts.get(id); p != nil {
			tickets = append(tickets, p.Period())
		}
	}
	c.unlock()
	ends, err := w.log.Ends(ctx, ids)
	c.mu.Lock()
	defer c.unlock()
	for _, t := range tickets {
		if end, ok := ends[t.Partition]; ok && c.parts[t.Partition] != nil {
			if was := c.parts[t.Partition].Offsets(); end < was.End || end > max(was.End, was.Fetched) {
				c.wakeLocked()
			}
			c.answerLocked(partition.EndListed{Ticket: t, End: end})
		}
	}
	return ends, err
}

// bounds asks about those of the partitions that have a leader, once it has seen that the topic is still
// the same. Nil ids are all that the consumer could come to own.
func (w *topicWatch) bounds(ctx context.Context, ids []int32) (map[int32]kafka.Bounds, error) {
	bounds, _, err := w.boundsAndMissing(ctx, ids)
	return bounds, err
}

func (w *topicWatch) boundsAndMissing(ctx context.Context, ids []int32) (_ map[int32]kafka.Bounds, missing []int32, _ error) {
	topic, err := w.check(ctx)
	if err != nil {
		return nil, ids, err
	}
	if ids == nil {
		ids = slices.DeleteFunc(topic.Partitions(), func(id int32) bool { return !w.c.cfg.Choice.Has(id) })
	}
	led, leaderless := topic.Led(ids)
	bounds, err := w.log.Bounds(ctx, led)
	for _, id := range ids {
		if _, ok := bounds[id]; !ok {
			missing = append(missing, id)
		}
	}
	return bounds, missing, errors.Join(leaderless, err)
}

// check describes the topic, and breaks the consumer if it is no longer the one that it opened.
func (w *topicWatch) check(ctx context.Context) (kafka.Topic, error) {
	topic, err := w.log.Describe(ctx)
	return topic, w.saw(topic, err)
}

func (w *topicWatch) saw(topic kafka.Topic, err error) error {
	c := w.c
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	if forbidden := errors.Is(err, kerr.TopicAuthorizationFailed); forbidden || err == nil {
		c.member.Forbidden(forbidden)
	}
	if err != nil && !missing {
		return err
	}
	c.mu.Lock()
	if w.missingSince = timers.Earlier(w.missingSince, time.Now()); !missing {
		w.missingSince = time.Time{}
	}
	// One broker may not have heard of a new topic yet.
	if missing && time.Since(w.missingSince) >= goneAfter || !kafka.SameTopic(topic.ID, w.id) {
		w.breakLocked()
	} else if w.id == [16]byte{} {
		w.id = topic.ID
	}
	if err = cmp.Or(c.broken, err); err == nil {
		w.partitions = max(w.partitions, len(topic.Leaders))
		w.followLeadersLocked(topic)
	}
	c.unlock()
	if err == nil {
		c.member.Saw(len(topic.Leaders))
	}
	return err
}

// followLeadersLocked tells a partition of an election before the fetcher, so that it asks about a truncation before it reads on.
func (w *topicWatch) followLeadersLocked(topic kafka.Topic) {
	c := w.c
	for id, epoch := range topic.Epochs {
		if was, known := w.epochs[id]; topic.Leaders[id] >= 0 && (epoch > was || !known) {
			w.epochs[id] = epoch
			if p := c.parts.get(id); p != nil {
				c.stepLocked(p, partition.LeaderChanged{})
				c.wakeLocked()
			}
		}
	}
	c.reader.Route(topic)
}

// breakLocked makes the consumer useless. Its pending marks end up in the journal,
// whose check of the topic ID decides whether they ever count again.
func (w *topicWatch) breakLocked() {
	if w.c.broken == nil {
		w.c.broken = fmt.Errorf("%w: %q is no longer the topic with ID %s", ErrTopicRecreated, w.c.cfg.Key.Topic, kafka.TopicIDString(w.id))
		w.c.lastErr = w.c.broken
	}
	for p := range w.c.parts.all() {
		w.c.fetches.tellLocked(p)
	}
	w.c.wakeLocked()
}

// lacksLocked names a partition that has an offset, and that the topic does not have.
func (w *topicWatch) lacksLocked(offsets Offsets) error {
	for _, o := range offsets {
		if int(o.id) >= w.partitions {
			return fmt.Errorf("topic %q has no partition %d", w.c.cfg.Key.Topic, o.id)
		}
	}
	return nil
}
