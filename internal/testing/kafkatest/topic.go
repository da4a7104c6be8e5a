package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/lease"
)

// A Topic is a new topic with a new group.
type Topic struct {
	*Cluster
	Key lease.Key

	produced map[int32]int
}

// NewTopic creates a topic with a name of its own. configs are names and values, in turn.
func (c *Cluster) NewTopic(partitions int, configs ...string) *Topic {
	c.t.Helper()
	t := &Topic{Cluster: c, Key: lease.Key{Topic: uniqueName("topic"), Group: uniqueName("group"), Cluster: c.Addrs}}
	t.create(partitions, configs...)
	if Real() {
		c.t.Cleanup(func() { // A shared broker would fill up.
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			_, _ = c.Admin.DeleteTopic(ctx, t.Key.Topic)
		})
	}
	return t
}

// NewTopics creates n topics whose keys have one group.
func (c *Cluster) NewTopics(n, partitions int) (topics []*Topic) {
	c.t.Helper()
	for i := range n {
		topics = append(topics, c.NewTopic(partitions))
		topics[i].Key.Group = topics[0].Key.Group
	}
	return topics
}

func (t *Topic) create(partitions int, configs ...string) {
	t.t.Helper()
	settings := map[string]*string{}
	for pair := range slices.Chunk(configs, 2) {
		settings[pair[0]] = &pair[1]
	}
	_, err := t.Admin.CreateTopic(Context(t.t), int32(partitions), -1, settings, t.Key.Topic)
	Must(t.t, err)
	t.produced = map[int32]int{}
	t.awaitPartitions(partitions)
}

func (t *Topic) awaitPartitions(n int) {
	t.t.Helper()
	Await(t.t, func() error {
		ends, err := t.Admin.ListEndOffsets(Context(t.t), t.Key.Topic)
		return errors.Join(err, ends.Error(), Want("partitions", len(ends[t.Key.Topic]), n))
	})
}

// Recreate deletes the topic and creates an empty one with its name.
func (t *Topic) Recreate(partitions int) {
	t.t.Helper()
	_, err := t.Admin.DeleteTopic(Context(t.t), t.Key.Topic)
	Must(t.t, err)
	t.client.PurgeTopicsFromClient(t.Key.Topic)
	Await(t.t, func() error {
		topics, err := t.Admin.ListTopics(Context(t.t))
		return errors.Join(err, Want("the topic exists", topics.Has(t.Key.Topic), false))
	})
	t.create(partitions)
}

// Grow gives the topic more partitions.
func (t *Topic) Grow(partitions int) {
	t.t.Helper()
	resp, err := t.Admin.UpdatePartitions(Context(t.t), partitions, t.Key.Topic)
	Must(t.t, errors.Join(err, resp.Error()))
	t.awaitPartitions(partitions)
	t.client.ForceMetadataRefresh()
}

// Value is the value of the nth record that Produce puts in a partition.
func Value(partition int32, n int) string { return fmt.Sprintf("%d/%d", partition, n) }

// Produce appends n records to each of the partitions.
func (t *Topic) Produce(n int, partitions ...int32) {
	t.t.Helper()
	t.Send(t.records(n, partitions...)...)
}

func (t *Topic) records(n int, partitions ...int32) (records []*kgo.Record) {
	for _, p := range partitions {
		for range n {
			records = append(records, &kgo.Record{Topic: t.Key.Topic, Partition: p, Value: []byte(Value(p, t.produced[p]))})
			t.produced[p]++
		}
	}
	return records
}

// Send appends the records, each to its Partition.
func (t *Topic) Send(records ...*kgo.Record) {
	t.t.Helper()
	for _, r := range records {
		r.Topic = t.Key.Topic
	}
	ctx := Context(t.t)
	// ProduceSync sits out the linger of a topic that the client has yet to look up. A record for no partition has it looked up.
	t.client.ProduceSync(ctx, &kgo.Record{Topic: t.Key.Topic, Partition: -1})
	Must(t.t, t.client.ProduceSync(ctx, records...).FirstErr())
}

// Begin produces n records in a transaction, and returns the function that commits or aborts it.
func (t *Topic) Begin(n int, partition int32) (end func(commit bool)) {
	t.t.Helper()
	ctx := Context(t.t)
	client := t.Client(kgo.TransactionalID(uniqueName("txn")), kgo.TransactionTimeout(2*Patience))
	Must(t.t, client.BeginTransaction())
	Must(t.t, client.ProduceSync(ctx, t.records(n, partition)...).FirstErr())
	return func(commit bool) {
		t.t.Helper()
		before := t.HighWatermark(partition)
		Must(t.t, client.EndTransaction(ctx, kgo.TransactionEndTry(commit)))
		Await(t.t, func() error { return Want("the marker is written", t.HighWatermark(partition) > before, true) })
	}
}

// HighWatermark returns where a partition's log ends.
func (t *Topic) HighWatermark(partition int32) int64 {
	t.t.Helper()
	ends, err := t.Admin.ListEndOffsets(Context(t.t), t.Key.Topic)
	Must(t.t, errors.Join(err, ends.Error()))
	return ends[t.Key.Topic][partition].Offset
}

// DeleteBelow does what retention does.
func (t *Topic) DeleteBelow(partition int32, offset int64) {
	t.t.Helper()
	resp, err := t.Admin.DeleteRecords(Context(t.t), t.offsets(partition, offset))
	Must(t.t, errors.Join(err, resp.Error()))
}

func (t *Topic) offsets(partition int32, offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset(t.Key.Topic, partition, offset, -1)
	return offsets
}

// SetCommit does what an operator's reset does. The group must be empty.
func (t *Topic) SetCommit(partition int32, offset int64) {
	t.t.Helper()
	Must(t.t, t.Admin.CommitAllOffsets(Context(t.t), t.Key.Group, t.offsets(partition, offset)))
}

// Committed returns the group's commit, or -1.
func (t *Topic) Committed(partition int32) int64 {
	t.t.Helper()
	commits, err := t.Admin.FetchOffsets(Context(t.t), t.Key.Group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		Must(t.t, err)
	}
	if commit, ok := commits.Lookup(t.Key.Topic, partition); ok {
		return commit.At
	}
	return -1
}

// AwaitCommit returns when the group's commit is want.
func (t *Topic) AwaitCommit(partition int32, want int64) {
	t.t.Helper()
	Await(t.t, func() error { return Want("the commit", t.Committed(partition), want) })
}

// Members returns the group's member IDs in order, in either protocol. Under KIP-848 each is
// followed by "@" and its epoch, so that any rebalance shows.
func (t *Topic) Members() (members []string) {
	t.t.Helper()
	ctx := Context(t.t)
	next := kmsg.ConsumerGroupDescribeRequest{Groups: []string{t.Key.Group}}
	if resp, err := next.RequestWith(ctx, t.client); err == nil && resp.Groups[0].ErrorCode == 0 {
		for _, m := range resp.Groups[0].Members {
			members = append(members, fmt.Sprintf("%s@%d", m.MemberID, m.MemberEpoch))
		}
	} else {
		classic := kmsg.DescribeGroupsRequest{Groups: []string{t.Key.Group}}
		resp, err := classic.RequestWith(ctx, t.client)
		Must(t.t, err)
		for _, m := range resp.Groups[0].Members {
			members = append(members, m.MemberID)
		}
	}
	slices.Sort(members)
	return members
}

// Expel removes a member behind its back, as a session timeout does.
func (t *Topic) Expel(member string) {
	t.t.Helper()
	member, _, _ = strings.Cut(member, "@")
	req := kmsg.LeaveGroupRequest{Group: t.Key.Group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}}
	resp, err := req.RequestWith(Context(t.t), t.client)
	Must(t.t, err)
	if resp.ErrorCode == 0 && resp.Members[0].ErrorCode == 0 {
		return
	}
	leave := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	leave.Group, leave.MemberID, leave.MemberEpoch = t.Key.Group, member, -1
	left, err := leave.RequestWith(Context(t.t), t.client)
	Must(t.t, err)
	Must(t.t, kerr.ErrorForCode(left.ErrorCode))
}
