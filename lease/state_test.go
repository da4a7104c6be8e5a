package lease_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func TestAnAnnouncedClaimComesWithAnEmptyBatchAndItsState(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(3, 0)
	l := kt.NewProcess(t).Lease(topic.Key, pool.Partitions(0), pool.ResumeAll(func(context.Context, []int32) []pool.Resumption {
		return []pool.Resumption{{Next: 3, OK: true, Announce: true}}
	}))
	kt.Equal(t, "claims before the first Poll", len(l.Claimed()), 0)
	b, err := l.Poll(kt.Context(t), 0)
	kt.Must(t, err)
	kt.Equal(t, "the batch", fmt.Sprint(len(b.Records), b.Start, b.Next), "0 3 3")
	state := l.Claimed()[0]
	kt.Equal(t, "the state", fmt.Sprint(state.Claimed, state.Period != 0, state.Marked, state.Position), "true true 3 3")
	kt.Equal(t, "the state of a partition that is not owned", l.State(1), lease.PartitionState{})

	kt.Must(t, b.Claim.Rewind())
	kt.Equal(t, "the state between claims", fmt.Sprint(l.State(0).Claimed, l.State(0).Period), fmt.Sprint(false, state.Period))
}

func TestALeaseCanAskAboutPartitionsThatItDoesNotOwn(t *testing.T) {
	t.Parallel()
	topic, ctx, second := kt.Start(t).NewTopic(3), kt.Context(t), []int32{1}
	now := time.Now().UnixMilli()
	topic.SendAt(1, now-3000, now-2000, now-1000)
	topic.SetCommit(1, 2)
	l := kt.NewProcess(t).Lease(topic.Key, pool.Partitions(0))

	ends, endsErr := l.Ends(ctx, second)
	bounds, missing, boundsErr := l.TryBounds(ctx, second)
	at, atErr := l.OffsetsAt(ctx, second, lease.At(time.UnixMilli(now-2500)))
	commits, commitsErr := l.Commits(ctx, []int32{1, 2})
	kt.Must(t, errors.Join(endsErr, boundsErr, atErr, commitsErr, l.CheckEnd(ctx, 1, 3)))
	kt.Equal(t, "the answers", fmt.Sprint(ends, bounds, missing, at, commits), "map[1:3] map[1:{0 3}] [] map[1:1] map[1:2]")

	kt.Equal(t, "an offset past the end is out of range", errors.As(l.CheckEnd(ctx, 1, 4), new(*lease.OutOfRangeError)), true)
	_, err := l.OffsetsAt(ctx, second, lease.Latest())
	kt.Says(t, err, "At or Ago")
}

func TestMirrorNeedsResumeAndAnIDThatKafkaCanCarry(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	_, err := p.Acquire(kt.Context(t), topic.Key, pool.Mirror(pool.Output{}))
	kt.Says(t, err, "needs Resume")
	resume := pool.Resume(func(context.Context, int32) (int64, bool, error) { return 0, true, nil })
	_, err = p.Acquire(kt.Context(t), topic.Key, resume, pool.Mirror(pool.Output{ID: "two words"}))
	kt.Says(t, err, "letters, digits")
}
