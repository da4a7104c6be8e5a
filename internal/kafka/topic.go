package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Topic is one topic's metadata. Its maps are not changed once it is made.
type Topic struct {
	ClusterID string
	ID        [16]byte        // zero before Kafka 2.8
	Leaders   map[int32]int32 // by partition; negative for none
	Epochs    map[int32]int32 // of those leaders; negative before Kafka 2.1
	Brokers   map[int32]kgo.BrokerMetadata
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

// Address returns where a broker says that it can be reached.
func Address(b kgo.BrokerMetadata) string { return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))) }

// Metadata is one response about many topics.
type Metadata struct {
	topics  map[string]Topic
	refused map[string]error
	brokers map[int32]kgo.BrokerMetadata
}

// Topic returns a topic that the request named.
func (m Metadata) Topic(name string) (Topic, error) {
	if t, ok := m.topics[name]; ok {
		return t, nil
	}
	err := cmp.Or(m.refused[name], errors.New("the broker left it out of its answer"))
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return Topic{}, fmt.Errorf("topic %q does not exist: %w", name, err)
	}
	return Topic{}, fmt.Errorf("looking up topic %q: %w", name, err)
}

// Describe looks topics up. Its error is about the request, and each topic's own is in the Metadata.
func (ls *Logs) Describe(ctx context.Context, names ...string) (Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return ls.describing.Ask(ctx, names)
}

func (ls *Logs) sendMetadata(ctx context.Context, names [][]string) (Metadata, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{} // Nil would ask for all.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(names...)))) {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, ls.client)
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{make(map[string]Topic, len(resp.Topics)), map[string]error{}, map[int32]kgo.BrokerMetadata{}}
	for _, b := range resp.Brokers {
		m.brokers[b.NodeID] = kgo.BrokerMetadata{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack}
	}
	for _, described := range resp.Topics {
		name := *cmp.Or(described.Topic, new(""))
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
			m.refused[name] = err
			continue
		}
		t := Topic{*cmp.Or(resp.ClusterID, new("")), described.TopicID, map[int32]int32{}, map[int32]int32{}, m.brokers}
		for _, p := range described.Partitions {
			t.Leaders[p.Partition], t.Epochs[p.Partition] = p.Leader, p.LeaderEpoch
		}
		m.topics[name] = t
	}
	return m, nil
}
