package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Group is the coordinator's account of a consumer group, in either protocol.
type Group struct {
	Stable  bool
	Members []Member
}

// A Member is one of a Group's.
type Member struct {
	ID, InstanceID, ClientID string

	// Topics are those that it subscribes to. A classic group shows them only while it is stable.
	Topics []string

	shares []share
}

// A share has the topic's name or its ID, or both.
type share struct {
	topic      string
	topicID    [16]byte
	partitions []int32
}

// Share returns the partitions of a topic that the member has been assigned, in order.
func (m Member) Share(topic string, id [16]byte) []int32 {
	for _, s := range m.shares {
		if s.topic == topic || s.topicID == id && id != [16]byte{} {
			return slices.Sorted(slices.Values(s.partitions))
		}
	}
	return nil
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
		member := Member{ID: m.MemberID, InstanceID: *cmp.Or(m.InstanceID, new("")), ClientID: m.ClientID}
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(m.ProtocolMetadata) == nil {
			member.Topics = subscription.Topics
		}
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(m.MemberAssignment) == nil { // It is empty during a rebalance.
			for _, t := range assignment.Topics {
				member.shares = append(member.shares, share{topic: t.Topic, partitions: t.Partitions})
			}
		}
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
		for _, t := range m.Assignment.TopicPartitions {
			member.shares = append(member.shares, share{t.Topic, t.TopicID, t.Partitions})
			if t.Topic != "" && !slices.Contains(member.Topics, t.Topic) { // It subscribes by a pattern.
				member.Topics = append(member.Topics, t.Topic)
			}
		}
		view.Members = append(view.Members, member)
	}
	return view, kerr.ErrorForCode(described.ErrorCode)
}
