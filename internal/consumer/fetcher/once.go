package fetcher

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// onceBytes is what FetchOnce asks for, and what it unpacks.
const onceBytes = 1 << 20

// A Place is an offset in a partition, and the broker to ask for it.
type Place struct {
	Topic             string
	TopicID           [16]byte
	Partition, Leader int32
	Offset            int64
}

// Fetched is what FetchOnce found.
type Fetched struct {
	Records             []*kgo.Record
	Next, HighWatermark int64
}

// FetchOnce reads about a megabyte. If the log has anything there, that comes at once, unless from tiered storage.
func FetchOnce(ctx context.Context, client *kgo.Client, at Place) (Fetched, error) {
	s := SettingsOf(client)
	answers, err := send(ctx, client.Broker(int(at.Leader)), &s, request{
		asks: []ask{{source: &source{sourceID: sourceID{at.Topic, at.Partition}}, topicID: at.TopicID, epoch: kafka.NoEpoch, offset: at.Offset, bytes: onceBytes}},
		wait: min(max(s.maxWait, backlogWait), kafka.RequestTimeout), minBytes: 1, maxBytes: onceBytes,
	})
	if err != nil {
		return Fetched{}, err
	}
	p := &answers[0]
	got := s.unpack(at.Topic, p, at.Offset, partition.NoUntil, onceBytes, false)
	return Fetched{got.Records, got.Next.Offset, p.HighWatermark}, cmp.Or(kerr.ErrorForCode(p.ErrorCode), got.err)
}
