package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/timers"
)

// A fetch with no records never reaches us. So while Poll waits, the topicWatch has to notice that
// a partition's end has moved, that the topic has grown, or that it is gone.
type topicWatch struct {
	c         *Consumer
	log       fetcher.Log
	clusterID string
	openedID  [16]byte

	// The consumer's mutex guards the rest.
	id           [16]byte // openedID, or the one that an upgrade has given the topic since
	partitions   int
	looking      bool
	lookAt       time.Time
	missingSince time.Time // the brokers have said ever since that the topic does not exist
	trouble      error     // of the last look
}

func (w *topicWatch) opened(topic fetcher.Topic, now time.Time) {
	w.clusterID, w.openedID, w.id, w.partitions = topic.ClusterID, topic.ID, topic.ID, len(topic.Leaders)
	w.lookAt = now.Add(lookEvery / 8) // Soon, since a consumer has not caught up until it knows its ends.
}

func (w *topicWatch) currentID() [16]byte {
	w.c.mu.Lock()
	defer w.c.unlock()
	return w.id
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

// lookIfDueLocked returns when to call it again.
func (w *topicWatch) lookIfDueLocked(now time.Time) time.Time {
	if !w.looking && !now.Before(w.lookAt) {
		w.looking = true
		w.c.goLocked(w.look)
	}
	if w.looking {
		return now.Add(lookEvery)
	}
	return w.lookAt
}

func (w *topicWatch) look() {
	c := w.c
	topic, err := w.check(c.ctx)
	if err == nil {
		c.mu.Lock()
		led, leaderless := topic.Led(c.parts.ids())
		c.unlock()
		_, err = w.ends(c.ctx, led)
		err = errors.Join(leaderless, err)
	}
	c.mu.Lock()
	defer c.unlock()
	if err != nil && c.ctx.Err() == nil {
		if c.lastErr = err; w.trouble == nil && w.c.broken == nil {
			c.logs = append(c.logs, func() { c.log.Warn("waiting for the cluster", "error", err) })
		}
	}
	w.looking, w.lookAt, w.trouble = false, time.Now().Add(lookEvery), err
}

// heardLocked follows up what a poll of the fetcher has said about the topic.
func (w *topicWatch) heardLocked(out fetcher.Outcome) {
	c := w.c
	if out.Recreated {
		w.breakLocked()
	}
	if out.MayBeGone {
		w.lookAt = time.Now()
	}
	if len(out.Silent) == 0 {
		return
	}
	c.goLocked(func() {
		topic, err := w.check(c.ctx)
		var found []partition.Answer
		if err == nil {
			found, err = c.fetcher.Probe(c.ctx, topic, out.Silent)
		}
		if err != nil {
			c.log.Debug("cannot probe the partitions that are silent", "error", err) // The fetches fail too, and say so.
		}
		c.mu.Lock()
		defer c.unlock()
		for _, a := range found {
			c.answerLocked(a)
			c.wakeLocked()
		}
	})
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
func (w *topicWatch) check(ctx context.Context) (fetcher.Topic, error) {
	c := w.c
	topic, err := w.log.Describe(ctx)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	if err != nil && !missing {
		return topic, err
	}
	c.mu.Lock()
	if w.missingSince = timers.Earlier(w.missingSince, time.Now()); !missing {
		w.missingSince = time.Time{}
	}
	// One broker may not have heard of a new topic yet.
	if missing && time.Since(w.missingSince) >= goneAfter || !fetcher.SameTopic(topic.ID, w.id) {
		w.breakLocked()
	} else if w.id == [16]byte{} {
		w.id = topic.ID
	}
	if w.c.broken != nil {
		err = w.c.broken
	}
	w.partitions = max(w.partitions, len(topic.Leaders))
	c.unlock()
	if err == nil {
		c.member.Saw(len(topic.Leaders))
	}
	return topic, err
}

// breakLocked makes the consumer useless. Its pending marks end up in the journal,
// whose check of the topic ID decides whether they ever count again.
func (w *topicWatch) breakLocked() {
	if w.c.broken == nil {
		w.c.broken = fmt.Errorf("%w: %q is no longer the topic with ID %s", ErrTopicRecreated, w.log.Topic, kafka.TopicIDString(w.id))
		w.c.lastErr = w.c.broken
	}
	w.c.wakeLocked()
}

// lacksLocked names a partition that has an offset, and that the topic does not have.
func (w *topicWatch) lacksLocked(offsets Offsets) error {
	for _, o := range offsets {
		if int(o.id) >= w.partitions {
			return fmt.Errorf("topic %q has no partition %d", w.log.Topic, o.id)
		}
	}
	return nil
}
