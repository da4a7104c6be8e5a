package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/segment"
)

// A Storer gives a Builder the same assignment for each topic, and adds up what comes of it.
type Storer struct {
	Builder *segment.Builder
	Plan    segment.Assignment // but for its topic
	End     *time.Time         // if set, each partition is stored up to where its records go on being from then on
	Limit   context.Context    // ends the assignments at once, without publishing what is open
	Cluster *Cluster
	Log     *slog.Logger
	Started func(topic string, task *segment.Task)

	mu     sync.Mutex
	totals map[string]Total
}

// A Total is what has been stored of one topic.
type Total struct {
	Rows, Segments    int64
	Errors, NewFields int64 // rows, as in an Info
	Stopped           bool  // before any limit was reached
}

// Totals has each topic that Store was called for.
func (s *Storer) Totals() map[string]Total {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.totals)
}

func (s *Storer) count(topic string, change func(*Total)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.totals == nil {
		s.totals = map[string]Total{}
	}
	total := s.totals[topic]
	change(&total)
	s.totals[topic] = total
}

// Store is for [Config.Store].
func (s *Storer) Store(stop context.Context, topic string, healthy func()) error {
	a := s.Plan
	a.Key.Topic, a.Stop = topic, stop.Done()
	a.OnSegment = func(info segment.Info) {
		s.count(topic, func(t *Total) {
			t.Rows, t.Segments = t.Rows+info.Rows, t.Segments+1
			t.Errors, t.NewFields = t.Errors+info.Errors, t.NewFields+info.NewFields
		})
		name := cmp.Or(info.Name, fmt.Sprintf("%s, partition %d, offsets %d to %d", topic, info.Partition, info.Start, info.End))
		s.Log.Debug("published", "segment", name, "rows", info.Rows)
		if healthy != nil {
			healthy()
		}
	}
	stopped := true
	defer s.count(topic, func(t *Total) { t.Stopped = stopped })
	if s.End == nil {
		ended, err := s.carryOut(a, healthy)
		stopped = ended == segment.EndedStop
		return err
	}

	// The partitions that have no leader come after the others.
	for tries := 1; ; tries++ {
		ends, err := s.Cluster.EndsAt(stop, topic, a.Partitions, *s.End)
		if stop.Err() != nil {
			return nil //nolint:nilerr // It was only cut short.
		}
		if err != nil && (tries > 1 || kafka.TooManyConnects(err)) && !kafka.Refused(err) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			ends, err = Ends{Unknown: a.Partitions, Why: err}, nil // A broker that is away after the start is waited for.
		}
		if err != nil {
			return fmt.Errorf("finding where to end: %w", err)
		}
		if len(ends.Unknown) > 0 {
			s.Log.Warn("waiting to learn where partitions end; the others go on", "topic", topic, "partitions", ends.Unknown, "error", ends.Why)
		}
		if len(ends.Until) > 0 {
			a.AllPartitions, a.StopAtEnd, a.Partitions, a.Until = false, false, slices.Collect(maps.Keys(ends.Until)), ends.Until
			ended, err := s.carryOut(a, healthy)
			if stopped = ended == segment.EndedStop; err != nil || stopped || len(ends.Unknown) == 0 {
				return err
			}
		}
		a.Partitions, stopped = ends.Unknown, true
		if (backoff.Sleep(stop, backoff.Policy{First: 250 * time.Millisecond, Limit: 10 * time.Second}.Delay(tries))) != nil {
			return nil //nolint:nilerr // Likewise.
		}
	}
}

// carryOut runs an assignment, and watches for health that no segment would show.
func (s *Storer) carryOut(a segment.Assignment, healthy func()) (segment.Reason, error) {
	task, began := s.Builder.Start(s.Limit, a), time.Now()
	s.Started(a.Key.Topic, task)
	running, done := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for healthy != nil && backoff.Sleep(running, time.Second) == nil {
			if task.Trouble() == nil && hasNothingToStore(task.Progress(), time.Since(began)) && running.Err() == nil {
				healthy()
				return
			}
		}
	})
	result, err := task.Wait()
	done()
	watching.Wait()
	return result.Ended, err
}

// hasNothingToStore reports whether every partition is stored to its end. Reading proves nothing: a fault may show only on publishing.
func hasNothingToStore(progress map[int32]segment.Progress, since time.Duration) bool {
	for _, p := range progress {
		if p.Stored != p.End {
			return false
		}
	}
	return len(progress) > 0 || progress != nil && since > retryPace.Limit // by when it is plain that other processes have them all
}
