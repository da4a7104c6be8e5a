package replicas

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// manyTopics of three partitions are more than the crowd at which the fetcher plans differently, if one broker has them all.
const manyTopics = 12

// A layout has each partition's replicas. The first is the preferred leader.
type layout [][]int32

// everywhere has each broker lead one partition, and follow the others.
var everywhere = layout{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}

// A topic knows what its log must hold, since it makes every record and the broker confirms each offset.
type topic struct {
	name   string
	layout layout // as it was created

	mu   sync.Mutex
	logs [][]string // the values by partition and offset, with those that are still on their way
}

// newTopics creates n topics. A write to one needs a majority of three replicas, or one of two.
func (c *cluster) newTopics(n int, l layout) (topics []*topic) {
	c.t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	for range n {
		topic := &topic{name: newName("topic"), layout: l, logs: make([][]string, len(l))}
		asked := kmsg.CreateTopicsRequestTopic{Topic: topic.name, NumPartitions: -1, ReplicationFactor: -1}
		for p, replicas := range l {
			asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p), Replicas: replicas})
		}
		if len(l[0]) < 3 {
			asked.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("1")}}
		}
		topics, req.Topics = append(topics, topic), append(req.Topics, asked)
	}
	resp, err := req.RequestWith(kt.Context(c.t), c.Client())
	kt.Must(c.t, err)
	c.t.Cleanup(func() { // Each partition that is left would slow the next start of a broker.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_, _ = c.Admin.DeleteTopics(ctx, namesOf(topics)...)
	})
	for _, created := range resp.Topics {
		kt.Must(c.t, kerr.ErrorForCode(created.ErrorCode))
	}
	// A leader takes a record only once it knows of the topic, so a key that opens next will find it.
	c.produce(topics, 1)
	return topics
}

func namesOf(topics []*topic) (names []string) {
	for _, topic := range topics {
		names = append(names, topic.name)
	}
	return names
}

// next returns a record for the end of a partition's log, with the offset that it must get.
func (t *topic) next(partition int32) (*kgo.Record, int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value := rand.Text()
	t.logs[partition] = append(t.logs[partition], value)
	return &kgo.Record{Topic: t.name, Partition: partition, Value: []byte(value)}, int64(len(t.logs[partition]) - 1)
}

func (t *topic) log(partition int) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.logs[partition])
}

// cut notes that Kafka has lost every partition's records from an offset on.
func (t *topic) cut(offset int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p := range t.logs {
		t.logs[p] = t.logs[p][:offset]
	}
}
