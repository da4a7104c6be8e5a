package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// RequestTimeout bounds one request to the cluster. franz-go alone would retry for half a minute.
const RequestTimeout = 5 * time.Second

// DialTimeout leaves time for a second and a third seed when a consumer opens.
const DialTimeout = 4 * time.Second

// The isolation levels on the wire.
const (
	ReadUncommitted int8 = 0
	ReadCommitted   int8 = 1
)

// Logs asks about topics, on a client that does not fetch. What is asked about many at once goes in few requests.
type Logs struct {
	client     *kgo.Client
	isolation  int8
	reached    atomic.Bool
	reaching   Batcher[struct{}, struct{}]
	describing Batcher[[]string, Metadata]
	listings   sync.Map // of *lister, by listing
}

// NewLogs returns the Logs of a client's cluster, at the client's isolation level.
func NewLogs(client *kgo.Client) *Logs {
	ls := &Logs{client: client}
	ls.isolation, _ = client.OptValue(kgo.FetchIsolationLevel).(int8)
	ls.reaching.Send, ls.describing.Send = ls.sendPing, ls.sendMetadata
	return ls
}

// A Log asks about one topic. It is safe for concurrent use.
// Where it asks about several partitions, the answers that it returns are valid even with an error.
type Log struct {
	logs  *Logs
	topic string
	last  atomic.Pointer[Topic] // says which leaders to ask
}

// Of returns the Log of a topic.
func (ls *Logs) Of(topic string) *Log { return &Log{logs: ls, topic: topic} }

// Describe looks the topic up.
func (l *Log) Describe(ctx context.Context) (Topic, error) {
	m, err := l.logs.Describe(ctx, l.topic)
	if err != nil {
		return Topic{}, fmt.Errorf("looking up topic %q: %w", l.topic, err)
	}
	return l.In(m)
}

// In is Describe from a metadata response that the caller already has.
func (l *Log) In(m Metadata) (Topic, error) {
	topic, err := m.Topic(l.topic)
	l.last.Store(&topic)
	return topic, err
}

// Ends returns where each partition's log ends for this client's isolation level.
func (l *Log) Ends(ctx context.Context, ids []int32) (map[int32]int64, error) {
	return l.listOffsets(ctx, ids, Latest, l.logs.isolation)
}

// OffsetsAt returns each partition's first offset from a time on, or its end if it has none.
// The time 0 gives the log start, so that records with no timestamp are included.
func (l *Log) OffsetsAt(ctx context.Context, ids []int32, millis int64) (map[int32]int64, error) {
	if millis == 0 {
		return l.listOffsets(ctx, ids, Earliest, l.logs.isolation)
	}
	// The ends come first, so that a record that arrives between the two requests is not passed over.
	ends, endErr := l.Ends(ctx, ids)
	found, err := l.listOffsets(ctx, slices.Collect(maps.Keys(ends)), millis, l.logs.isolation)
	for id, offset := range found {
		if offset < 0 {
			found[id] = ends[id]
		}
	}
	return found, errors.Join(endErr, err)
}

// Bounds returns what each partition's log holds.
func (l *Log) Bounds(ctx context.Context, ids []int32) (map[int32]Bounds, error) {
	var starts, highs map[int32]int64
	var startErr, highErr error
	var asking sync.WaitGroup
	asking.Go(func() { starts, startErr = l.listOffsets(ctx, ids, Earliest, ReadUncommitted) })
	asking.Go(func() { highs, highErr = l.listOffsets(ctx, ids, Latest, ReadUncommitted) })
	ends, err := l.Ends(ctx, ids)
	asking.Wait()
	bounds := map[int32]Bounds{}
	for id, end := range ends {
		start, hasStart := starts[id]
		if high, hasHigh := highs[id]; hasStart && hasHigh {
			bounds[id] = Bounds{Start: start, End: end, High: max(high, end)}
		}
	}
	for _, other := range []error{startErr, highErr} {
		if err == nil {
			err = other
		}
	}
	return bounds, err
}

// EpochEnds returns the offset at which each position's leader epoch ended, or -1 if the broker does not know.
func (l *Log) EpochEnds(ctx context.Context, positions map[int32]Position) (map[int32]int64, error) {
	topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: l.topic}
	for id, at := range positions {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition, p.LeaderEpoch = id, at.Epoch
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID, req.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{topic}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, l.logs.client)
	a := Answers[int64]{Err: err}
	if resp != nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				a.Add(p.Partition, p.EndOffset, p.ErrorCode)
			}
		}
	}
	return a.Result("checking the log for truncation", len(positions))
}
