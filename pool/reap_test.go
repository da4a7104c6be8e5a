package pool_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func TestAConsumerIsReapedExactlyAtItsDeadlineAndNeverWhileHeld(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(1)
		p := kt.NewProcess(t, protocol)
		after := func(d time.Duration, members int) {
			t.Helper()
			p.Clock.Advance(d)
			kt.Must(t, p.Reap(kt.Context(t)))
			kt.Equal(t, "members", len(topic.Members()), members)
		}
		l := p.Lease(topic.Key)
		kt.Claims(t, l, 1)
		l.Release()
		l = p.Lease(topic.Key)
		after(24*time.Hour, 1)
		l.Release()
		kt.Equal(t, "the reap time", p.Stats().Consumers[0].ReapAt, p.Clock.Now().Add(time.Minute))
		after(time.Minute-time.Nanosecond, 1)
		after(time.Nanosecond, 0)
		kt.Equal(t, "reaped", p.Stats().Reaped, 1)
	})
}

func TestTheTimerReapsWithNoCallToReap(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Acquire().Release()
	rig.Clock.Advance(40 * time.Second)
	rig.Acquire().Release() // The timer is now set too early, and has to be set again.
	rig.Clock.Advance(40 * time.Second)
	rig.Clock.Advance(20 * time.Second)
	kt.Await(t, func() error { return kt.Want("members", rig.Members(), 0) })
}

func TestAConsumerPastItsDeadlineIsNotReused(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	for range 5 {
		l := rig.Acquire()
		kt.Equal(t, "reused", l.Reused(), false)
		kt.Equal(t, "members", rig.Members(), 1)
		l.Release()
		rig.Clock.Advance(time.Minute)
	}
}

func TestAStaticMemberLeavesWhenReapedOrEvictedAndStaysOnClose(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		p := kt.NewProcess(t, protocol, kgo.InstanceID("node-1"))
		ends := func(end func(), members int) {
			t.Helper()
			l := p.Lease(topic.Key)
			kt.Claims(t, l, 1)
			l.Release()
			end()
			kt.Equal(t, "members", len(topic.Members()), members)
		}
		ends(p.ReapIdle, 0)
		ends(func() { kt.Must(t, p.Evict(ctx, topic.Key)) }, 0)
		ends(func() { kt.Must(t, p.Close(ctx)) }, 1)
		kt.Claims(t, kt.NewProcess(t, protocol, kgo.InstanceID("node-1")).Lease(topic.Key), 1)
	})
}

func TestEvictEndsTheLeaseCommitsAndLeaves(t *testing.T) {
	t.Parallel()
	ctx, rig := kt.Context(t), pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b")
	kt.Must(t, rig.Pool.Evict(ctx, rig.Key))

	l := rig.Acquire()
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	kt.Must(t, rig.Pool.Evict(ctx, rig.Key))
	kt.Is(t, l.MarkAll(), lease.ErrEnded, "evicted")
	kt.Equal(t, "the commit and the members", [2]int64{rig.Committed(0), int64(rig.Members())}, [2]int64{1, 0})

	rig.FailCommits()
	kt.Must(t, kt.Read(t, rig.Acquire(), 1)[0].Mark())
	kt.Is(t, rig.Pool.Evict(ctx, rig.Key), lease.ErrCommitPending, "partition 0 at 2")
}

func TestAnUnusedLeaseTimesOutAndAWaitingPollIsUse(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{LeaseTimeout: 10 * time.Second}})
	l := rig.Acquire()
	polled := make(chan error)
	go func() {
		_, err := l.Poll(t.Context(), 0)
		polled <- err
	}()
	rig.AwaitRead()
	rig.Advance(time.Hour)
	rig.Produce(0, "a")
	kt.Must(t, <-polled)

	rig.Advance(9 * time.Second)
	kt.Must(t, l.Rewind())
	rig.Advance(9 * time.Second)
	kt.Equal(t, "the state", rig.Pool.Stats().Consumers[0].State, pool.Held)
	rig.Advance(time.Second)
	kt.Is(t, l.MarkAll(), lease.ErrEnded, "not used for 10s")

	next := rig.Acquire()
	defer next.Release()
	kt.Equal(t, "reused", next.Reused(), true)
	kt.Equal(t, "the next offset", kt.NextOffset(t, next), 0)
}

func TestCloseCommitsLeavesAndTurnsCallersAway(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		topic.Produce(5, 0)
		p := kt.NewProcess(t, protocol)
		l := p.Lease(topic.Key)
		kt.Must(t, kt.Read(t, l, 3)[0].Mark())
		waiting := queueUp(ctx, t, p, topic.Key)
		kt.Must(t, p.Close(ctx))
		kt.Must(t, p.Close(ctx))
		kt.Equal(t, "the commit", topic.Committed(0), 3)
		kt.Equal(t, "members", len(topic.Members()), 0)
		kt.Is(t, l.MarkAll(), lease.ErrEnded)
		_, err := p.Acquire(ctx, topic.Key)
		for _, err := range []error{err, (<-waiting).err, p.Reap(ctx), p.Evict(ctx, topic.Key)} {
			kt.Is(t, err, pool.ErrClosed)
		}
	})
}

func TestCloseListsTheMarksOfConsumersThatAreGone(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a")
	rig.FailCommits()
	l := rig.Acquire()
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	l.Release()
	rig.Advance(time.Minute)
	kt.Is(t, rig.Pool.Close(t.Context()), lease.ErrCommitPending, `topic "events", group "tasks": partition 0 at 1`)
}

// It is not parallel, so that other tests do not eat its two seconds.
func TestCloseIsBackInTimeFromABrokerThatNeverAnswers(t *testing.T) {
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(20, 0)
	var clients clientCounter
	// kfake asks for telemetry. Under the race detector, compressing twenty last reports outlasts the deadline.
	p := kt.NewProcess(t, kgo.WithHooks(&clients), kgo.DisableClientMetrics())
	var marks []string
	for i := range 20 {
		key := inGroup(topic.Key, fmt.Sprint("-", i))
		l := p.Lease(key)
		kt.Read(t, l, i+1)
		kt.Must(t, l.MarkAll())
		if i%2 == 0 {
			l.Release()
		}
		marks = append(marks, fmt.Sprintf("%q: partition 0 at %d", key.Group, i+1))
	}
	p.Wire.Silence()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	err := p.Close(ctx)
	// On a busy machine Close keeps its deadline, and the last clients stop just after it. TestMain looks for their goroutines.
	kt.Await(t, func() error { return kt.Want("clients left open", clients.open.Load(), 0) })
	deadline, _ := ctx.Deadline()
	kt.Equal(t, "done in time, give or take a busy machine", time.Since(deadline) < time.Second, true)
	kt.Is(t, err, lease.ErrCommitPending, marks...)
}
