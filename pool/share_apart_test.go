package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// eachIncremental leaves out the eager protocol, under which every change of the subscription ends all claims.
func eachIncremental(t *testing.T, test func(*testing.T, kgo.Opt)) {
	for name, protocol := range map[string]kgo.Opt{"classic": kgo.Balancers(kgo.CooperativeStickyBalancer()), "kip848": kgo.ServerSideBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// pollError returns the error that Poll comes to.
func pollError(t *testing.T, l *lease.Lease) (err error) {
	for ctx := kt.Context(t); err == nil; {
		_, err = l.Poll(ctx, 0)
	}
	return err
}

func TestAMissingDeletedOrUnpolledTopicCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	eachIncremental(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topics, p := kt.Context(t), kt.Start(t).NewTopics(4, 1), kt.NewProcess(t, protocol)
		sound, deleted, unpolled, late := topics[0], topics[1], topics[2], topics[3]
		unpolled.Produce(100, 0)
		deleted.Produce(1, 0)
		leases := leaseAll(t, p, topics[:3], 1)
		claim := kt.Claims(t, leases[0], 1)[0]

		missing := sound.Key
		missing.Topic += "-missing"
		_, err := p.Acquire(ctx, missing)
		kt.Is(t, err, kerr.UnknownTopicOrPartition)
		passOne(t, leases[0], sound)

		kt.Must(t, kt.Read(t, leases[1], 1)[0].Mark())
		sound.Produce(1, 0)
		kt.Must(t, kt.Read(t, leases[0], 1)[0].Mark())
		_, err = deleted.Admin.DeleteTopic(ctx, deleted.Key.Topic)
		kt.Must(t, err)
		p.Clock.Advance(time.Second) // Both marks fall due, and one is refused.
		kt.Await(t, func() error {
			p.Clock.Advance(time.Second) // The deletion may bring a rebalance, after which the commit is tried again.
			return kt.Want("the commit", sound.Committed(0), 2)
		})
		kt.Is(t, pollError(t, leases[1]), lease.ErrTopicRecreated)
		passOne(t, p.Lease(late.Key), late)

		leases[1].Release()
		kt.Must(t, p.Reap(ctx))
		kt.Claims(t, leases[0], 1)
		passOne(t, leases[0], sound)
		kt.Must(t, context.Cause(claim.Context()))
		kt.Equal(t, "the first offset of the topic that was not polled", kt.NextOffset(t, leases[2]), 0)
	})
}

// deniable returns a Process, and a way to have the first topic refused to it. On kfake its Wire plays the ACL.
func deniable(t *testing.T, topics []*kt.Topic, protocol kgo.Opt) (p *kt.Process, deny func() (restore func())) {
	first := topics[0]
	if first.Fake == nil {
		user := first.NewUser("Read topic topic-*", "Read group "+first.Key.Group)
		for _, topic := range topics {
			topic.Key.Cluster = user.Addrs
		}
		return kt.NewProcess(t, protocol, user.Option()), func() func() { return first.Deny(user) }
	}
	p = kt.NewProcess(t, protocol)
	return p, func() func() {
		p.Wire.AmendMetadata(func(resp *kmsg.MetadataResponse) {
			for i, topic := range resp.Topics {
				if topic.Topic != nil && *topic.Topic == first.Key.Topic {
					resp.Topics[i] = kmsg.MetadataResponseTopic{Topic: topic.Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code}
				}
			}
		})
		return p.Wire.Heal
	}
}

func TestATopicThatAnACLRefusesCostsTheOthersNothingAndComesBack(t *testing.T) {
	t.Parallel()
	eachIncremental(t, func(t *testing.T, protocol kgo.Opt) {
		topics := kt.Start(t).NewTopics(3, 1)
		p, deny := deniable(t, topics, protocol)
		leases := leaseAll(t, p, topics[:2], 1)
		refused, sound := kt.Claims(t, leases[0], 1)[0], kt.Claims(t, leases[1], 1)[0]
		passOne(t, leases[0], topics[0])

		restore := deny()
		kt.Await(t, func() error {
			kt.Claims(t, leases[1], 1) // Kafka will not describe a KIP-848 group while a member has the refused topic.
			return kt.Want("the refused topic's claim has ended", refused.Context().Err() != nil, true)
		})
		kt.Is(t, pollError(t, leases[0]), kerr.TopicAuthorizationFailed)
		passOne(t, leaseAll(t, p, topics[2:], 1)[0], topics[2])
		passOne(t, leases[1], topics[1])

		restore()
		topics[0].Produce(1, 0)
		ctx := kt.Context(t)
		kt.Await(t, func() error {
			b, err := leases[0].Poll(ctx, 0)
			return errors.Join(err, kt.Want("where it goes on", [2]int64{b.Start, b.Next}, [2]int64{1, 2}))
		})
		kt.Must(t, context.Cause(sound.Context()))
	})
}

func TestTheGracesOfOneMemberRunSideBySide(t *testing.T) {
	t.Parallel()
	// An eager rebalance revokes every partition in one go. It waits for the graces for longer than the test does.
	opts := []kgo.Opt{kgo.Balancers(kgo.StickyBalancer()), kgo.RebalanceTimeout(2 * kt.Patience)}
	ctx, topics := kt.Context(t), kt.Start(t).NewTopics(3, 1)
	var unmarked []lease.Batch
	for i, l := range leaseAll(t, kt.NewProcess(t, opts...), topics, 1, pool.Grace(time.Hour)) {
		topics[i].Produce(1, 0)
		unmarked = append(unmarked, kt.Read(t, l, 1)...)
	}
	kt.NewProcess(t, opts...).Lease(topics[0].Key)
	for _, b := range unmarked {
		select {
		case <-b.Claim.Revoking():
		case <-ctx.Done():
			t.Fatal("one key's grace waits for another's")
		}
	}
	for _, b := range unmarked {
		kt.Must(t, b.Mark())
	}
	for _, topic := range topics {
		topic.AwaitCommit(0, 1)
	}
}
