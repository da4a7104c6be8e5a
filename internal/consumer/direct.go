package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Fetched is what one direct fetch found in a partition. Unlike a poll, it says how far it
// got when it found nothing to deliver.
type Fetched struct {
	kgo.FetchPartition
	Next int64
}

// FetchOnce asks one leader for about a megabyte from the given offsets, and does not wait for more.
func FetchOnce(ctx context.Context, client *kgo.Client, leader int32, topic string, id [16]byte, from map[int32]int64) (map[int32]Fetched, error) {
	const maxBytes = 1 << 20
	wanted := kmsg.FetchRequestTopic{Topic: topic, TopicID: id}
	for partition, offset := range from {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, maxBytes
		wanted.Partitions = append(wanted.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.MaxBytes, req.IsolationLevel, req.Topics = -1, maxBytes, isolation(client), []kmsg.FetchRequestTopic{wanted}
	resp, err := req.RequestWith(ctx, client.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 {
		return nil, errors.Join(errors.New("the broker answered a fetch with no records"), kerr.ErrorForCode(resp.ErrorCode))
	}

	decompressor, _ := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	found := map[int32]Fetched{}
	for i, answer := range resp.Topics[0].Partitions {
		opts := kgo.ProcessFetchPartitionOpts{Offset: from[answer.Partition], Topic: topic, Partition: answer.Partition}
		if req.IsolationLevel == readCommitted {
			opts.IsolationLevel = kgo.ReadCommitted()
		}
		f, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[i], decompressor, nil)
		for _, r := range f.Records {
			repairTimestamp(r)
		}
		found[answer.Partition] = Fetched{f, next}
	}
	return found, nil
}

// The isolation levels on the wire.
const (
	readUncommitted int8 = 0
	readCommitted   int8 = 1
)

func isolation(client *kgo.Client) int8 {
	level, _ := client.OptValue(kgo.FetchIsolationLevel).(int8)
	return level
}
