package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// leaveTimeout bounds each of the two ways of leaving a group.
const leaveTimeout = 3 * time.Second

// Close tries the pending commit, leaves the group and stops the client. The lease must have ended.
// Cancelling ctx gives up on the broker and makes the rest quick. A static member keeps its place
// unless vacate is set.
func (c *Consumer) Close(ctx context.Context, vacate bool) {
	defer context.AfterFunc(ctx, c.cancel)()

	var ids []int32
	c.mu.Lock()
	c.closed = true
	c.commitTimer.Stop()
	for p := range c.owned() {
		ids = append(ids, p.id)
	}
	c.mu.Unlock()
	c.surrender(c.ctx, ids, true)

	if err := c.leaveGroup(vacate); err != nil {
		c.log.Warn("could not leave the group; its partitions move when the session times out", "error", err)
	}
	// Without this, closing waits out a broker that does not answer.
	c.cancel()
	c.client.CloseAllowingRebalance()
	c.background.Wait()
}

// Uncommitted returns the marks that are pending, and those that closing has given up on.
func (c *Consumer) Uncommitted() []Uncommitted {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append(c.pendingLocked(), c.abandoned...)
}

func (c *Consumer) leaveGroup(vacate bool) error {
	before, _ := c.client.GroupMetadata()
	ctx, cancel := context.WithTimeout(c.ctx, leaveTimeout)
	err := c.client.LeaveGroupContext(ctx)
	cancel()

	instance, _ := c.client.OptValue(kgo.InstanceID).(string)
	member, _ := c.client.GroupMetadata()
	if member == "" {
		member = before
	}
	static := instance != ""
	if member == "" || errors.Is(err, kerr.UnknownMemberID) || static && !vacate || !static && err == nil {
		return nil
	}
	// franz-go does not leave for a static member, nor while it waits for the answer to a join.
	return c.removeMember(member, instance)
}

func (c *Consumer) removeMember(member, instance string) error {
	ctx, cancel := context.WithTimeout(c.ctx, leaveTimeout)
	defer cancel()
	// With both IDs, a successor that has taken over the instance ID is left alone.
	who := kmsg.LeaveGroupRequestMember{MemberID: member}
	if instance != "" {
		who.InstanceID = &instance
	}
	if c.serverSide() {
		last := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		last.Group, last.MemberID, last.InstanceID, last.MemberEpoch = c.cfg.Key.Group, member, who.InstanceID, -1
		if resp, err := last.RequestWith(ctx, c.client); err == nil && resp.ErrorCode == 0 {
			return nil
		}
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = c.cfg.Key.Group, member, []kmsg.LeaveGroupRequestMember{who}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	code := resp.ErrorCode
	if code == 0 && len(resp.Members) == 1 && resp.Members[0].ErrorCode != kerr.UnknownMemberID.Code {
		code = resp.Members[0].ErrorCode
	}
	return kerr.ErrorForCode(code)
}
