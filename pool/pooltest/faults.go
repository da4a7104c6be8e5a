package pooltest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/pool"
)

// FailCommits has the broker refuse every commit of every pool, at once, until RestoreCommits.
func (r *Rig) FailCommits() {
	if r.refusal == nil {
		r.refusal = r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	}
}

// RestoreCommits has the broker accept commits again.
func (r *Rig) RestoreCommits() {
	if r.refusal != nil {
		r.refusal.Remove()
		r.refusal = nil
	}
}

// DeleteRecords deletes a partition's records below an offset, as retention does. The offset must
// be within the log, or at its end.
//
// An open consumer still delivers what it has already fetched. To have a task meet the gap, delete
// past a commit while Key has no consumer, or produce and delete while the broker is stopped.
func (r *Rig) DeleteRecords(partition int32, below int64) {
	r.t.Helper()
	log := r.broker.PartitionInfo(r.Key.Topic, partition)
	if log == nil {
		r.t.Fatalf("pooltest: partition %d does not exist", partition)
	} else if below < log.LogStartOffset || below > log.HighWatermark {
		r.t.Fatalf("pooltest: cannot delete below offset %d: partition %d runs from %d to %d", below, partition, log.LogStartOffset, log.HighWatermark)
	}
	r.must("deleting records", r.broker.DeleteRecords(r.Key.Topic, partition, below))
}

// LoseSession has the broker remove Pool's member from Key's group, as a session timeout does.
// The member's claims end with [lease.ErrLost], with no grace and no last commit. LoseSession
// returns when the member has joined again and the group has settled.
func (r *Rig) LoseSession() {
	r.t.Helper()
	r.needBroker("LoseSession")
	if !slices.ContainsFunc(r.consumers(r.Pool), inGroup) {
		r.t.Fatalf("pooltest: the pool has no session to lose in group %q; acquire Key first, without pool.Partitions", r.Key.Group)
	}
	var old string
	r.await("waiting for the pool to join the group", func() bool {
		old = r.memberID()
		return old != ""
	})
	r.removeMember(r.Key.Group, old)
	// A member gives up its claims before it joins again, so a new ID shows that they have ended.
	r.await("waiting for the pool to join the group again", func() bool {
		id := r.memberID()
		return id != "" && id != old && r.settled()
	})
}

// StopBroker takes the broker away from every pool until [Rig.StartBroker]. It closes their
// connections and refuses new ones. It returns when every member of a group has lost its session,
// so that its claims have ended with [lease.ErrLost]. A claim in a grace ends when that does.
// Claims on chosen partitions go on.
//
// The Rig can still produce, delete records and report commits. A commit that falls due meanwhile
// may make [Rig.Advance] wait some seconds of real time for it to fail.
func (r *Rig) StopBroker() {
	r.t.Helper()
	r.listener.stop()
	r.await("waiting for the members to lose their sessions", func() bool {
		return !slices.ContainsFunc(r.groupConsumers(), func(c pool.ConsumerStats) bool {
			return slices.ContainsFunc(c.Partitions, func(p pool.PartitionStats) bool { return !p.Revoking })
		})
	})
}

// StartBroker brings the broker back at the same address, with its records and commits. It
// returns when every pool's consumers have joined their groups again, and those have settled.
func (r *Rig) StartBroker() {
	r.t.Helper()
	if !r.listener.stopped() {
		return
	}
	r.reopen()
	keys := slices.Collect(maps.Keys(r.rivals))
	for _, c := range r.groupConsumers() {
		keys = append(keys, c.Key)
	}
	for _, key := range keys {
		other := *r
		other.Key = key
		other.AwaitRebalance()
	}
}

// reopen first ends every session at the broker. Otherwise a member that closed while the broker
// was stopped would hold up its group for a whole session timeout, in real time.
func (r *Rig) reopen() {
	r.t.Helper()
	var groups *kmsg.ListGroupsResponse
	r.within("listing the groups", func(ctx context.Context) (err error) {
		groups, err = kmsg.NewPtrListGroupsRequest().RequestWith(ctx, r.client)
		return err
	})
	for _, g := range groups.Groups {
		if info := r.broker.GroupInfo(g.Group); info != nil {
			for _, m := range info.Members {
				r.removeMember(g.Group, m.MemberID)
			}
		}
	}
	r.must("starting the broker again", r.listener.start())
}

func (r *Rig) needBroker(call string) {
	r.t.Helper()
	if r.listener.stopped() {
		r.t.Fatalf("pooltest: %s needs the broker, which is stopped; call StartBroker first", call)
	}
}

func inGroup(c pool.ConsumerStats) bool { return c.Chosen == nil }

// groupConsumers returns the held and idle consumers of every pool that get their partitions from a group on this broker.
func (r *Rig) groupConsumers() (all []pool.ConsumerStats) {
	for _, p := range r.pools {
		all = append(all, p.Stats().Consumers...)
	}
	return slices.DeleteFunc(all, func(c pool.ConsumerStats) bool { return c.Key.Cluster != r.Key.Cluster || !isOpen(c) || !inGroup(c) })
}

// memberID returns the ID of Pool's member for Key. It is empty unless the group is stable and has that member.
func (r *Rig) memberID() (id string) {
	r.t.Helper()
	ours := poolRole(slices.Index(r.pools, r.Pool))
	r.within("describing the group", func(ctx context.Context) error {
		resp, err := (&kmsg.DescribeGroupsRequest{Groups: []string{r.Key.Group}}).RequestWith(ctx, r.client)
		if err != nil {
			return err
		}
		for _, m := range resp.Groups[0].Members {
			var meta kmsg.ConsumerMemberMetadata
			if meta.ReadFrom(m.ProtocolMetadata) == nil && slices.Contains(meta.Topics, r.Key.Topic) && slices.Equal(meta.UserData, ours.encode()) {
				id = m.MemberID
			}
		}
		return nil
	})
	return id
}

// removeMember does not mind if the member has already gone.
func (r *Rig) removeMember(group, id string) {
	r.t.Helper()
	r.within("removing a member from group "+group, func(ctx context.Context) error {
		resp, err := (&kmsg.LeaveGroupRequest{Group: group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}).RequestWith(ctx, r.client)
		if err != nil {
			return err
		}
		if err = kerr.ErrorForCode(resp.ErrorCode); err == nil {
			err = kerr.ErrorForCode(resp.Members[0].ErrorCode)
		}
		if errors.Is(err, kerr.UnknownMemberID) {
			return nil
		}
		return err
	})
}
