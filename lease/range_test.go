package lease_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

type offsets = map[int32]int64

// readToDone marks all that comes before ErrDone, and returns how many records that was and where each partition got to.
func readToDone(t *testing.T, l *lease.Lease) string {
	t.Helper()
	ctx, records, next := kt.Context(t), 0, offsets{}
	for {
		b, err := l.Poll(ctx, 0)
		if err != nil {
			kt.Is(t, err, lease.ErrDone)
			return fmt.Sprint(records, " ", next)
		}
		records, next[b.Claim.Partition()] = records+len(b.Records), b.Next
		kt.Must(t, b.Mark())
	}
}

func TestConsecutiveRangesAreExactAndKeepThePrefetch(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(2)
	topic.Produce(100, 0, 1)
	var fetched fetchCount
	p := kt.NewProcess(t, longPoll(), kgo.WithHooks(&fetched))
	for from := int64(0); from < 100; from += 20 {
		end := offsets{0: from + 20, 1: from/2 + 10}
		l := p.Lease(topic.Key, pool.Partitions(0, 1), pool.From(offsets{0: from, 1: from / 2}), pool.Until(end))
		kt.Equal(t, "the range", readToDone(t, l), fmt.Sprint(30, " ", end))
		kt.Must(t, l.Commit(ctx))
		kt.Equal(t, "the commits", fmt.Sprint(offsets{0: topic.Committed(0), 1: topic.Committed(1)}), fmt.Sprint(end))
		l.Release()
		if from == 0 {
			kt.Equal(t, "the first range has fetched all", fetched.Swap(0) >= 200, true)
		}
	}
	kt.Equal(t, "records fetched for the later ranges", fetched.Load(), 0)
}

func TestFromOutsideTheLogIsAnErrorAndIsNeverCommitted(t *testing.T) {
	t.Parallel()
	for _, from := range []int64{0, 3, 50} {
		ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(1), kt.NewProcess(t)
		topic.Produce(10, 0)
		topic.DeleteBelow(0, 5)
		_ = outOfRange(t, p.Lease(topic.Key, pool.Partitions(0), pool.From(offsets{0: from})), from, 5, 10)
		kt.Must(t, p.Close(ctx))
		kt.Equal(t, "the commit", topic.Committed(0), -1)
	}
}

func TestFromWinsOverResumeWhereItSpeaksAndARewindDoesNotGoBackToIt(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(2), kt.NewProcess(t)
	topic.Produce(20, 0, 1)
	topic.SetCommit(0, 15)
	l := p.Lease(topic.Key, pool.Partitions(0, 1), resumeAt(7), pool.From(offsets{0: 3}))
	claims := kt.Claims(t, l, 2)
	kt.Equal(t, "the starts", [2]int64{claims[0].Start(), claims[1].Start()}, [2]int64{3, 7})
	l.Release()

	l = p.Lease(topic.Key, pool.Partitions(0), pool.From(offsets{0: 3}))
	finish(t, l, 5)
	kt.Read(t, l, 5)
	kt.Must(t, l.Rewind())
	kt.Equal(t, "the offset after a rewind", kt.NextOffset(t, l), 8)
}

func TestUntilCutsInsideAGap(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(2), kt.NewProcess(t, longPoll())
	topic.Produce(2, 0)
	topic.Begin(10, 0)(false) // 2 to 12, and its marker
	topic.Produce(2, 0)
	topic.Produce(10, 1)
	topic.DeleteBelow(1, 8)
	both := pool.Partitions(0, 1)
	l := p.Lease(topic.Key, both, pool.Until(offsets{0: 7, 1: 4}))
	kt.Equal(t, "in aborted and in deleted records", readToDone(t, l), "2 map[0:7 1:4]")
	l.Release()
	kt.Equal(t, "the rest", readToDone(t, p.Lease(topic.Key, both, pool.Until(offsets{0: 15, 1: 10}))), "4 map[0:15 1:10]")
}

func TestUntilPastTheEndIsWaitedForAndAPartitionWithNoneIsNeverDone(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(2), kt.NewProcess(t, longPoll())
	topic.Produce(3, 0)
	l := p.Lease(topic.Key, pool.Partitions(0, 1), pool.Until(offsets{0: 4}))
	finish(t, l, 3)
	waiting := pollAside(t, l)
	awaitPolling(t, p)
	topic.Produce(5, 0)
	got := <-waiting
	kt.Equal(t, "the batch", fmt.Sprint(got.Start, got.Next, len(got.Records), got.err), "3 4 1 <nil>")

	waiting = pollAside(t, l)
	awaitPolling(t, p)
	kt.Must(t, l.StopAt(offsets{1: 0}))
	kt.Is(t, (<-waiting).err, lease.ErrDone)
	kt.Must(t, errors.Join(got.Mark(), l.Commit(kt.Context(t))))
	kt.Equal(t, "the commit", topic.Committed(0), 4)
}

func TestStopAtChangesUntilButNotBelowWhatWasDelivered(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(3), kt.NewProcess(t, longPoll())
	topic.Produce(30, 0)
	l := p.Lease(topic.Key, pool.Partitions(0, 1))
	finish(t, l, 10)
	kt.Says(t, l.StopAt(offsets{0: 9, 1: 0}), "partition 0", "position is already 10")
	kt.Says(t, l.StopAt(offsets{2: 5}), "partition 2", "not among those chosen")
	kt.Says(t, l.StopAt(offsets{0: -1}), "negative")
	kt.Must(t, l.StopAt(offsets{0: 15, 1: 0}))
	kt.Equal(t, "the first stop", readToDone(t, l), "5 map[0:15]")
	kt.Must(t, l.StopAt(offsets{0: 22}))
	kt.Equal(t, "the second", readToDone(t, l), "7 map[0:22]")
	l.Release()
	kt.Is(t, l.StopAt(offsets{0: 30}), lease.ErrEnded)
	kt.Says(t, p.Lease(topic.Key).StopAt(offsets{0: 30}), "needs chosen Partitions")
}

func TestAPartitionAtItsUntilStopsFetchingWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	for range 40 {
		topic.Produce(1, 0, 1)
	}
	var fetched fetchCount
	l := kt.NewProcess(t, longPoll(), kgo.FetchMaxPartitionBytes(1), kgo.WithHooks(&fetched)).Lease(topic.Key, pool.Partitions(0, 1), pool.Until(offsets{0: 1, 1: 40}))
	kt.Equal(t, "the range", readToDone(t, l), "41 map[0:1 1:40]")
	kt.Equal(t, fmt.Sprint(fetched.Load(), " records fetched is few"), fetched.Load() < 55, true)
	kt.Must(t, l.StopAt(offsets{0: 40}))
	kt.Equal(t, "the rest", readToDone(t, l), "39 map[0:40]")
}

func TestAPausedClaimIsPassedOverAndNotFetchedUntilThePauseOrTheClaimEnds(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	var fetched fetchCount
	l := kt.NewProcess(t, longPoll(), kgo.WithHooks(&fetched)).Lease(topic.Key, pool.Partitions(0, 1))
	claim := kt.Claims(t, l, 2)[0]
	claim.Pause()
	topic.Produce(5, 0, 1)
	kt.Equal(t, "the partition", kt.Read(t, l, 5)[0].Claim.Partition(), 1)
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := l.Poll(brief, 0)
	kt.Is(t, err, context.DeadlineExceeded)
	kt.Equal(t, "records fetched of the paused partition", fetched.ofZero.Load(), 0)

	claim.Unpause()
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	claim.Pause()
	kt.Must(t, claim.Rewind())
	kt.Equal(t, "the next claim's first offset", kt.NextOffset(t, l), 1)
}

func TestClaimsLagAndCatchUpOfChosenPartitionsWaitForNoGroup(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(3), kt.NewProcess(t, longPoll())
	topic.Produce(10, 0, 1, 2)
	l := p.Lease(topic.Key, pool.Partitions(1), pool.Until(offsets{1: 6}))
	kt.Equal(t, "records, up to Until", catchUp(t, l), 6)
	l.Release()
	l = p.Lease(topic.Key, pool.Partitions(1))
	kt.Equal(t, "records", catchUp(t, l), 4)
	kt.Equal(t, "the lag", fmt.Sprint(lagOf(t, l)), "[{1 10 10 10}]")
	bounds, err := l.Bounds(kt.Context(t))
	kt.Equal(t, "the bounds", fmt.Sprint(bounds, err), "map[1:{0 10}] <nil>")
	kt.Equal(t, "descriptions of the group", p.Wire.Count(kmsg.DescribeGroups)+p.Wire.Count(kmsg.ConsumerGroupDescribe), 0)
}

func TestOpenWorkThatWasKeptIsNotDeliveredAgain(t *testing.T) {
	t.Parallel()
	ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(1), kt.NewProcess(t)
	topic.Produce(10, 0)
	l := p.Lease(topic.Key)
	finish(t, l, 2)
	open := kt.Read(t, l, 5)[0]
	l.Release()

	l = p.Lease(topic.Key, pool.ResumeAll(func(context.Context, []int32) []pool.Resumption {
		return []pool.Resumption{{Read: open.Next, LeaderEpoch: &open.LeaderEpoch}}
	}))
	batches := kt.Read(t, l, 1)
	kt.Equal(t, "the empty batch and the next", [3]int64{batches[0].Start, batches[0].Next, batches[1].Records[0].Offset}, [3]int64{7, 7, 7})
	kt.Must(t, errors.Join(batches[1].Mark(), l.Commit(ctx)))
	kt.Equal(t, "the commit, behind the open work", topic.Committed(0), 2)
	kt.Must(t, errors.Join(batches[0].Claim.Mark(2, 7), l.Commit(ctx)))
	kt.Equal(t, "the commit", topic.Committed(0), 8)
}

func TestWhatIsWrongPastUntilIsForTheNextLease(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(2), kt.NewProcess(t)
	topic.Produce(20, 0)
	topic.SetCommit(0, 5)
	topic.DeleteBelow(0, 10)
	l := p.Lease(topic.Key, pool.Partitions(0, 1), pool.Until(offsets{0: 5, 1: 1}))
	waiting := pollAside(t, l)
	kt.Await(t, func() error { return kt.Want("stalled", p.Stats().Consumers[0].Partitions[0].Stalled, true) })
	topic.Produce(1, 1)
	kt.Must(t, (<-waiting).err)
	kt.Equal(t, "the rest", readToDone(t, l), "0 map[]")
	l.Release()
	_ = outOfRange(t, p.Lease(topic.Key, pool.Partitions(0, 1), pool.From(offsets{1: 1})), 5, 10, 20)
}

func TestWithNoGroupAnOffsetIsStillHeldAgainstTheLog(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t, longPoll())
	topic.Produce(10, 0)
	key := pool.Key{Topic: topic.Key.Topic, Cluster: topic.Key.Cluster}
	empty := func(at int64) *lease.Lease {
		return p.Lease(key, pool.Partitions(0), pool.From(offsets{0: at}), pool.Until(offsets{0: at}))
	}
	l := empty(1000)
	_ = outOfRange(t, l, 1000, 0, 10)
	l.Release()
	l = empty(10)
	kt.Equal(t, "an empty range at the end of the log", readToDone(t, l), "0 map[]")
	isBeyondTen(t, kt.Claims(t, l, 1)[0].Seek(kt.Context(t), 11), 11)
}
