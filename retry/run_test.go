package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func TestARecordIsTriedInPlaceThenThroughEachDelayThenDeadLettered(t *testing.T) {
	s := newSource(t, 2)
	s.Produce(2, 0)
	m := s.run(retry.Config{Delays: []time.Duration{time.Minute, time.Hour, time.Minute}}, failing("0/0"))
	began := m.Clock.Now()

	var elapsed time.Duration
	for i, wait := range []time.Duration{time.Second, 2 * time.Second, time.Minute, time.Hour, time.Minute} {
		m.awaitLog("will try again", i+1)
		if i >= 2 {
			m.awaitDelivery(s.name(fmt.Sprint("retry-", wait.Milliseconds())), int64(i/2))
		}
		// A record's trip through the other partition gives an early retry the time to show itself.
		m.advance(wait - time.Nanosecond)
		s.Produce(1, 1)
		m.awaitCalls("1/", i+1)
		m.advance(time.Nanosecond)
		elapsed += wait
		c := m.awaitCalls("0/0", i+2)[i+1]
		kt.Equal(t, "the time of the retry", c.at.Sub(began), elapsed)
		kt.Equal(t, "the retry's place", fmt.Sprint(c.Topic, c.Partition, c.Offset), fmt.Sprint(s.Key.Topic, 0, 0))
	}

	dead := s.read(s.name("dlt"), 1)[0]
	kt.Equal(t, "the coming attempt", header(t, dead, "retry_topic-attempts"), int32Bytes(7))
	first := s.read(s.name("retry-60000"), 2)[0]
	kt.Equal(t, "the coming attempt", header(t, first, "retry_topic-attempts"), int32Bytes(4))
	kt.Equal(t, "the due time", header(t, first, "retry_topic-backoff-timestamp"), int64Bytes(began.Add(63*time.Second).UnixMilli()))
	m.stop()
	kt.Equal(t, "the order", m.values("0/"), "0/0 0/0 0/0 0/1 0/0 0/0 0/0")
	kt.Equal(t, "the commit", s.Committed(0), 2)
	kt.Equal(t, "retries", seam.Of(m.Pool).Events.Count(events.Retried), 5)
	kt.Equal(t, "dead letters", seam.Of(m.Pool).Events.Count(events.DeadLettered), 1)
}

func TestARetryThatSucceedsIsCommittedAndSeenByNoOtherGroup(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	var tries atomic.Int32
	cfg := retry.Config{Attempts: 1, Delays: []time.Duration{0}}
	m := s.run(cfg, func(context.Context, *kgo.Record) error {
		if tries.Add(1) == 1 {
			return errBroken
		}
		return nil
	})
	m.awaitMark(s.name("retry-0"), 0, 1)
	m.stop()
	s.read(s.name("dlt"), 0)
	kt.Equal(t, "the source's end", s.HighWatermark(0), 1)
	commits, err := s.Admin.FetchOffsets(kt.Context(t), s.Key.Group+"/"+s.name("retry-0"))
	kt.Must(t, err)
	kt.Equal(t, "the retry topic's commit", commits[s.name("retry-0")][0].At, 1)
	for _, c := range m.Stats().Consumers {
		kt.Equal(t, "the state of "+c.Key.Topic, c.State, pool.Idle)
	}
}

func TestPermanentSkipsEveryRetry(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := s.run(retry.Config{Delays: []time.Duration{time.Minute}}, func(context.Context, *kgo.Record) error {
		return fmt.Errorf("decoding: %w", retry.Permanent(errBroken))
	})
	kt.Equal(t, "the message", header(t, s.read(s.name("dlt"), 1)[0], "kafka_exception-message"), "decoding: broken")
	m.awaitCalls("", 1)
	kt.Is(t, retry.Permanent(errBroken), errBroken)
	kt.Must(t, retry.Permanent(nil))
}

func TestAPanicIsAFailure(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(3, 0)
	m := s.run(retry.Config{Attempts: 1}, func(_ context.Context, r *kgo.Record) error {
		switch r.Offset {
		case 0:
			panic("out of cheese")
		case 1:
			return (*fs.PathError)(nil) // It panics when it is looked at.
		}
		return nil
	})
	kt.Says(t, errors.New(header(t, s.read(s.name("dlt"), 2)[0], "kafka_exception-message")), "panic: out of cheese", "run_test.go")
	m.awaitMark(s.Key.Topic, 0, 3)
}

func TestAHandlerThatEndsItsGoroutineStopsRun(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := s.run(retry.Config{}, func(context.Context, *kgo.Record) error { runtime.Goexit(); return nil })
	kt.Says(t, m.wait(), "Goexit")
	kt.Equal(t, "the commit", s.Committed(0), -1)
}

func TestAWaitingPartitionHoldsUpNoOtherAndStopsBeingRead(t *testing.T) {
	s := newSource(t, 2)
	var mended atomic.Bool
	m := s.run(retry.Config{}, func(_ context.Context, r *kgo.Record) error {
		if r.Partition == 0 && !mended.Load() {
			return errBroken
		}
		return nil
	}, kgo.FetchMaxPartitionBytes(1), kgo.FetchMaxWait(20*time.Millisecond))
	const n = 30
	var want []string
	for i := range n {
		s.Produce(1, 0)
		s.Produce(1, 1)
		m.awaitCalls("1/", i+1)
		want = append(want, kt.Value(0, i))
	}
	m.awaitLog("will try again", 1)
	if waiting := m.partitions(s.Key.Topic)[0]; waiting.Position > 5 || waiting.Marked != 0 {
		t.Fatalf("the waiting partition was read on, or marked: %+v", waiting)
	}
	mended.Store(true)
	m.advance(time.Second)
	m.awaitMark(s.Key.Topic, 0, n)
	kt.Equal(t, "the order", m.values("0/"), "0/0 "+strings.Join(want, " "))
}

func TestOffsetsWithNoRecordAreMarked(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(2, 0)
	s.DeleteBelow(0, 2)
	s.Begin(2, 0)(true)
	s.Begin(3, 0)(false)
	s.Produce(2, 0)
	s.Begin(1, 0)(false)
	m := s.run(retry.Config{Attempts: 2}, failing("0/8"))
	m.awaitLog("will try again", 1)
	m.awaitMark(s.Key.Topic, 0, 10)
	m.advance(time.Second)
	m.awaitMark(s.Key.Topic, 0, 13)
	m.stop()
	kt.Equal(t, "the commit", s.Committed(0), 13)
	kt.Equal(t, "the calls", m.values(""), "0/2 0/3 0/7 0/8 0/8")
}

func TestStoppingIsNoFailureOfTheRecord(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(3, 0)
	m := s.run(retry.Config{Attempts: 1}, func(ctx context.Context, r *kgo.Record) error {
		if r.Offset == 1 {
			<-ctx.Done()
		}
		return retry.Permanent(ctx.Err())
	})
	m.awaitCalls("", 2)
	m.stop()
	kt.Equal(t, "the commit", s.Committed(0), 1)
	s.read(s.name("dlt"), 0)

	m.run(s.Key, retry.Config{}, succeed).awaitMark(s.Key.Topic, 0, 3)
	kt.Equal(t, "the calls", m.values(""), "0/0 0/1 0/1 0/2")
}

func TestACommitThatFailsAtTheEndIsAnError(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := s.run(retry.Config{}, succeed)
	m.awaitMark(s.Key.Topic, 0, 1)
	s.refuseCommits(m.Wire)
	m.cancel()
	kt.Is(t, m.wait(), lease.ErrCommitPending, "partition 0 at 1")
}

func TestRunEndsWithAnyOfItsLeases(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := s.run(retry.Config{}, failing("0/0"))
	m.awaitLog("will try again", 1)
	replays := pool.Key{Topic: s.name("replay"), Group: s.Key.Group + "/" + s.name("replay"), Cluster: s.Addrs}
	kt.Must(t, m.Evict(kt.Context(t), replays))
	kt.Is(t, m.wait(), lease.ErrEnded, "evicted")
}

func TestRunStopsWhenRetentionHasOvertakenIt(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(5, 0)
	s.SetCommit(0, 1)
	s.DeleteBelow(0, 3)
	err := s.run(retry.Config{}, succeed).wait()
	if gap, ok := errors.AsType[*lease.OutOfRangeError](err); !ok || gap.Offset != 1 || gap.LogStart != 3 {
		t.Fatalf("got %v, want the gap from 1 to 3", err)
	}
}

func TestALongWaitIsUseOfTheLease(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := newMember(t, pool.Config{LeaseTimeout: time.Second}, pool.ConsumerConfig{})
	m.run(s.Key, retry.Config{Attempts: 2, Backoff: time.Hour}, failing("0/0"))
	m.awaitLog("will try again", 1)
	m.advance(time.Hour)
	m.awaitMark(s.Key.Topic, 0, 1)
	m.stop()
}

func TestRetriesAreReadFromTheStartUnderLatest(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	s.create(s.name("retry-0"))
	s.put(s.name("retry-0"), record("left over"))
	m := newMember(t, pool.Config{}, pool.ConsumerConfig{Start: lease.Latest()})
	m.run(s.Key, retry.Config{Delays: []time.Duration{0}}, succeed)
	m.awaitCalls("left over", 1)
	m.awaitMark(s.Key.Topic, 0, 1)
	kt.Equal(t, "the calls", m.values(""), "left over")
}

func TestFailuresCauseNoRebalanceOfAStaticMember(t *testing.T) {
	s := newSource(t, 1)
	var m *member
	m = newMember(t, pool.Config{Consumer: func(_ context.Context, key pool.Key) (pool.ConsumerConfig, error) {
		return pool.ConsumerConfig{Options: []kgo.Opt{m.Wire.Dialer(), kgo.InstanceID("host-1")}}, kt.Want("the key", key, s.Key)
	}}, pool.ConsumerConfig{})
	m.run(s.Key, retry.Config{Attempts: 1, Delays: []time.Duration{0}}, failing("0/0", "0/1"))
	s.Produce(1, 0)
	s.read(s.name("dlt"), 1)
	m.awaitDelivery(s.name("replay"), 0)
	joins := m.Wire.Count(kmsg.JoinGroup)
	s.Produce(1, 0)
	s.read(s.name("dlt"), 2)
	kt.Equal(t, "joins", m.Wire.Count(kmsg.JoinGroup), joins)
	kt.Equal(t, "members of the source's group", len(s.Members()), 1)
	m.stop()
}

func TestAPoolWithTooLittleRoomIsAnError(t *testing.T) {
	s := newSource(t, 1)
	m := newMember(t, pool.Config{MaxConsumers: 2}, pool.ConsumerConfig{})
	m.run(s.Key, retry.Config{Delays: []time.Duration{time.Second, time.Second}}, succeed)
	kt.Is(t, m.wait(), pool.ErrFull, "3 consumers", "MaxConsumers")

	s.Produce(1, 0)
	m.run(s.Key, retry.Config{}, succeed).awaitCalls("", 1)
}

func TestABadConfigIsRefusedBeforeAnythingOpens(t *testing.T) {
	t.Parallel()
	p := kt.NewProcess(t)
	key := pool.Key{Topic: "a", Group: "b", Cluster: kt.Start(t).Addrs}
	for _, c := range []struct {
		cfg  retry.Config
		says string
	}{
		{retry.Config{Attempts: -1}, "Attempts"},
		{retry.Config{Backoff: -1}, "Backoff"},
		{retry.Config{Delays: []time.Duration{-1}}, "Delays"},
		{retry.Config{DeadLetterTopic: "a"}, "would loop"},
		{retry.Config{DeadLetterTopic: "a-b-replay"}, "would loop"},
		{retry.Config{DeadLetterTopic: "a-b-retry-1000", Delays: []time.Duration{time.Second}}, "would loop"},
		{retry.Config{DeadLetterTopic: "dead letters"}, "not a legal topic name"},
	} {
		kt.Says(t, retry.Run(kt.Context(t), p.Pool, key, c.cfg, succeed), c.says)
	}
	kt.Says(t, retry.Run(kt.Context(t), p.Pool, key, retry.Config{}, nil), "handler")
	key.Group = strings.Repeat("g", 1025)
	kt.Says(t, retry.Run(kt.Context(t), p.Pool, key, retry.Config{}, succeed), "1025 bytes")
	kt.Equal(t, "connections", p.Wire.Count(kmsg.ApiVersions), 0)
}

func TestRecordsThatWaitInTheTopicOfARemovedDelayAreStillTried(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(1, 0)
	m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{time.Minute}}, failing("0/0"))
	m.awaitMark(s.Key.Topic, 0, 1)
	m.stop()
	s.put(s.name("retry-60000"), record("another program's"))
	m.advance(time.Minute)
	m.run(s.Key, retry.Config{Attempts: 1}, succeed).awaitMark(s.name("retry-60000"), 0, 2)
	m.stop()
	kt.Equal(t, "the calls", m.values(""), "0/0 0/0")

	m.ReapIdle()
	s.Produce(1, 0)
	m.run(s.Key, retry.Config{}, succeed).awaitCalls("0/1", 1)
	kt.Equal(t, "consumers, once it is drained", len(m.Stats().Consumers), 2)
}
