package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
)

// Claims waits until the group has settled, and returns a claim for each partition that the member owns.
func (l *Lease) Claims(ctx context.Context) (claims []*Claim, err error) {
	err = l.During(ctx, func(ctx context.Context) error {
		for tries := 1; ; tries++ {
			var settled bool
			if claims, settled, err = l.tryClaims(ctx); settled || err != nil {
				return err
			}
			shuffled, cancel := l.UntilShuffled(ctx)
			_ = backoff.Sleep(shuffled, backoff.Delay(10*time.Millisecond, 250*time.Millisecond, tries))
			cancel()
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("lease: waiting for group %q to settle: %w", l.c.cfg.Key.Group, err)
			}
		}
	})
	return claims, err
}

// UntilShuffled returns a child of ctx that is done when a partition comes or goes, or a claim begins again.
func (l *Lease) UntilShuffled(ctx context.Context) (context.Context, context.CancelFunc) {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	// The signal is the parent, so that the result is done at once and not a moment later.
	return Until(l.c.shuffled.context(), ctx)
}

func (l *Lease) tryClaims(ctx context.Context) (claims []*Claim, settled bool, err error) {
	c := l.c
	c.mu.Lock()
	joined := c.joined
	err = c.troubleLocked()
	c.mu.Unlock()
	if err != nil || !joined {
		return nil, false, err
	}
	var ours []int32
	err = c.persist(ctx, func() (err error) {
		ours, settled, err = c.settledShare(ctx)
		return err
	})
	if err != nil {
		return nil, false, fmt.Errorf("lease: waiting for group %q to settle: %w", c.cfg.Key.Group, err)
	}
	if !settled {
		return nil, false, nil
	}
	if err := l.askResumer(ctx, true); err != nil {
		return nil, false, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := l.useLocked(); err != nil {
		return nil, false, err
	}
	if slices.ContainsFunc(c.parts, func(p *partition) bool { return p != nil && !p.placed }) {
		l.startChoresLocked(time.Now())
	}
	for p := range c.owned() {
		unready := p.stage == leaving || !p.placed || l.awaitsResumerLocked(p)
		if _, found := slices.BinarySearch(ours, p.id); unready || !found {
			return nil, false, nil
		}
		claims = append(claims, l.claimLocked(p))
	}
	return claims, len(claims) == len(ours), nil
}

// A groupView is the coordinator's account of who reads the topic.
type groupView struct {
	state  string
	shares map[string][]int32 // by member ID
}

// settledShare returns this member's partitions, in order, if the group is stable and every partition has an owner.
func (c *Consumer) settledShare(ctx context.Context) (ours []int32, settled bool, err error) {
	topic, err := c.checkTopic(ctx)
	if err != nil {
		return nil, false, err
	}
	view, err := c.describeGroup(ctx)
	if err != nil {
		return nil, false, err
	}
	owned := 0
	for _, share := range view.shares {
		owned += len(share)
	}
	member, _ := c.client.GroupMetadata()
	ours, isMember := view.shares[member]
	slices.Sort(ours)
	return ours, isMember && view.state == "Stable" && owned >= len(topic.leaders), nil
}

// describeGroup asks in the protocol that the member chose, and then in the other: a broker may
// lack KIP-848, and a classic member may be part of a KIP-848 group.
func (c *Consumer) describeGroup(ctx context.Context) (groupView, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	first, second := c.describeClassic, c.describe848
	if c.serverSide() {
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
	return view, err
}

func (c *Consumer) describeClassic(ctx context.Context) (groupView, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{c.cfg.Key.Group}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil || len(resp.Groups) != 1 {
		return groupView{}, err
	}
	group := resp.Groups[0]
	view := groupView{group.State, map[string][]int32{}}
	for _, m := range group.Members {
		view.shares[m.MemberID] = nil
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(m.MemberAssignment) != nil {
			continue // It is empty during a rebalance.
		}
		for _, t := range assignment.Topics {
			if t.Topic == c.cfg.Key.Topic {
				view.shares[m.MemberID] = t.Partitions
			}
		}
	}
	return view, kerr.ErrorForCode(group.ErrorCode)
}

func (c *Consumer) describe848(ctx context.Context) (groupView, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{c.cfg.Key.Group}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil || len(resp.Groups) != 1 {
		return groupView{}, err
	}
	group := resp.Groups[0]
	view := groupView{group.State, map[string][]int32{}}
	for _, m := range group.Members {
		view.shares[m.MemberID] = nil
		for _, t := range m.Assignment.TopicPartitions {
			if t.TopicID == c.topic.id {
				view.shares[m.MemberID] = t.Partitions
			}
		}
	}
	return view, kerr.ErrorForCode(group.ErrorCode)
}
