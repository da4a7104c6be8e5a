package pool_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func chosenSets(p *kt.Process) string {
	var sets [][]int32
	for _, c := range p.Stats().Consumers {
		sets = append(sets, c.Chosen)
	}
	return fmt.Sprint(sets)
}

// fetchedFrom has a bit set for each partition that a client has had records of.
type fetchedFrom struct{ atomic.Uint32 }

func (f *fetchedFrom) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, partition int32, _ kgo.FetchBatchMetrics) {
	f.Or(1 << partition)
}

func TestChosenPartitionsAreLeasedReusedAndReapedWithNoGroupJoined(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(4)
	topic.Produce(5, 0, 1, 2, 3)
	var fetched fetchedFrom
	p := kt.NewProcess(t, kgo.WithHooks(&fetched), kgo.InstanceID("ignored"), kgo.DisableAutoCommit())
	l := p.Lease(topic.Key, pool.Partitions(3, 1))
	kt.Read(t, l, 7)
	kt.Must(t, l.MarkAll())
	l.Release()

	l = p.Lease(topic.Key, pool.Partitions(1, 3, 3, 1))
	kt.Equal(t, "reused", l.Reused(), true)
	kt.Equal(t, "the sets", chosenSets(p), "[[1 3]]")
	kt.Read(t, l, 3)
	kt.Must(t, l.MarkAll())
	l.Release()
	p.ReapIdle()
	kt.Equal(t, "reaped", p.Stats().Reaped, 1)
	kt.Equal(t, "the commits", fmt.Sprint(topic.Committed(0), topic.Committed(1), topic.Committed(2), topic.Committed(3)), "-1 5 -1 5")
	kt.Equal(t, "the partitions fetched, as bits", fetched.Load(), 0b1010)
	kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup)+p.Wire.Count(kmsg.ConsumerGroupHeartbeat), 0)
}

func TestAWrongChoiceIsAnErrorFromAcquire(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(2), kt.NewProcess(t)
	type offsets = map[int32]int64
	for want, opts := range map[string][]pool.Option{
		"no partition was chosen":           {pool.Partitions()},
		"partition -1 is negative":          {pool.Partitions(0, -1)},
		"has no partition 2":                {pool.Partitions(0, 2)},
		"has no partition 7":                {pool.AllPartitions(), pool.Until(offsets{7: 1})},
		"From needs chosen Partitions":      {pool.From(offsets{0: 1})},
		"Until needs chosen Partitions":     {pool.Until(offsets{0: 1})},
		"From names partition 1, which is":  {pool.Partitions(0), pool.From(offsets{1: 1})},
		"Until names partition 1, which is": {pool.Partitions(0), pool.Until(offsets{1: 1})},
		"the negative offset -5":            {pool.Partitions(0), pool.From(offsets{0: -5})},
		"Until 3 is before From 4":          {pool.Partitions(0), pool.From(offsets{0: 4}), pool.Until(offsets{0: 3})},
		"the grace -1ns is negative":        {pool.Grace(-1)},
	} {
		_, err := p.Acquire(ctx, topic.Key, opts...)
		kt.Says(t, err, want)
	}
	kt.Says(t, p.EvictPartitions(ctx, topic.Key), "no partition")
	p.Lease(topic.Key, pool.Partitions(0, 1))
}

func TestAKeysPartitionHasOneHolder(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(4), kt.NewProcess(t)
	low, high := p.Lease(topic.Key, pool.Partitions(0, 1)), p.Lease(topic.Key, pool.Partitions(2))
	high.Release()
	for _, overlap := range []pool.Option{pool.Partitions(1, 2), pool.AllPartitions(), {}} {
		_, err := p.TryAcquire(ctx, topic.Key, overlap)
		kt.Is(t, err, pool.ErrInUse)
	}
	kt.Equal(t, "the sets, after tries that failed", chosenSets(p), "[[0 1] [2]]")

	// A caller that waits for several is not passed by one that wants a part of them, but others go on.
	waiting := queueUp(ctx, t, p, topic.Key, pool.Partitions(1, 2))
	_, err := p.TryAcquire(ctx, topic.Key, pool.Partitions(2))
	kt.Is(t, err, pool.ErrInUse)
	p.Lease(topic.Key, pool.Partitions(3)).Release()
	low.Release()
	got := <-waiting
	kt.Must(t, got.err)
	kt.Equal(t, "the sets", chosenSets(p), "[[1 2] [3]]")

	got.Release()
	kt.Claims(t, p.Lease(topic.Key), 4)
	kt.Equal(t, "the sets, once the group chooses", chosenSets(p), "[[]]")
	_, err = p.TryAcquire(ctx, topic.Key, pool.Partitions(0))
	kt.Is(t, err, pool.ErrInUse)
}

func TestAMarkThatCouldNotBeCommittedCarriesOverToAnOverlappingSet(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(2), kt.NewProcess(t)
	topic.Produce(10, 0)
	p.Wire.RefuseCommits()
	for i, choice := range []pool.Option{pool.Partitions(0), pool.Partitions(0, 1), {}, pool.AllPartitions()} {
		l := p.Lease(topic.Key, choice)
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), int64(i))
		kt.Must(t, l.MarkAll())
		l.Release()
	}
	p.Wire.Heal()
	kt.Must(t, p.Close(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), 4)
}

func TestChosenConsumersCountTowardsTheLimit(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(4)
	var clients clientCounter
	p := kt.NewProcessApart(t, pool.Config{MaxConsumers: 2}, kgo.WithHooks(&clients))
	first, second := p.Lease(topic.Key, pool.Partitions(0)), p.Lease(topic.Key, pool.Partitions(1))
	_, err := p.TryAcquire(ctx, topic.Key, pool.Partitions(2))
	kt.Is(t, err, pool.ErrFull)
	first.Release()
	second.Release()
	p.Lease(topic.Key, pool.Partitions(1, 2))
	kt.Equal(t, "the sets, where the overlap made the room", chosenSets(p), "[[0] [1 2]]")
	p.Lease(topic.Key, pool.Partitions(3))
	kt.Equal(t, "the sets", chosenSets(p), "[[1 2] [3]]")
	kt.Equal(t, "consumers at once", clients.most.Load(), 2)
}

func TestEvictClosesAllOfAKeysConsumersAndEvictPartitionsThoseThatHaveAny(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(4), kt.NewProcess(t)
	topic.Produce(1, 0, 1, 2, 3)
	var leases []*lease.Lease
	for _, set := range [][]int32{{0, 1}, {2}, {3}} {
		l := p.Lease(topic.Key, pool.Partitions(set...))
		kt.Read(t, l, len(set))
		kt.Must(t, l.MarkAll())
		leases = append(leases, l)
	}
	kt.Must(t, p.EvictPartitions(ctx, topic.Key, 1, 9))
	kt.Is(t, leases[0].MarkAll(), lease.ErrEnded)
	kt.Equal(t, "the sets and the commit", fmt.Sprint(chosenSets(p), topic.Committed(0)), "[[2] [3]]1")

	p.Wire.RefuseCommits()
	kt.Is(t, p.Evict(ctx, topic.Key), lease.ErrCommitPending, "partition 2 at 1", "partition 3 at 1")
	kt.Equal(t, "the sets", chosenSets(p), "[]")
}

func TestACommitForChosenPartitionsIsPendingWhileTheGroupHasMembersAndSaysSo(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		topic.Produce(3, 0)
		member := kt.NewProcess(t, protocol)
		kt.Claims(t, member.Lease(topic.Key), 1)
		l := kt.NewProcess(t, protocol).Lease(topic.Key, pool.Partitions(0))
		kt.Read(t, l, 3)
		kt.Must(t, l.MarkAll())
		kt.Is(t, l.Commit(ctx), lease.ErrCommitPending, "while the group has members")
		kt.Must(t, errors.Join(member.Close(ctx), l.Commit(ctx)))
		kt.Equal(t, "the commit", topic.Committed(0), 3)
	})
}

func TestWithNoGroupNothingIsSentAndMarksLastAsLongAsThePool(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(1), kt.NewProcess(t)
	topic.Produce(10, 0)
	key := pool.Key{Topic: topic.Key.Topic, Cluster: topic.Key.Cluster}
	for want, meanwhile := range []func(){
		func() {},
		func() {},
		p.ReapIdle,
		func() { kt.Must(t, errors.Join(p.Evict(ctx, key), p.EvictPartitions(ctx, key, 0))) },
		func() { p.Lease(key, pool.AllPartitions()).Release() },
		func() { // An offset that was never checked against the log does not become a mark.
			l := p.Lease(key, pool.Partitions(0), pool.From(map[int32]int64{0: 50}))
			kt.Claims(t, l, 1)
			l.Release()
			p.ReapIdle()
		},
	} {
		meanwhile()
		l := p.Lease(key, pool.Partitions(0))
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), int64(want))
		kt.Must(t, errors.Join(l.MarkAll(), l.Commit(ctx)))
		l.Release()
	}
	p.ReapIdle()
	topic.Recreate(1)
	topic.Produce(10, 0)
	kt.Equal(t, "the first offset of another topic of that name", kt.NextOffset(t, p.Lease(key, pool.Partitions(0))), 0)
	kt.Must(t, p.Close(context.Background()))
	kt.Equal(t, "requests about a group", p.Wire.Count(kmsg.FindCoordinator)+p.Wire.Count(kmsg.OffsetFetch)+p.Wire.Count(kmsg.OffsetCommit), 0)
}

func TestAllPartitionsFollowsATopicThatGrows(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	l := p.Lease(topic.Key, pool.AllPartitions())
	kt.Claims(t, l, 1)
	topic.Grow(2)
	topic.Produce(1, 1)
	kt.Equal(t, "the value", string(kt.Read(t, l, 1)[0].Records[0].Value), kt.Value(1, 0))
	kt.Equal(t, "the set", chosenSets(p), "[[0 1]]")
}

func TestAnIdleConsumerOfAllPartitionsTakesAFromForANewOne(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	p.Lease(topic.Key, pool.AllPartitions()).Release()
	topic.Grow(2)
	topic.Produce(3, 1)
	kt.Equal(t, "the next offset", kt.NextOffset(t, p.Lease(topic.Key, pool.AllPartitions(), pool.From(map[int32]int64{1: 2}))), 2)
}

func TestEvictTakesAKeyWithNoGroupWhetherOrNotItHasAConsumer(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(1), kt.NewProcess(t)
	key := pool.Key{Topic: topic.Key.Topic, Cluster: topic.Key.Cluster}
	kt.Must(t, p.Evict(ctx, key))

	evicted, grouped := p.Lease(key, pool.Partitions(0)), p.Lease(topic.Key)
	kt.Must(t, errors.Join(p.Evict(ctx, key), p.Evict(ctx, key)))
	kt.Is(t, evicted.MarkAll(), lease.ErrEnded, "evicted")
	kt.Must(t, grouped.MarkAll())
}

func TestLogStartTakesAWarmConsumerBackToWhereTheLogStartsNow(t *testing.T) {
	t.Parallel()
	resume := pool.Resume(func(context.Context, int32) (int64, bool, error) { return pool.LogStart, true, nil })
	for _, opts := range [][]pool.Option{{resume}, {pool.AllPartitions(), pool.From(map[int32]int64{0: pool.LogStart})}} {
		topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
		topic.Produce(50, 0)
		for i, start := range []int64{0, 0, 10, 45} {
			topic.DeleteBelow(0, start)
			l := p.Lease(topic.Key, opts...)
			kt.Equal(t, "reused", l.Reused(), i > 0)
			kt.Equal(t, "the first offset", kt.NextOffset(t, l), start)
			kt.Read(t, l, int(49-start))
			kt.Must(t, errors.Join(l.MarkAll(), l.Commit(kt.Context(t))))
			kt.Equal(t, "the commit", topic.Committed(0), 50)
			l.Release()
		}
	}
}
