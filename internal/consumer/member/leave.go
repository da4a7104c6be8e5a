package member

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// LeaveTimeout bounds each of the two ways of leaving a group.
const LeaveTimeout = 3 * time.Second

func (g *group) leave(ctx context.Context, vacate bool) error {
	before, _ := g.client.GroupMetadata()
	leaving, cancel := context.WithTimeout(ctx, LeaveTimeout)
	err := g.client.LeaveGroupContext(leaving)
	cancel()

	instance, _ := g.client.OptValue(kgo.InstanceID).(string)
	member, _ := g.client.GroupMetadata()
	if member == "" {
		member = before
	}
	static := instance != ""
	if member == "" || errors.Is(err, kerr.UnknownMemberID) || static && !vacate || !static && err == nil {
		return nil
	}
	// franz-go does not leave for a static member, nor while it waits for the answer to a join.
	return g.removeMember(ctx, member, instance)
}

func (g *group) removeMember(ctx context.Context, member, instance string) error {
	ctx, cancel := context.WithTimeout(ctx, LeaveTimeout)
	defer cancel()
	// With both IDs, a successor that has taken over the instance ID is left alone.
	who := kmsg.LeaveGroupRequestMember{MemberID: member}
	if instance != "" {
		who.InstanceID = &instance
	}
	if g.set.serverSide() {
		last := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		last.Group, last.MemberID, last.InstanceID, last.MemberEpoch = g.group, member, who.InstanceID, -1
		if resp, err := last.RequestWith(ctx, g.client); err == nil && resp.ErrorCode == 0 {
			return nil
		}
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = g.group, member, []kmsg.LeaveGroupRequestMember{who}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	code := resp.ErrorCode
	if code == 0 && len(resp.Members) == 1 && resp.Members[0].ErrorCode != kerr.UnknownMemberID.Code {
		code = resp.Members[0].ErrorCode
	}
	return kerr.ErrorForCode(code)
}
