package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that stand for a log's two ends in ListOffsets.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// A listing is a kind of ListOffsets request to one leader, which many topics may share.
type listing struct {
	leader    int32
	timestamp int64
	isolation int8
}

type topicPartition struct {
	topic     string
	partition int32
}

// listOffsets first asks the leaders that it knows, in requests shared with other topics. Partitions that got no answer
// are then asked for separately, since franz-go's retries for one topic would hold up the others in a shared request.
func (l *Log) listOffsets(ctx context.Context, ids []int32, timestamp int64, isolation int8) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	byLeader := map[int32][]topicPartition{}
	if topic := l.last.Load(); topic != nil && timestamp < 0 { // A search by time is slow, and each has a time of its own.
		for _, id := range ids {
			if leader, ok := topic.Leaders[id]; ok && leader >= 0 {
				byLeader[leader] = append(byLeader[leader], topicPartition{l.topic, id})
			}
		}
	}
	offsets := map[int32]int64{}
	var asking sync.WaitGroup
	var mu sync.Mutex // guards offsets
	for leader, asked := range byLeader {
		asking.Go(func() {
			found, _ := l.logs.batcherOf(listing{leader, timestamp, isolation}).Ask(ctx, asked) // The separate request below reports any error.
			mu.Lock()
			defer mu.Unlock()
			for _, p := range asked {
				if offset, ok := found[p]; ok {
					offsets[p.partition] = offset
				}
			}
		})
	}
	asking.Wait()
	missing := slices.DeleteFunc(slices.Clone(ids), func(id int32) bool {
		_, ok := offsets[id]
		return ok
	})
	if len(missing) == 0 {
		return offsets, nil
	}
	rest, err := ListOffsets(ctx, l.logs.client, l.topic, missing, timestamp, isolation)
	maps.Copy(offsets, rest)
	return offsets, err
}

type lister = Batcher[[]topicPartition, map[topicPartition]int64]

func (ls *Logs) batcherOf(kind listing) *lister {
	send := func(ctx context.Context, asked [][]topicPartition) (map[topicPartition]int64, error) {
		return ls.sendListing(ctx, kind, slices.Concat(asked...))
	}
	b, _ := ls.listings.LoadOrStore(kind, &lister{Send: send})
	return b.(*lister)
}

func (ls *Logs) sendListing(ctx context.Context, kind listing, asked []topicPartition) (map[topicPartition]int64, error) {
	byTopic := map[string][]int32{}
	for _, p := range asked {
		byTopic[p.topic] = append(byTopic[p.topic], p.partition)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = kind.isolation
	for topic, ids := range byTopic {
		slices.Sort(ids)
		req.Topics = append(req.Topics, listedTopic(topic, slices.Compact(ids), kind.timestamp)) // Kafka refuses a repeat.
	}
	resp, err := req.RequestWith(ctx, ls.client.Broker(int(kind.leader)))
	if err != nil {
		return nil, err
	}
	found := make(map[topicPartition]int64, len(asked))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				found[topicPartition{t.Topic, p.Partition}] = p.Offset
			}
		}
	}
	return found, nil
}

func listedTopic(topic string, partitions []int32, timestamp int64) kmsg.ListOffsetsRequestTopic {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, timestamp
		asked.Partitions = append(asked.Partitions, p)
	}
	return asked
}

// ListOffsets returns each partition's first offset from a timestamp on. It returns what the leaders that answer say, also with an error.
func ListOffsets(ctx context.Context, client *kgo.Client, topic string, partitions []int32, timestamp int64, isolation int8) (map[int32]int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel, req.Topics = isolation, []kmsg.ListOffsetsRequestTopic{listedTopic(topic, partitions, timestamp)}
	var answers Answers[int64]
	for _, shard := range client.RequestSharded(ctx, req) {
		resp, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if answers.Err = cmp.Or(answers.Err, shard.Err); !ok || shard.Err != nil {
			continue
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				answers.Add(p.Partition, p.Offset, p.ErrorCode)
			}
		}
	}
	return answers.Result("listing offsets", len(partitions))
}
