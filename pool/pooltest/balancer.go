package pooltest

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wish is the one partition that a rival asks for. Below zero it stands for a pool, which gets
// a share of those that no rival wants.
type wish int32

func poolsWish(nth int) wish { return wish(-1 - nth) }

func memberOptions(w wish) []kgo.Opt {
	return []kgo.Opt{kgo.Balancers(balancer{w}), kgo.HeartbeatInterval(10 * time.Millisecond)}
}

// balancer is a cooperative balancer that grants wishes.
type balancer struct{ wants wish }

func (balancer) ProtocolName() string { return "pooltest" }
func (balancer) IsCooperative() bool  { return true }

func (b balancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	meta := kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, Generation: generation}
	meta.UserData = binary.BigEndian.AppendUint32(nil, uint32(b.wants))
	for topic, partitions := range owned {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: partitions})
	}
	return meta.AppendTo(nil)
}

func (balancer) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	return kgo.ParseConsumerSyncAssignment(assignment)
}

func (b balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	cb, err := kgo.NewConsumerBalancer(b, members)
	if err != nil {
		return nil, nil, err
	}
	return cb, cb.MemberTopics(), nil
}

func (balancer) Balance(cb *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	plan := cb.NewPlan()
	for topic, count := range topics {
		members := map[wish]*kmsg.JoinGroupResponseMember{}
		cb.EachMember(func(m *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
			if slices.Contains(meta.Topics, topic) {
				members[wish(binary.BigEndian.Uint32(meta.UserData))] = m
			}
		})
		pools := slices.DeleteFunc(slices.Sorted(maps.Keys(members)), func(w wish) bool { return w >= 0 })
		slices.Reverse(pools)
		for partition := range count {
			owner := members[wish(partition)]
			if owner == nil && len(pools) > 0 {
				owner = members[pools[int(partition)%len(pools)]]
			}
			if owner != nil {
				plan.AddPartition(owner, topic, partition)
			}
		}
	}
	plan.AdjustCooperative(cb)
	return plan
}
