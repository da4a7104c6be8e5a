package fetcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/kafka"
)

// RequestTimeout bounds one question to the cluster. franz-go alone would retry for half a minute.
const RequestTimeout = 5 * time.Second

// A Log asks about one topic, on a client that does not fetch. It is safe for concurrent use.
// Where it asks about several partitions, the answers that it got stand also with an error.
type Log struct {
	Client *kgo.Client
	Topic  string
}

// A Topic is what the brokers say of one.
type Topic struct {
	ClusterID string
	ID        [16]byte         // zero before Kafka 2.8
	Leaders   map[int32]int32  // by partition; negative for none
	Brokers   map[int32]string // the advertised addresses
}

// Partitions returns their numbers, in order.
func (t Topic) Partitions() []int32 { return slices.Sorted(maps.Keys(t.Leaders)) }

// Led returns those of the partitions that have a leader, and an error that names the others.
// A request about one of those would be tried again until it timed out.
func (t Topic) Led(ids []int32) (led []int32, err error) {
	var leaderless []int32
	for _, id := range ids {
		if t.Leaders[id] < 0 {
			leaderless = append(leaderless, id)
		} else {
			led = append(led, id)
		}
	}
	if len(leaderless) > 0 {
		err = fmt.Errorf("no leader for partitions %v: %w", leaderless, kerr.LeaderNotAvailable)
	}
	return led, err
}

// SameTopic reports whether two IDs may be one topic's. An upgrade gives an ID to a topic that had none.
func SameTopic(a, b [16]byte) bool { return a == b || a == [16]byte{} || b == [16]byte{} }

// Describe looks the topic up.
func (l Log) Describe(ctx context.Context) (Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.Topic}}
	resp, err := req.RequestWith(ctx, l.Client)
	if err == nil && len(resp.Topics) != 1 {
		err = errors.New("the broker left it out of its answer")
	}
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return Topic{}, fmt.Errorf("topic %q does not exist: %w", l.Topic, err)
	}
	if err != nil {
		return Topic{}, fmt.Errorf("looking up topic %q: %w", l.Topic, err)
	}
	t := Topic{ID: resp.Topics[0].TopicID, Leaders: map[int32]int32{}, Brokers: map[int32]string{}}
	if resp.ClusterID != nil {
		t.ClusterID = *resp.ClusterID
	}
	for _, p := range resp.Topics[0].Partitions {
		t.Leaders[p.Partition] = p.Leader
	}
	for _, b := range resp.Brokers {
		t.Brokers[b.NodeID] = address(b.Host, b.Port)
	}
	return t, nil
}

// Ends returns where each partition's log ends for this client's isolation level.
func (l Log) Ends(ctx context.Context, ids []int32) (map[int32]int64, error) {
	return l.listOffsets(ctx, ids, kafka.Latest, isolation(l.Client))
}

// OffsetsAt returns each partition's first offset from a time on, or its end if it has none.
// From the time 0 on is all of the log, the records with no timestamp too.
func (l Log) OffsetsAt(ctx context.Context, ids []int32, millis int64) (map[int32]int64, error) {
	if millis == 0 {
		return l.listOffsets(ctx, ids, kafka.Earliest, isolation(l.Client))
	}
	// The ends come first, so that a record that arrives between the two requests is not passed over.
	ends, endErr := l.Ends(ctx, ids)
	found, err := l.listOffsets(ctx, slices.Collect(maps.Keys(ends)), millis, isolation(l.Client))
	for id, offset := range found {
		if offset < 0 {
			found[id] = ends[id]
		}
	}
	return found, errors.Join(endErr, err)
}

// Bounds returns what each partition's log holds.
func (l Log) Bounds(ctx context.Context, ids []int32) (map[int32]kafka.Bounds, error) {
	const readUncommitted int8 = 0
	var starts, highs map[int32]int64
	var startErr, highErr error
	var asking sync.WaitGroup
	asking.Go(func() { starts, startErr = l.listOffsets(ctx, ids, kafka.Earliest, readUncommitted) })
	asking.Go(func() { highs, highErr = l.listOffsets(ctx, ids, kafka.Latest, readUncommitted) })
	ends, err := l.Ends(ctx, ids)
	asking.Wait()
	bounds := map[int32]kafka.Bounds{}
	for id, end := range ends {
		start, hasStart := starts[id]
		if high, hasHigh := highs[id]; hasStart && hasHigh {
			bounds[id] = kafka.Bounds{Start: start, End: end, High: max(high, end)}
		}
	}
	for _, other := range []error{startErr, highErr} {
		if err == nil {
			err = other
		}
	}
	return bounds, err
}

func (l Log) listOffsets(ctx context.Context, ids []int32, timestamp int64, isolation int8) (map[int32]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return kafka.ListOffsets(ctx, l.Client, l.Topic, ids, timestamp, isolation)
}

// EpochEnds returns the offset at which each position's leader epoch ended, or -1 if the broker does not know.
func (l Log) EpochEnds(ctx context.Context, positions map[int32]kafka.Position) (map[int32]int64, error) {
	topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: l.Topic}
	for id, at := range positions {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition, p.LeaderEpoch = id, at.Epoch
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID, req.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{topic}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, l.Client)
	a := kafka.Answers[int64]{Err: err}
	if resp != nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				a.Add(p.Partition, p.EndOffset, p.ErrorCode)
			}
		}
	}
	return a.Result("checking the log for truncation", len(positions))
}
