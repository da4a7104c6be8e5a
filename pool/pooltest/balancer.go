package pooltest

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A role tells the balancer what a member is. From zero up it is a rival, which is a member that
// the Rig adds to take the partition of that number. Below zero it is a pool, which gets a share of the other partitions.
type role int32

func poolRole(nth int) role { return role(-1 - nth) }

func (r role) encode() []byte { return binary.BigEndian.AppendUint32(nil, uint32(r)) }

// retrySoon shortens franz-go's backoff, which is in real time, so that a test gets through an outage quickly.
var retrySoon = kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond })

func memberOptions(as role) []kgo.Opt {
	return []kgo.Opt{kgo.Balancers(balancer{as}), kgo.HeartbeatInterval(10 * time.Millisecond)}
}

// balancer is a cooperative balancer that assigns partitions by role.
type balancer struct{ role role }

func (balancer) ProtocolName() string { return "pooltest" }
func (balancer) IsCooperative() bool  { return true }

func (b balancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	meta := kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, Generation: generation}
	meta.UserData = b.role.encode()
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
		members := map[role]*kmsg.JoinGroupResponseMember{}
		cb.EachMember(func(m *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
			if slices.Contains(meta.Topics, topic) {
				members[role(binary.BigEndian.Uint32(meta.UserData))] = m
			}
		})
		pools := slices.DeleteFunc(slices.Sorted(maps.Keys(members)), func(r role) bool { return r >= 0 })
		slices.Reverse(pools)
		for partition := range count {
			owner := members[role(partition)]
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
