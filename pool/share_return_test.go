package pool_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

func TestAStaticMemberThatReturnsWithMoreTopicsReadsThemAll(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topics, static := kt.Start(t).NewTopics(2, 1), []kgo.Opt{protocol, kgo.InstanceID("static"), longSession()}
		// The other member is first, and so the leader. A leader that returns would look at the topics by itself.
		other := topics[0].NewTopic(1)
		other.Key.Group = topics[0].Key.Group
		kt.Claims(t, kt.NewProcess(t, protocol).Lease(other.Key), 1)
		p := kt.NewProcess(t, static...)
		leaseAll(t, p, topics[:1], 1)
		kt.Must(t, p.Close(kt.Context(t)))

		for i, l := range leaseAll(t, kt.NewProcess(t, static...), topics, 1) {
			passOne(t, l, topics[i])
		}
	})
}

func TestAStaticMemberThatReturnsWithFewerTopicsGivesTheRestUp(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topics, static := kt.Start(t).NewTopics(2, 1), []kgo.Opt{protocol, kgo.InstanceID("static"), longSession()}
		topics[0].Grow(4)
		heir, p := leaseAll(t, kt.NewProcess(t, protocol), topics[:1], 4)[0], kt.NewProcess(t, static...)
		kt.Claims(t, p.Lease(topics[1].Key), 1)
		awaitShare(t, p.Lease(topics[0].Key), 4)
		kt.Must(t, p.Close(kt.Context(t)))
		kt.Equal(t, "members", len(topics[0].Members()), 2)

		kt.NewProcess(t, static...).Lease(topics[1].Key)
		kt.Claims(t, heir, 4)
	})
}

func TestProcessesThatLostTheirSessionsGetTheirPartitionsBack(t *testing.T) {
	t.Parallel()
	const partitions = 8
	c := kt.StartFake(t)
	topic, quick := c.NewTopic(partitions), quickRetries()
	share := func(l *lease.Lease) (ids string) {
		for _, claim := range kt.Claims(t, l, partitions/2) {
			ids += fmt.Sprint(claim.Partition())
		}
		return ids
	}
	first := kt.NewProcess(t, quick).Lease(topic.Key)
	kt.Claims(t, first, partitions)
	second := kt.NewProcess(t, quick).Lease(topic.Key)
	before := [2]string{share(first), share(second)}

	// Both lose what they had at a heartbeat, and neither may join again until the other has.
	claims := []*lease.Claim{kt.Claims(t, first, partitions/2)[0], kt.Claims(t, second, partitions/2)[0]}
	away := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat, kmsg.JoinGroup}, Err: kerr.IllegalGeneration, Count: -1})
	for _, claim := range claims {
		kt.Await(t, func() error { return kt.Want("the claim has ended", claim.Context().Err() != nil, true) })
	}
	away.Remove()
	kt.Equal(t, "the shares", [2]string{share(first), share(second)}, before)
}

// kfake describes a group in this way after a restart.
func TestClaimsSettleThoughTheBrokerLeavesTheSubscriptionOutOfItsDescription(t *testing.T) {
	t.Parallel()
	c := kt.StartFake(t)
	topic := c.NewTopic(1)
	l := kt.NewProcess(t).Lease(topic.Key)
	kt.Claims(t, l, 1)
	share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic.Key.Topic, Partitions: []int32{0}}}}
	member := kmsg.DescribeGroupsResponseGroupMember{MemberID: topic.Members()[0], MemberAssignment: share.AppendTo(nil)}
	c.Fake.ControlKey(kmsg.DescribeGroups.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
		resp.Groups = []kmsg.DescribeGroupsResponseGroup{{Group: topic.Key.Group, State: "Stable", Members: []kmsg.DescribeGroupsResponseGroupMember{member}}}
		return resp, nil, true
	})
	kt.Claims(t, l, 1)
}
