package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Group is the coordinator's description of a consumer group, in either protocol.
type Group struct {
	Stable  bool
	Members []Member
}

// A Member is a member of a Group.
type Member struct {
	ID, InstanceID, ClientID string

	// Topics are those that it subscribes to, in order. A classic group shows them only while it is stable.
	Topics []string

	// The assignment. A broker gives each topic's name, its ID, or both.
	byName map[string][]int32
	byID   map[[16]byte][]int32
}

// Subscribes reports whether a topic is among its Topics.
func (m Member) Subscribes(topic string) bool {
	_, found := slices.BinarySearch(m.Topics, topic)
	return found
}

// Share returns the partitions of a topic that the member has been assigned, in order.
func (m Member) Share(topic string, id [16]byte) []int32 {
	partitions, named := m.byName[topic]
	if !named && id != [16]byte{} {
		partitions = m.byID[id]
	}
	return slices.Sorted(slices.Values(partitions))
}

// Member finds one by its ID.
func (g Group) Member(id string) (Member, bool) {
	if i := slices.IndexFunc(g.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return g.Members[i], true
	}
	return Member{}, false
}

// DescribeGroup asks in the protocol that the client was set up for, and then in the other: a broker
// may lack KIP-848, and a classic member may be part of a KIP-848 group. One that does not exist has no members.
func DescribeGroup(ctx context.Context, client *kgo.Client, group string) (Group, error) {
	first, second := describeClassic, describe848
	if serverSide, _ := client.OptValue(kgo.ServerSideBalancer).(bool); serverSide {
		first, second = second, first
	}
	view, err := first(ctx, client, group)
	if len(view.Members) == 0 {
		if other, otherErr := second(ctx, client, group); otherErr == nil && len(other.Members) > 0 {
			return other, nil
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return Group{}, nil
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("describing a KIP-848 group takes the right to describe every topic that its members read: %w", err)
	}
	return view, err
}

func describeClassic(ctx context.Context, client *kgo.Client, group string) (Group, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{group}
	resp, err := req.RequestWith(ctx, client)
	if err != nil || len(resp.Groups) != 1 {
		return Group{}, err
	}
	described := resp.Groups[0]
	view := Group{Stable: described.State == "Stable"}
	for _, m := range described.Members {
		member := Member{ID: m.MemberID, InstanceID: *cmp.Or(m.InstanceID, new("")), ClientID: m.ClientID, byName: map[string][]int32{}}
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(m.MemberAssignment) == nil { // It is empty during a rebalance.
			for _, t := range assignment.Topics {
				member.byName[t.Topic] = t.Partitions
			}
		}
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(m.ProtocolMetadata) != nil { // Some brokers leave it out after a restart.
			subscription.Topics = slices.Collect(maps.Keys(member.byName))
		}
		member.Topics = slices.Sorted(slices.Values(subscription.Topics))
		view.Members = append(view.Members, member)
	}
	return view, kerr.ErrorForCode(described.ErrorCode)
}

func describe848(ctx context.Context, client *kgo.Client, group string) (Group, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{group}
	resp, err := req.RequestWith(ctx, client)
	if err != nil || len(resp.Groups) != 1 {
		return Group{}, err
	}
	described := resp.Groups[0]
	view := Group{Stable: described.State == "Stable"}
	for _, m := range described.Members {
		member := Member{ID: m.MemberID, InstanceID: *cmp.Or(m.InstanceID, new("")), ClientID: m.ClientID, Topics: m.SubscribedTopics}
		member.byName, member.byID = map[string][]int32{}, map[[16]byte][]int32{}
		for _, t := range m.Assignment.TopicPartitions {
			if member.byID[t.TopicID] = t.Partitions; t.Topic != "" {
				member.byName[t.Topic], member.Topics = t.Partitions, append(member.Topics, t.Topic) // It may subscribe by a pattern.
			}
		}
		member.Topics = slices.Compact(slices.Sorted(slices.Values(member.Topics)))
		view.Members = append(view.Members, member)
	}
	return view, kerr.ErrorForCode(described.ErrorCode)
}
