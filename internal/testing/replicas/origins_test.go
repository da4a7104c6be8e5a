package replicas

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

type topicPartition struct {
	topic     string
	partition int32
}

// origins is a franz-go hook that notes which broker each partition's latest batch came from.
type origins struct {
	mu     sync.Mutex
	latest map[topicPartition]int32
}

func newOrigins() *origins { return &origins{latest: map[topicPartition]int32{}} }

func (o *origins) OnFetchBatchRead(from kgo.BrokerMetadata, topic string, partition int32, _ kgo.FetchBatchMetrics) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.latest[topicPartition{topic, partition}] = from.NodeID
}

// await returns when records of each partition have come from the broker that want gives for it.
func (o *origins) await(t *testing.T, topics []*topic, want func(partition int) int32) {
	t.Helper()
	for _, topic := range topics {
		for p := range topic.layout {
			await(t, func(context.Context) error {
				o.mu.Lock()
				defer o.mu.Unlock()
				return kt.Want(fmt.Sprintf("the broker that partition %d of %s comes from", p, topic.name), o.latest[topicPartition{topic.name, int32(p)}], want(p))
			})
		}
	}
}

// leader returns a partition's preferred leader.
func (l layout) leader(partition int) int32 { return l[partition][0] }
