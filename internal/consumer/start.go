package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// Start says where a partition with no commit begins. The zero value is the start of the log.
type Start struct {
	set, latest bool
	millis      int64
}

// StartLatest begins at the end of the log.
func StartLatest() Start { return Start{set: true, latest: true} }

// StartAt begins at the first record from t on.
func StartAt(t time.Time) Start { return Start{set: true, millis: max(0, t.UnixMilli())} }

// starts has a Start's offset for each partition that the topic had at the opening.
type starts struct {
	known  map[int32]int64 // or partition.Unresolved
	millis int64           // the time to look for in a partition that could not be asked then
}

func (s *starts) of(id int32) int64 {
	if offset, ok := s.known[id]; ok {
		return offset
	}
	return partition.LogStart
}

// resolveStarts leaves a partition whose leader is away for later, so that it does not stop the rest.
func (q *questions) resolveStarts(ctx context.Context, topic fetcher.Topic) error {
	c, start := q.c, q.c.cfg.Start
	if !start.set {
		return nil
	}
	// Asked late, the end of the log would pass over what has come since the opening.
	if q.starts = (starts{map[int32]int64{}, start.millis}); start.latest {
		q.starts.millis = time.Now().UnixMilli()
	}
	ids := slices.DeleteFunc(topic.Partitions(), func(id int32) bool { return !c.cfg.Choice.Has(id) })
	led, _ := topic.Led(ids)
	var found map[int32]int64
	var err error
	if start.latest {
		found, err = c.topic.log.Ends(ctx, led)
	} else {
		found, err = c.topic.log.OffsetsAt(ctx, led, start.millis)
	}
	if kafka.Refused(err) || err != nil && len(found) == 0 {
		return err
	}
	for _, id := range ids {
		offset, ok := found[id]
		if !ok {
			offset = partition.Unresolved
		}
		q.starts.known[id] = offset
	}
	return nil
}

func (s *starts) resolveLate(ctx context.Context, log fetcher.Log, ids []int32) (map[int32]int64, error) {
	topic, err := log.Describe(ctx)
	if err != nil {
		return nil, err
	}
	led, leaderless := topic.Led(ids)
	found, err := log.OffsetsAt(ctx, led, s.millis)
	if err = errors.Join(leaderless, err); err != nil {
		err = fmt.Errorf("finding where to start: %w", err)
	}
	return found, err
}
