package lease_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// turn is one task of 100 records on partition 0. It returns the first one's offset.
func turn(t *testing.T, p *kt.Process, key pool.Key, opts ...pool.Option) int64 {
	t.Helper()
	l := p.Lease(key, append(opts, pool.Partitions(0))...)
	defer l.Release()
	first := kt.Read(t, l, 100)[0].Records[0].Offset
	kt.Must(t, errors.Join(l.MarkAll(), l.Commit(kt.Context(t))))
	return first
}

// rivals returns two processes and a topic of 1,000 records.
func rivals(t *testing.T) (a, b *kt.Process, topic *kt.Topic) {
	topic = kt.Start(t).NewTopic(1)
	topic.Produce(1000, 0)
	return kt.NewProcess(t), kt.NewProcess(t), topic
}

func TestATurnAtAChosenPartitionBeginsWhereTheLastOneEnded(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]pool.Option{
		"with no option":                   {},
		"with a Resume that has no answer": pool.Resume(func(context.Context, int32) (int64, bool, error) { return 0, false, nil }),
	} {
		a, b, topic := rivals(t)
		for i, p := range []*kt.Process{a, b, b, b, a} {
			kt.Equal(t, "the start, "+name, turn(t, p, topic.Key, option), int64(100*i))
		}
		kt.Equal(t, "the commit", topic.Committed(0), 500)
		kt.Equal(t, "the start of a claim", kt.Claims(t, b.Lease(topic.Key, option, pool.Partitions(0)), 1)[0].Start(), 500)
	}
}

func TestATurnFollowsACommitThatWasMovedBack(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	turn(t, a, topic.Key)
	topic.SetCommit(0, 30)
	kt.Equal(t, "the start", turn(t, a, topic.Key), 30)
}

// thawed is a context as a process finds it on waking: its deadline has passed, and its timer has yet to fire.
type thawed struct{ context.Context } //nolint:containedctx // It is one.

func (thawed) Deadline() (time.Time, bool) { return time.Now().Add(-time.Minute), true }

// What it saw of the group's commit may be from before the freeze.
func TestACommitThatWakesPastItsDeadlineIsNotSent(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	turn(t, a, topic.Key)
	l := a.Lease(topic.Key, pool.Partitions(0))
	kt.Read(t, l, 100)
	kt.Must(t, l.MarkAll())
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	kt.Is(t, l.Commit(thawed{ctx}), lease.ErrCommitPending)
}

func TestAMarkThatIsCommittedLateDoesNotMoveARivalsCommitBack(t *testing.T) {
	t.Parallel()
	fails := func(t *testing.T, a *kt.Process, l *lease.Lease) {
		a.Wire.RefuseCommits()
		kt.Is(t, l.Commit(kt.Context(t)), lease.ErrCommitPending)
		l.Release()
		a.Wire.Heal()
	}
	releases := func(_ *testing.T, _ *kt.Process, l *lease.Lease) { l.Release() }
	waits := func(t *testing.T, a *kt.Process, _ *lease.Lease) { advance(t, a, 20*time.Second) }
	type step func(*testing.T, *kt.Process, *lease.Lease)
	for name, c := range map[string]struct {
		option        pool.Option
		before, after step // the rival's turns
	}{
		"in the background": {before: releases, after: waits},
		"after a From":      {pool.From(offsets{0: 0}), releases, waits},
		"by a retry":        {before: fails, after: waits},
		"by the reaper":     {before: fails, after: func(_ *testing.T, a *kt.Process, _ *lease.Lease) { a.ReapIdle() }},
		"from the journal": {before: func(t *testing.T, a *kt.Process, l *lease.Lease) {
			a.Wire.RefuseCommits()
			l.Release()
			a.ReapIdle()
			a.Wire.Heal()
		}, after: waits},
		"by a slow holder": {before: func(*testing.T, *kt.Process, *lease.Lease) {}, after: func(t *testing.T, _ *kt.Process, l *lease.Lease) {
			kt.Must(t, l.Commit(kt.Context(t)))
			l.Release()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := rivals(t)
			l := a.Lease(topic.Key, pool.Partitions(0), c.option)
			finish(t, l, 100)
			c.before(t, a, l)
			for range 3 {
				turn(t, b, topic.Key)
			}
			c.after(t, a, l)
			kt.Equal(t, "the commit", topic.Committed(0), 300)
			kt.Equal(t, "the next start", turn(t, a, topic.Key), 300)
			kt.Must(t, a.Close(kt.Context(t)))
		})
	}
}

func TestAPendingMarkStandsIfNobodyElseHadATurn(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	l := a.Lease(topic.Key, pool.Partitions(0))
	finish(t, l, 100)
	l.Release()
	kt.Equal(t, "the start", turn(t, a, topic.Key), 100)
}

func TestAHoldersOwnFromResumeOrSeekMovesACommitBack(t *testing.T) {
	t.Parallel()
	a, b, topic := rivals(t)
	turn(t, a, topic.Key)
	for _, option := range []pool.Option{pool.From(offsets{0: 100}), resumeAt(100)} {
		turn(t, b, topic.Key, pool.From(offsets{0: 700}))
		kt.Equal(t, "the start", turn(t, a, topic.Key, option), 100)
		kt.Equal(t, "the commit", topic.Committed(0), 200)
	}
	l := a.Lease(topic.Key, pool.Partitions(0))
	claim := kt.Claims(t, l, 1)[0]
	a.Wire.RefuseCommits()
	kt.Is(t, claim.Seek(kt.Context(t), 5), lease.ErrCommitPending)
	l.Release()
	a.Wire.Heal()
	advance(t, a, 20*time.Second)
	kt.Equal(t, "the commit, after the retry of a Seek", topic.Committed(0), 5)
}

func TestAHandOffAsksForTheCommitOnlyIfNothingElseSaysWhereToBegin(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	noGroup := pool.Key{Topic: topic.Key.Topic, Cluster: topic.Key.Cluster}
	for _, c := range []struct {
		key  pool.Key
		opts []pool.Option
		want int
	}{
		{topic.Key, []pool.Option{pool.Partitions(0)}, 1},
		{topic.Key, []pool.Option{pool.Partitions(0), pool.From(offsets{0: 20})}, 0},
		{topic.Key, []pool.Option{pool.Partitions(0), resumeAt(20)}, 0},
		{noGroup, []pool.Option{pool.Partitions(0)}, 0},
		{topic.Key, nil, 0},
	} {
		var before int
		for range 2 { // The first may open the consumer.
			before = a.Wire.Count(kmsg.OffsetFetch)
			l := a.Lease(c.key, c.opts...)
			kt.Read(t, l, 1)
			l.Release()
		}
		kt.Equal(t, "requests", a.Wire.Count(kmsg.OffsetFetch)-before, c.want)
	}
}

func TestARivalsCommitAtTheOffsetOfAStrayIsNotMended(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	strayAt10(t, p, topic, pool.Partitions(0))
	topic.SetCommit(0, 10)
	advance(t, p, 5*time.Second)
	advance(t, p, time.Second)
	kt.Equal(t, "the commit", topic.Committed(0), 10)
}

func TestEachTryOfACommitLooksFirst(t *testing.T) {
	t.Parallel()
	for _, failure := range []string{"the connection breaks", "the coordinator has moved"} {
		for rivals, want := range map[int]int64{0: 100, 1: 300} {
			topic := kt.StartFake(t).NewTopic(1)
			topic.Produce(300, 0)
			l := kt.NewProcess(t).Lease(topic.Key, pool.Partitions(0))
			finish(t, l, 100)
			var struck atomic.Bool
			topic.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
				if struck.Swap(true) {
					return nil, nil, false
				}
				for range rivals {
					topic.Fake.SleepControl(func() { topic.SetCommit(0, 300) })
				}
				if failure == "the connection breaks" {
					return nil, net.ErrClosed, true
				}
				resp, asked := req.ResponseKind().(*kmsg.OffsetCommitResponse), req.(*kmsg.OffsetCommitRequest).Topics[0]
				resp.Topics = []kmsg.OffsetCommitResponseTopic{{
					Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.NotCoordinator.Code}},
				}}
				return resp, nil, true
			})
			kt.Must(t, l.Commit(kt.Context(t)))
			kt.Equal(t, "the commit after "+failure, topic.Committed(0), want)
		}
	}
}

func TestGoingToTheLogsStartLeavesTheCommitUntilThereIsAMark(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	turn(t, a, topic.Key)
	topic.DeleteBelow(0, 8)
	l := a.Lease(topic.Key, pool.Partitions(0), pool.From(offsets{0: pool.LogStart}))
	kt.Read(t, l, 1)
	kt.Must(t, l.Commit(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), 100)
}

func TestTheLogsStartIsForOneLeaseInAGroupToo(t *testing.T) {
	t.Parallel()
	a, _, topic := rivals(t)
	topic.SetCommit(0, 700)
	l := a.Lease(topic.Key, pool.Resume(func(context.Context, int32) (int64, bool, error) { return pool.LogStart, true, nil }))
	kt.Claims(t, l, 1)
	l.Release()
	l = a.Lease(topic.Key)
	kt.Read(t, l, 10)
	kt.Must(t, errors.Join(l.MarkAll(), l.Commit(kt.Context(t))))
	kt.Equal(t, "the commit", topic.Committed(0), 710)
}

func TestAStartThatIsCommittedLateDoesNotJumpARivalsCommit(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	latest := func() *kt.Process {
		return kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: lease.Latest()})
	}
	a, b := latest(), latest()
	b.Lease(topic.Key, pool.Partitions(0)).Release() // B's Latest is 0.
	topic.Produce(1000, 0)
	a.Wire.RefuseCommits()
	l := a.Lease(topic.Key, pool.Partitions(0)) // A's is 1000.
	_, err := l.Poll(kt.Context(t), 0)
	kt.Is(t, err, lease.ErrCommitPending)
	l.Release()
	kt.Equal(t, "B's start", turn(t, b, topic.Key), 0)
	a.Wire.Heal()
	advance(t, a, 20*time.Second)
	kt.Equal(t, "the commit", topic.Committed(0), 100)
	kt.Equal(t, "A's start", turn(t, a, topic.Key), 100)
}

func TestAFromThatGoesBackStandsWithNoCommitBeforeTheRelease(t *testing.T) {
	t.Parallel()
	a, b, topic := rivals(t)
	turn(t, a, topic.Key)
	for range 3 {
		turn(t, b, topic.Key)
	}
	// Nobody has a turn after this one.
	l := a.Lease(topic.Key, pool.Partitions(0), pool.From(offsets{0: 0}))
	finish(t, l, 50)
	l.Release()
	kt.Equal(t, "the next start", turn(t, a, topic.Key), 50)
}

func TestAMarkFromAnEarlierTurnDoesNotUndoARivalsMoveBack(t *testing.T) {
	t.Parallel()
	a, b, topic := rivals(t)
	topic.SetCommit(0, 500)
	l := a.Lease(topic.Key, pool.Partitions(0), pool.From(offsets{0: 500}))
	finish(t, l, 100)
	l.Release()
	turn(t, b, topic.Key, pool.From(offsets{0: 0}))
	advance(t, a, 20*time.Second)
	kt.Equal(t, "B's next start", turn(t, b, topic.Key), 100)
}
