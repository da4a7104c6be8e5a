package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A groupView is the coordinator's account of who reads the topic.
type groupView struct {
	state  string
	shares map[string][]int32 // by member ID
}

// Share is settled if the group is stable and every partition has an owner.
func (g *group) Share(ctx context.Context, partitions int) (ours []int32, settled bool, err error) {
	view, err := g.describeGroup(ctx)
	if err != nil {
		return nil, false, err
	}
	owned := 0
	for _, share := range view.shares {
		owned += len(share)
	}
	member, _ := g.client.GroupMetadata()
	ours, isMember := view.shares[member]
	slices.Sort(ours)
	return ours, isMember && view.state == "Stable" && owned >= partitions, nil
}

// describeGroup asks in the protocol that the member chose, and then in the other: a broker may
// lack KIP-848, and a classic member may be part of a KIP-848 group.
func (g *group) describeGroup(ctx context.Context) (groupView, error) {
	first, second := g.describeClassic, g.describe848
	if g.serverSide() {
		first, second = second, first
	}
	view, err := first(ctx)
	if len(view.shares) == 0 {
		if other, otherErr := second(ctx); otherErr == nil && len(other.shares) > 0 {
			return other, nil
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return groupView{}, nil
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("describing a KIP-848 group takes the right to describe every topic that its members read: %w", err)
	}
	return view, err
}

func (g *group) describeClassic(ctx context.Context) (groupView, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.group}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil || len(resp.Groups) != 1 {
		return groupView{}, err
	}
	described := resp.Groups[0]
	view := groupView{described.State, map[string][]int32{}}
	for _, m := range described.Members {
		view.shares[m.MemberID] = nil
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(m.MemberAssignment) != nil {
			continue // It is empty during a rebalance.
		}
		for _, t := range assignment.Topics {
			if t.Topic == g.topic {
				view.shares[m.MemberID] = t.Partitions
			}
		}
	}
	return view, kerr.ErrorForCode(described.ErrorCode)
}

func (g *group) describe848(ctx context.Context) (groupView, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{g.group}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil || len(resp.Groups) != 1 {
		return groupView{}, err
	}
	described := resp.Groups[0]
	view := groupView{described.State, map[string][]int32{}}
	for _, m := range described.Members {
		view.shares[m.MemberID] = nil
		for _, t := range m.Assignment.TopicPartitions {
			if t.Topic == g.topic || t.TopicID == g.topicID {
				view.shares[m.MemberID] = t.Partitions
			}
		}
	}
	return view, kerr.ErrorForCode(described.ErrorCode)
}
