package kafkatest

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// RetryCommitsForEver has kfake answer every commit with an error that franz-go retries by itself.
func (c *Cluster) RetryCommitsForEver() {
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
}

// TruncateAt has kfake look as Kafka does after an unclean election: partition 0 has a new leader,
// who says that the last epoch ended at offset. The records stay.
func (t *Topic) TruncateAt(offset int64) {
	c := t.Cluster
	defer func() { Must(t.t, c.Fake.MoveTopicPartition(t.Key.Topic, 0, (c.Fake.LeaderFor(t.Key.Topic, 0)+1)%3)) }()
	c.Fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		resp := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		for _, t := range request.(*kmsg.OffsetForLeaderEpochRequest).Topics {
			answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				answer.Partitions = append(answer.Partitions,
					kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, LeaderEpoch: p.LeaderEpoch, EndOffset: offset})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp, nil, true
	})
}

// SendAt appends one batch of records with any timestamps, which franz-go's producer cannot do past the year 2262.
func (t *Topic) SendAt(partition int32, millis ...int64) {
	t.t.Helper()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: millis[0], MaxTimestamp: slices.Max(millis),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(millis)), LastOffsetDelta: int32(len(millis) - 1),
	}
	for i, m := range millis {
		record := kmsg.Record{Value: []byte("v"), OffsetDelta: int32(i), TimestampDelta64: m - millis[0]}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))

	ctx := Context(t.t)
	meta, err := t.Admin.Metadata(ctx, t.Key.Topic)
	Must(t.t, err)
	topic := meta.Topics[t.Key.Topic]
	req := kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.Key.Topic, TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: raw}},
	}}}
	resp, err := req.RequestWith(ctx, t.client.Broker(int(topic.Partitions[partition].Leader)))
	Must(t.t, err)
	Must(t.t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}

// DeadAddr returns an address that refuses connections. A port that was merely closed could be given to another test's
// broker, so a connection that was accepted on it keeps it taken until the test ends.
func DeadAddr(t testing.TB) *net.TCPAddr {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	dialled, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	Must(t, err)
	accepted, err := listener.Accept()
	Must(t, errors.Join(err, listener.Close()))
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return listener.Addr().(*net.TCPAddr)
}
