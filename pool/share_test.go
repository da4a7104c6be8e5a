package pool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// leaseAll acquires the topics' keys side by side, and waits until each has the given number of claims.
func leaseAll(t *testing.T, p *kt.Process, topics []*kt.Topic, claims int, opts ...pool.Option) []*lease.Lease {
	t.Helper()
	ctx, leases, errs := kt.Context(t), make([]*lease.Lease, len(topics)), make([]error, len(topics))
	var acquiring sync.WaitGroup
	for i, topic := range topics {
		acquiring.Go(func() { leases[i], errs[i] = p.Acquire(ctx, topic.Key, opts...) })
	}
	acquiring.Wait()
	kt.Must(t, errors.Join(errs...))
	for _, l := range leases {
		kt.Claims(t, l, claims)
	}
	return leases
}

// passOne shows that a key works: a new record in partition 0 is the next that it reads, and is committed.
func passOne(t *testing.T, l *lease.Lease, topic *kt.Topic) {
	t.Helper()
	offset := topic.HighWatermark(0)
	topic.Produce(1, 0)
	batches := kt.Read(t, l, 1)
	b := batches[len(batches)-1]
	kt.Equal(t, "the record", fmt.Sprint(b.Records[0].Topic, "@", b.Records[0].Offset), fmt.Sprint(topic.Key.Topic, "@", offset))
	kt.Must(t, b.Mark())
	kt.Must(t, l.Commit(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), offset+1)
}

// awaitShare returns when a lease has some of its topic's partitions, but not all. How many is up to the assignor.
func awaitShare(t *testing.T, l *lease.Lease, partitions int) {
	t.Helper()
	ctx := kt.Context(t)
	kt.Await(t, func() error {
		claims, err := l.Claims(ctx)
		return errors.Join(err, kt.Want("it has some partitions but not all", 0 < len(claims) && len(claims) < partitions, true))
	})
}

func quickRetries() kgo.Opt {
	return kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })
}

// longSession keeps a member that fails to leave in its group for longer than a test waits.
func longSession() kgo.Opt { return kgo.SessionTimeout(2 * kt.Patience) }

func TestKeysThatOpenTogetherAreOneMemberWithFewConnectionsAndRebalances(t *testing.T) {
	t.Parallel()
	const keys = 24
	c := kt.Start(t)
	topics, p := c.NewTopics(keys, 1), kt.NewProcess(t)
	for i, l := range leaseAll(t, p, topics, 1) {
		passOne(t, l, topics[i])
	}
	kt.Equal(t, "members", len(topics[0].Members()), 1)
	kt.AtMost(t, "rebalances", p.Wire.Count(kmsg.SyncGroup), 4)
	opened, _ := p.Wire.Connections()
	kt.AtMost(t, "connections", opened, 5+4*len(strings.Split(c.Addrs, ","))) // Four clients, each with a seed, and the one for joins.
}

func TestKeysThatOpenOneAfterAnotherOnAFarClusterCauseFewRebalances(t *testing.T) {
	const keys = 12
	topics, p := kt.Start(t).NewTopics(keys, 1), kt.NewProcess(t)
	p.Wire.AmendMetadata(func(*kmsg.MetadataResponse) { time.Sleep(30 * time.Millisecond) })
	for _, topic := range topics {
		p.Lease(topic.Key).Release()
	}
	leaseAll(t, p, topics, 1)
	kt.AtMost(t, "rebalances", p.Wire.Count(kmsg.SyncGroup), keys/2)
}

func TestCommitsThatFallDueTogetherAreFewRequests(t *testing.T) {
	t.Parallel()
	const keys = 24
	for name, opts := range map[string][]pool.Option{"group": nil, "chosen": {pool.AllPartitions()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topics, p := kt.Start(t).NewTopics(keys, 1), kt.NewProcess(t)
			for i, l := range leaseAll(t, p, topics, 1, opts...) {
				topics[i].Produce(i+1, 0)
				for _, b := range kt.Read(t, l, i+1) {
					kt.Must(t, b.Mark())
				}
			}
			before := p.Wire.Count(kmsg.OffsetCommit)
			p.Clock.Advance(time.Second)
			for i, topic := range topics {
				topic.AwaitCommit(0, int64(i+1))
			}
			kt.AtMost(t, "requests", p.Wire.Count(kmsg.OffsetCommit)-before, keys/3)
		})
	}
}

func TestAReapedKeysPartitionsGoToAnotherProcessAndTheLastKeyClosesAll(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topics, p := kt.Start(t).NewTopics(2, 1), kt.NewProcess(t, protocol, longSession())
		topics[0].Grow(3)
		leases := []*lease.Lease{p.Lease(topics[0].Key), p.Lease(topics[1].Key)}
		passOne(t, leases[0], topics[0])
		passOne(t, leases[1], topics[1])
		heir := kt.NewProcess(t, protocol).Lease(topics[0].Key)
		awaitShare(t, heir, 3)

		leases[0].Release()
		p.ReapIdle()
		kt.Equal(t, "where the heir starts", kt.Claims(t, heir, 3)[0].Start(), 1)
		kt.Equal(t, "members", len(topics[0].Members()), 2)
		passOne(t, leases[1], topics[1])

		leases[1].Release()
		p.ReapIdle()
		kt.Equal(t, "members", len(topics[0].Members()), 1)
		kt.Await(t, func() error {
			_, open := p.Wire.Connections()
			return kt.Want("open connections", open, 0)
		})
	})
}

func TestAKeyThatClosesAndOpensAgainBesideAnotherGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topics, p := kt.Start(t).NewTopics(2, 1), kt.NewProcess(t, protocol)
		steady := p.Lease(topics[1].Key)
		for range 3 {
			p.Lease(topics[0].Key) // This one is gone before it has partitions.
			kt.Must(t, p.Evict(kt.Context(t), topics[0].Key))
			passOne(t, p.Lease(topics[0].Key), topics[0])
			kt.Must(t, p.Evict(kt.Context(t), topics[0].Key))
		}
		passOne(t, steady, topics[1])
	})
}

func TestTheMemberLeavesWhenItsLastKeyIsEvictedWhileItOpens(t *testing.T) {
	t.Parallel()
	ctx, c := kt.Context(t), kt.StartFake(t)
	topics := c.NewTopics(2, 1)
	p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: lease.Latest(), Options: []kgo.Opt{longSession()}})
	leaseAll(t, p, topics[:1], 1)
	stuck := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: topics[1].Key.Topic, Err: kerr.NotLeaderForPartition, Count: -1})
	caller, giveUp := context.WithCancel(ctx)
	waiter := queueUp(caller, t, p, topics[1].Key)
	kt.Must(t, stuck.Wait(ctx, 1))
	giveUp()
	<-waiter

	for _, topic := range topics {
		kt.Must(t, p.Evict(ctx, topic.Key))
	}
	kt.Equal(t, "members", len(topics[0].Members()), 0)
}

func TestAKeyWithOptionsHasAMemberOfItsOwnWithClustersOptionsFirst(t *testing.T) {
	t.Parallel()
	topics := kt.Start(t).NewTopics(3, 1)
	var wire kt.Wire
	p := kt.NewProcessWith(t, pool.Config{
		Cluster: func(context.Context, string) ([]kgo.Opt, error) {
			return []kgo.Opt{wire.Dialer(), kgo.HeartbeatInterval(50 * time.Millisecond), kgo.ClientID("common")}, nil
		},
		Consumer: func(_ context.Context, key pool.Key) (cfg pool.ConsumerConfig, _ error) {
			if key == topics[0].Key {
				cfg.Options = []kgo.Opt{kgo.ClientID("own")}
			}
			return cfg, nil
		},
	}, pool.ConsumerConfig{})
	leases := leaseAll(t, p, topics, 1)
	var clients []string
	for _, member := range topics[0].Members() {
		client, _, _ := strings.Cut(member, "-") // A member's ID begins with its client's.
		clients = append(clients, client)
	}
	kt.Equal(t, "the members", strings.Join(clients, " "), "common own")

	kt.Must(t, errors.Join(p.Evict(kt.Context(t), topics[1].Key), p.Evict(kt.Context(t), topics[2].Key)))
	before := wire.Count(kmsg.OffsetCommit)
	passOne(t, leases[0], topics[0])
	kt.Equal(t, "it commits through Cluster's dialer", wire.Count(kmsg.OffsetCommit) > before, true)
}

func TestClusterIsAskedAgainOnlyAfterAnErrorOrWhenAllKeysHaveClosed(t *testing.T) {
	t.Parallel()
	ctx, topics, errSealed := kt.Context(t), kt.Start(t).NewTopics(3, 1), errors.New("the vault is sealed")
	var calls atomic.Int32
	p := kt.NewProcessWith(t, pool.Config{Cluster: func(_ context.Context, cluster string) ([]kgo.Opt, error) {
		if calls.Add(1) == 1 {
			return nil, errSealed
		}
		return nil, kt.Want("the cluster", cluster, topics[0].Addrs)
	}}, pool.ConsumerConfig{})
	_, err := p.Acquire(ctx, topics[0].Key)
	kt.Is(t, err, errSealed, topics[0].Key.Topic)

	for _, l := range leaseAll(t, p, topics, 1, pool.AllPartitions()) {
		l.Release()
	}
	kt.Equal(t, "calls", calls.Load(), 2)
	p.ReapIdle()
	p.Lease(topics[0].Key)
	kt.Equal(t, "calls", calls.Load(), 3)
}

func TestTwoGroupsInOnePoolReadOnePartitionEachFromItsOwnOffset(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t, longPoll())
	topic.Produce(10, 0)
	topic.SetCommit(0, 7)
	ahead, behind := p.Lease(topic.Key), p.Lease(inGroup(topic.Key, "behind"))
	for i := range int64(10) {
		kt.Equal(t, "the offset of the one ahead", kt.NextOffset(t, ahead), 7+i)
		kt.Equal(t, "the offset of the one behind", kt.NextOffset(t, behind), i)
		topic.Produce(1, 0)
	}
}
