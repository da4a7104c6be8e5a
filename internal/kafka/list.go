package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that stand for a log's two ends in ListOffsets.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// ListOffsets returns each partition's first offset from a timestamp on. It returns what the leaders that answer say, also with an error.
func ListOffsets(ctx context.Context, client *kgo.Client, topic string, partitions []int32, timestamp int64, isolation int8) (map[int32]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, timestamp
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel, req.Topics = isolation, []kmsg.ListOffsetsRequestTopic{asked}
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
