package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// Start says where a partition with no commit begins. The zero value is the start of the log.
type Start struct {
	set, latest, relative bool
	millis                int64
}

// StartLatest begins at the end of the log.
func StartLatest() Start { return Start{set: true, latest: true} }

// StartAt begins at the first record from t on.
func StartAt(t time.Time) Start { return Start{set: true, millis: max(0, t.UnixMilli())} }

// StartAgo is StartAt for a time that is counted back from now, and so is a later one at each restart.
func StartAgo(d time.Duration) Start {
	start := StartAt(time.Now().Add(-d))
	start.relative = true
	return start
}

// IsLatest reports whether s is from StartLatest.
func (s Start) IsLatest() bool { return s.latest }

// IsTime reports whether s is from StartAt or StartAgo.
func (s Start) IsTime() bool { return s.set && !s.latest }

// IsRelative reports whether s is from StartAgo.
func (s Start) IsRelative() bool { return s.relative }

// Start returns the consumer's.
func (l *Lease) Start() Start { return l.c.cfg.Start }

// SkipsGaps reports whether the consumer goes on when retention has overtaken it.
func (l *Lease) SkipsGaps() bool { return l.c.cfg.SkipGaps }

// OffsetsAt asks where a Start that is a time puts each partition.
func (l *Lease) OffsetsAt(ctx context.Context, ids []int32, start Start) (map[int32]int64, error) {
	if !start.IsTime() {
		return nil, errors.New("lease: OffsetsAt needs a Start from At or Ago")
	}
	return offsetsAt(ctx, l.c.topic.log, ids, start.millis)
}

// starts has a Start's offset for each partition that the topic had at the opening.
type starts struct {
	known  map[int32]int64 // or partition.Unresolved
	millis int64           // the time to look for in a partition that could not be asked then
}

func (s *starts) of(id int32) int64 {
	if offset, ok := s.known[id]; ok {
		return offset
	}
	if s.known != nil { // It was added since. Its start is committed, or a restart would apply the Start to it.
		return 0
	}
	return partition.LogStart
}

// resolveStarts leaves a partition whose leader is away for later, so that it does not stop the rest.
func (q *questions) resolveStarts(ctx context.Context, topic kafka.Topic) error {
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

// offsetsAt does not wait for a partition that has no leader.
func offsetsAt(ctx context.Context, log *kafka.Log, ids []int32, millis int64) (map[int32]int64, error) {
	topic, err := log.Describe(ctx)
	if err != nil {
		return nil, err
	}
	led, leaderless := topic.Led(ids)
	found, err := log.OffsetsAt(ctx, led, millis)
	if err = errors.Join(leaderless, err); err != nil {
		err = fmt.Errorf("finding where to start: %w", err)
	}
	return found, err
}
