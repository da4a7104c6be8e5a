package pooltest

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TakePartition has another member join Key's group and take a partition. It returns when the
// group has settled, and so after the pool's consumer has given the partition up. The other member
// reads and commits nothing.
func (r *Rig) TakePartition(partition int32) {
	r.t.Helper()
	if r.broker.PartitionInfo(r.Key.Topic, partition) == nil || r.rivals[partition] != nil {
		r.t.Fatalf("pooltest: partition %d does not exist, or is taken already", partition)
	}
	rival, err := kgo.NewClient(append(memberOptions(partition),
		kgo.SeedBrokers(r.Key.Cluster), kgo.ConsumerGroup(r.Key.Group), kgo.ConsumeTopics(r.Key.Topic), kgo.DisableAutoCommit())...)
	r.must("starting another member", err)
	r.rivals[partition] = rival
	r.await("waiting for the partition to move", r.settled)
}

// ReturnPartition has the member that took a partition leave. It returns when the pool's
// consumer, if there is one, has the partition again.
func (r *Rig) ReturnPartition(partition int32) {
	r.t.Helper()
	rival := r.rivals[partition]
	if rival == nil {
		r.t.Fatalf("pooltest: partition %d is not taken", partition)
	}
	rival.Close()
	delete(r.rivals, partition)
	r.await("waiting for the partition to come back", r.settled)
}

func (r *Rig) settled() bool {
	group := r.group()
	owned := 0
	for _, m := range group.Members {
		owned += len(m.Assignment[r.Key.Topic])
	}
	c, open := r.consumer()
	if !open {
		return owned == len(r.rivals) && (group.State == "Stable" || len(group.Members) == 0)
	}
	all := len(r.broker.PartitionInfos(r.Key.Topic))
	return group.State == "Stable" && owned == all && len(c.Partitions) == all-len(r.rivals)
}

// noPartition is what the pool's consumers ask for: they get whatever no rival wants.
const noPartition int32 = -1

func memberOptions(wants int32) []kgo.Opt {
	return []kgo.Opt{kgo.Balancers(balancer{wants}), kgo.HeartbeatInterval(10 * time.Millisecond)}
}

// balancer is a cooperative balancer under which a member can ask for one partition.
type balancer struct{ wants int32 }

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
		for partition := range count {
			var owner *kmsg.JoinGroupResponseMember
			cb.EachMember(func(m *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
				wants := int32(binary.BigEndian.Uint32(meta.UserData))
				if slices.Contains(meta.Topics, topic) && (wants == partition || wants == noPartition && owner == nil) {
					owner = m
				}
			})
			if owner != nil {
				plan.AddPartition(owner, topic, partition)
			}
		}
	}
	plan.AdjustCooperative(cb)
	return plan
}
