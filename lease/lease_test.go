package lease_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	goleak.VerifyTestMain(m)
}

// finish reads n records and marks them.
func finish(t *testing.T, l *lease.Lease, n int) {
	t.Helper()
	kt.Read(t, l, n)
	kt.Must(t, l.MarkAll())
}

// awaitPolling returns when a Poll on another goroutine is waiting for records.
func awaitPolling(t *testing.T, p *kt.Process) {
	t.Helper()
	kt.Await(t, func() error { return kt.Want("polling", p.Stats().Consumers[0].Polling, true) })
}

type polled struct {
	lease.Batch
	err error
}

func pollAside(t *testing.T, l *lease.Lease) <-chan polled {
	ctx, result := kt.Context(t), make(chan polled, 1)
	go func() {
		b, err := l.Poll(ctx, 0)
		result <- polled{b, err}
	}()
	return result
}

func TestAMarkNeverPassesUnfinishedWork(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(30, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	first, second, third := kt.Read(t, l, 10)[0], kt.Read(t, l, 10)[0], kt.Read(t, l, 5)[0]
	kt.Equal(t, "the second batch's start", second.Start, first.Next)

	kt.Must(t, errors.Join(third.Mark(), first.Mark(), l.Commit(ctx)))
	kt.Equal(t, "the commit", topic.Committed(0), 10)
	kt.Says(t, first.Claim.Mark(25, 26), "beyond the delivered 25")
	kt.Says(t, first.Claim.Mark(9, 3), "not a range")
	kt.Says(t, lease.Batch{}.Mark(), "did not come from")

	kt.Must(t, errors.Join(second.Mark(), l.Commit(ctx)))
	kt.Equal(t, "the commit", topic.Committed(0), 25)
}

func TestReuseSkipsNothingAndDoesNotRebalance(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(1)
		topic.Produce(300, 0)
		p := kt.NewProcess(t, protocol)
		l := p.Lease(topic.Key)
		finish(t, l, 100)
		unfinished := kt.Read(t, l, 50)[0]
		unfinished.Records[0].Value = []byte("the holder may change what it was given")
		members, joins := strings.Join(topic.Members(), ""), p.Wire.Count(kmsg.JoinGroup)
		l.Release()

		l = p.Lease(topic.Key)
		again := kt.Read(t, l, 1)[0]
		kt.Equal(t, "the claim's start", again.Claim.Start(), 100)
		kt.Equal(t, "the value", string(again.Records[0].Value), kt.Value(0, 100))
		kt.Equal(t, "members", strings.Join(topic.Members(), ""), members)
		kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup), joins)
	})
}

func TestReleaseKeepsThePrefetchOfWhatWasMarked(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	topic.Produce(1, 0)
	kt.Read(t, l, 1)
	topic.Produce(100, 1)
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())

	// With the broker gone, only what is prefetched can come.
	p.Wire.Silence()
	defer topic.Fake.Close()
	l.Release()
	b := kt.Read(t, p.Lease(topic.Key), 1)[0]
	kt.Equal(t, "the partition that was not rewound", b.Claim.Partition(), 1)
	kt.Equal(t, "its offset", b.Records[0].Offset, 1)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_ = p.Close(cancelled)
}

func TestRewindGoesBackToTheMarksAndEndsTheClaim(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(20, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	finish(t, l, 5)
	for range 3 {
		b := kt.Read(t, l, 15)[0]
		kt.Equal(t, "the offset", b.Records[0].Offset, 5)
		kt.Must(t, l.Rewind())
		kt.Is(t, b.Mark(), lease.ErrClaimEnded)
		kt.Is(t, b.Claim.Context().Err(), context.Canceled)
	}
}

func TestSeekMovesEitherWayAndCommits(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(50, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	for _, offset := range []int64{40, 3, 3, 4} {
		claim := kt.Claims(t, l, 1)[0]
		kt.Must(t, claim.Seek(ctx, offset))
		kt.Equal(t, "the commit", topic.Committed(0), offset)
		kt.Is(t, claim.Seek(ctx, 0), lease.ErrClaimEnded)
		b := kt.Read(t, l, 1)[0]
		kt.Equal(t, "the new claim's start", b.Claim.Start(), offset)
		kt.Equal(t, "the offset", b.Records[0].Offset, offset)
	}
	kt.Says(t, kt.Claims(t, l, 1)[0].Seek(ctx, -1), "negative")
}

func TestAnEndedLeaseIsHarmless(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(3, 0)
	p := kt.NewProcess(t)
	stale := p.Lease(topic.Key)
	b := kt.Read(t, stale, 3)[0]
	waiting := pollAside(t, stale)
	awaitPolling(t, p)
	stale.Release()
	kt.Is(t, (<-waiting).err, lease.ErrEnded)

	fresh := p.Lease(topic.Key)
	kt.Read(t, fresh, 3)
	stale.Release()
	_, pollErr := stale.Poll(ctx, 0)
	_, claimsErr := stale.Claims(ctx)
	_, lagErr := stale.Lag(ctx)
	_, catchUpErr := stale.CatchUp(ctx, lease.LagLimits{}, lease.Batch.Mark)
	for _, err := range []error{pollErr, claimsErr, lagErr, catchUpErr, stale.MarkAll(), stale.Commit(ctx), stale.Rewind(), b.Mark(), b.Claim.Seek(ctx, 1)} {
		kt.Is(t, err, lease.ErrEnded)
	}
	kt.Must(t, fresh.Commit(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), -1)
}

// With a fetch wait longer than the tests' patience, sitting it out is a failure, not a slow pass.
func longPoll() kgo.Opt { return kgo.FetchMaxWait(2 * kt.Patience) }

func TestEveryRecordArrivesOnceAcrossManyLeases(t *testing.T) {
	t.Parallel()
	const partitions, total = 16, 10_000
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(partitions)
	producer := topic.Client()
	var producing sync.WaitGroup
	defer producing.Wait()
	producing.Go(func() {
		for i := range total {
			producer.Produce(ctx, &kgo.Record{Topic: topic.Key.Topic, Partition: int32(i % partitions)}, nil)
			if i%10 == 0 {
				_ = producer.Flush(ctx)
			}
		}
	})

	p := kt.NewProcess(t, longPoll())
	next := make([]int64, partitions)
	for task := range total / 100 {
		l := p.Lease(topic.Key)
		for _, b := range kt.Read(t, l, 100) {
			for _, r := range b.Records {
				kt.Equal(t, "the offset", r.Offset, next[r.Partition])
				next[r.Partition]++
			}
		}
		kt.Must(t, l.MarkAll())
		if task%10 == 0 {
			kt.Read(t, l, 1) // Unmarked, so the next lease has to fetch it again.
		}
		l.Release()
	}
}

func TestPollWakesAfterARewindOnAQuietTopic(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(6)
	topic.Produce(1, 0)
	p := kt.NewProcess(t, longPoll())
	l := p.Lease(topic.Key)
	kt.Read(t, l, 1)
	waiting := pollAside(t, l)
	awaitPolling(t, p)
	kt.Must(t, l.Rewind())
	got := <-waiting
	kt.Must(t, got.err)
	kt.Equal(t, "the offset", got.Records[0].Offset, 0)
}

func TestARewindUnderABacklogLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const partitions, batches, size = 4, 20, 5
	topic := kt.Start(t).NewTopic(partitions)
	for range batches {
		topic.Produce(size, 0, 1, 2, 3)
	}
	// A fetch brings one batch, so the other partitions are behind at nearly every rewind.
	p := kt.NewProcess(t, longPoll(), kgo.FetchMaxPartitionBytes(1))
	next := make([]int64, partitions)
	for left := partitions * batches * size; left > 0; left -= 8 {
		l := p.Lease(topic.Key)
		for _, b := range kt.Read(t, l, 8) {
			for _, r := range b.Records {
				kt.Equal(t, "the offset", r.Offset, next[r.Partition])
				next[r.Partition]++
			}
		}
		kt.Must(t, l.MarkAll())
		if left > 8 {
			kt.Read(t, l, 1) // Unmarked, so the next lease has to fetch it again.
		}
		l.Release()
	}
}

func TestARewindDoesNotWaitForABacklogThatNeverComes(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	topic.Produce(1, 0, 1)
	topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic.Key.Topic, Partitions: []int32{1}, Err: kerr.NotLeaderForPartition, Count: -1})
	l := kt.NewProcess(t, longPoll()).Lease(topic.Key)
	kt.Read(t, l, 1)
	_, err := l.Lag(kt.Context(t)) // Now it knows that partition 1 is behind.
	kt.Must(t, err)

	// Twice, since partition 1 is owed one interruption, which brings on every seek.
	for range 2 {
		kt.Must(t, l.Rewind())
		b := kt.Read(t, l, 1)[0]
		kt.Equal(t, "the value", string(b.Records[0].Value), kt.Value(0, 0))
	}
}

func TestALeaseIsSafeForConcurrentUse(t *testing.T) {
	t.Parallel()
	const total = 4000
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(4)
	topic.Produce(total/4, 0, 1, 2, 3)
	l := kt.NewProcess(t).Lease(topic.Key)
	reading, stop := context.WithCancel(ctx)
	counts := make(chan int)
	var pollers sync.WaitGroup
	for range 4 {
		pollers.Go(func() {
			for {
				b, err := l.Poll(reading, 7)
				if err != nil {
					return
				}
				if err := errors.Join(b.Mark(), l.Commit(ctx)); err != nil {
					t.Error(err)
				}
				counts <- len(b.Records)
			}
		})
	}
	for n := 0; n < total; {
		n += <-counts
	}
	stop()
	pollers.Wait()
	for p := range int32(4) {
		kt.Equal(t, "the commit", topic.Committed(p), total/4)
	}
}

func TestTimestampsInMicrosecondsAndNanosecondsAreKept(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"producer", "zstd"} { // Apache Kafka compresses the batch itself for the second.
		topic := kt.Start(t).NewTopic(1, "message.timestamp.after.max.ms", "9223372036854775807", "compression.type", codec)
		sent := []int64{1_790_000_000_123, 1_790_000_000_123_456_789, 1_790_000_000_123_456, 1_790_000_000_123_456_790, 5}
		topic.SendAt(0, sent...)
		topic.SendAt(0, sent[1])
		var got []int64
		for _, b := range kt.Read(t, kt.NewProcess(t).Lease(topic.Key), len(sent)+1) {
			for _, r := range b.Records {
				got = append(got, r.Timestamp.UnixMilli())
			}
		}
		kt.Equal(t, "the timestamps", fmt.Sprint(got), fmt.Sprint(append(sent, sent[1])))
	}
}
