package member

import (
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A memory is one member's last assignment. franz-go forgets it with its session, as when a broker
// restarts. All members would then be assigned other partitions, and read their open segments again.
//
// It is sent only as a preference, in the user data. To list it as owned would have the leader wait for a revoke that never comes.
type memory struct {
	mu   sync.Mutex
	last map[string][]int32
}

func (m *memory) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	assigned, err := kgo.ParseConsumerSyncAssignment(assignment)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last = map[string][]int32{}
	for topic, partitions := range assigned {
		m.last[topic] = slices.Clone(partitions)
	}
	return assigned, err
}

// userData returns the last assignment in the sticky assignors' format, unless the member still owns something.
func (m *memory) userData(owned map[string][]int32) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(owned) > 0 || len(m.last) == 0 {
		return nil
	}
	// Its generation is 0, so a real owner comes first. Under cooperative-sticky, one that
	// owns two more than this member may be told to revoke some of them in its favour.
	var previous kmsg.StickyMemberMetadata
	for _, topic := range slices.Sorted(maps.Keys(m.last)) {
		previous.CurrentAssignment = append(previous.CurrentAssignment, kmsg.StickyMemberMetadataCurrentAssignment{Topic: topic, Partitions: m.last[topic]})
	}
	return previous.AppendTo(nil)
}

// remembering returns the balancers for one member. Under cooperative-sticky it asks for its partitions back after a lost session.
func remembering(balancers []kgo.GroupBalancer) []kgo.GroupBalancer {
	balancers = slices.Clone(balancers)
	for i, b := range balancers {
		if b.ProtocolName() == "cooperative-sticky" {
			balancers[i] = sticky{b, &memory{}}
		}
	}
	return balancers
}

type sticky struct {
	kgo.GroupBalancer
	memory *memory
}

func (s sticky) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	return s.memory.ParseSyncAssignment(assignment)
}

func (s sticky) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	previous := s.memory.userData(owned)
	if previous == nil {
		return s.GroupBalancer.JoinGroupMetadata(topics, owned, generation)
	}
	// With no generation here, the leader uses the user data.
	meta := kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, UserData: previous, Generation: -1}
	return meta.AppendTo(nil)
}
