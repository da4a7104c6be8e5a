// Package fair shares a group's partitions evenly among processes.
//
// A process has one member of the group for each of its topics. Kafka's assignors take those for
// strangers, and so leave every topic of one partition with whichever process came first.
package fair

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Balancers returns the option for one member of a process, whose name no other process has.
// While the group has a member without it, the coordinator chooses cooperative-sticky for all.
func Balancers(process string) kgo.Opt {
	return kgo.Balancers(balancer{process, &memory{}}, newSticky())
}

// A balancer is cooperative and sticky. A member's user data is its process's name and, after a zero byte, its wish.
type balancer struct {
	process string
	*memory
}

func (balancer) ProtocolName() string { return "klease-fair-v1" }
func (balancer) IsCooperative() bool  { return true }

func (b balancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	meta := kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, UserData: []byte(b.process), Generation: generation}
	if wish := b.wish(owned); wish != nil {
		meta.UserData, meta.Generation = slices.Concat(meta.UserData, []byte{0}, wish), -1
	}
	for _, topic := range slices.Sorted(maps.Keys(owned)) {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: owned[topic]})
	}
	return meta.AppendTo(nil)
}

func (b balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	group, err := kgo.NewConsumerBalancer(b, members)
	if err != nil {
		return nil, nil, err
	}
	return group, group.MemberTopics(), nil
}

func (balancer) Balance(group *kgo.ConsumerBalancer, partitions map[string]int32) kgo.IntoSyncAssignment {
	var readers []*reader
	var members []*kmsg.JoinGroupResponseMember
	group.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		process, data, _ := bytes.Cut(meta.UserData, []byte{0})
		var wish kmsg.StickyMemberMetadata
		_ = wish.ReadFrom(data) // Most members have none.
		for _, topic := range meta.Topics {
			r := &reader{process: cmp.Or(string(process), member.MemberID), topic: topic, generation: meta.Generation}
			for _, wished := range wish.CurrentAssignment {
				if wished.Topic == topic {
					r.partitions = slices.Clone(wished.Partitions)
				}
			}
			for _, owned := range meta.OwnedPartitions {
				if owned.Topic == topic {
					r.partitions = slices.Clone(owned.Partitions)
				}
			}
			readers, members = append(readers, r), append(members, member)
		}
	})
	share(readers, partitions)
	plan := group.NewPlan()
	for i, r := range readers {
		if len(r.partitions) > 0 {
			plan.AddPartitions(members[i], r.topic, r.partitions)
		}
	}
	plan.AdjustCooperative(group) // A partition that moves has no owner until the next round.
	return plan
}
