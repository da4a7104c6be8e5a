package lease_test

import (
	"context"
	"errors"
	"fmt"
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

// pollUntilError marks what comes before the error.
func pollUntilError(t *testing.T, l *lease.Lease) error {
	t.Helper()
	ctx := kt.Context(t)
	for {
		b, err := l.Poll(ctx, 0)
		if err != nil {
			return err
		}
		kt.Must(t, b.Mark())
	}
}

func outOfRange(t *testing.T, l *lease.Lease, offset, logStart, logEnd int64) *lease.OutOfRangeError {
	t.Helper()
	err := pollUntilError(t, l)
	got, ok := errors.AsType[*lease.OutOfRangeError](err)
	if !ok {
		t.Fatalf("got %v, want an OutOfRangeError", err)
	}
	kt.Equal(t, "the error", *got, lease.OutOfRangeError{Claim: got.Claim, Offset: offset, LogStart: logStart, LogEnd: logEnd})
	return got
}

func TestRetentionThatOvertakesTheReaderStopsThatPartitionUntilASeek(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(4)
	topic.Produce(100, 0)
	topic.SetCommit(0, 20)
	topic.DeleteBelow(0, 60)
	p := kt.NewProcess(t, longPoll())
	l := p.Lease(topic.Key)
	kt.Says(t, outOfRange(t, l, 20, 60, 100), "20", "60")

	// The others go on, with no second error in this lease.
	topic.Produce(3, 1, 2, 3)
	finish(t, l, 9)
	l.Release()

	l = p.Lease(topic.Key)
	gap := outOfRange(t, l, 20, 60, 100)
	kt.Must(t, gap.Claim.Seek(ctx, gap.LogStart))
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 60)
}

func TestRetentionInTheMiddleOfReadingIsNoticed(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	finish(t, l, 20)
	kt.Read(t, l, 5)
	topic.DeleteBelow(0, 60)
	kt.Must(t, l.Rewind())
	_ = outOfRange(t, l, 20, 60, 100)
}

func TestACommitBeyondTheLogIsAnErrorEvenUnderSkipGaps(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	topic.SetCommit(0, 500)
	_ = outOfRange(t, kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{SkipGaps: true}).Lease(topic.Key), 500, 0, 100)
}

func TestSkipGapsResumesAtTheLogStartAndCountsTheGapOnce(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	topic.SetCommit(0, 20)
	topic.DeleteBelow(0, 60)
	p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{SkipGaps: true, Options: []kgo.Opt{longPoll()}})
	l := p.Lease(topic.Key)
	for range 2 {
		b := kt.Read(t, l, 1)[0]
		kt.Equal(t, "the batch", [4]int64{b.Start, b.Skipped, b.Records[0].Offset, b.Next}, [4]int64{20, 40, 60, 61})
		kt.Must(t, l.Rewind())
	}
	kt.Equal(t, "skipped offsets", p.Stats().SkippedOffsets, 40)
}

func TestAGroupWithNoCommitStartsAtTheLogStartWithNoError(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	topic.DeleteBelow(0, 60)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	b := kt.Read(t, l, 1)[0]
	kt.Equal(t, "the batch", [3]int64{b.Claim.Start(), b.Start, b.Records[0].Offset}, [3]int64{0, 0, 60})
	kt.Equal(t, "skipped offsets", p.Stats().SkippedOffsets, 0)

	// What it has once seen, though, it must not lose in silence.
	topic.DeleteBelow(0, 80)
	kt.Must(t, l.Rewind())
	_ = outOfRange(t, l, 0, 80, 100)
}

func TestARecreatedTopicIsAnErrorAndTheNextAcquireStartsAfresh(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(1)
		topic.Produce(100, 0)
		p := kt.NewProcess(t, protocol)
		l := p.Lease(topic.Key)
		finish(t, l, 100)
		topic.Recreate(1)
		topic.Produce(150, 0)
		_, err := l.Poll(kt.Context(t), 0)
		kt.Is(t, err, lease.ErrTopicRecreated)
		l.Release()

		l = p.Lease(topic.Key)
		kt.Equal(t, "reused", l.Reused(), false)
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), 0)
	})
}

func TestAFailedOffsetFetchIsNotTakenForNoCommitAndCostsNoOtherPartition(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.StartFake(t).NewTopic(2)
	topic.Produce(10, 0, 1)
	topic.SetCommit(0, 7)
	fault := topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: topic.Key.Topic, Partitions: []int32{0}, Err: kerr.UnknownServerError, Count: -1})
	l := kt.NewProcess(t).Lease(topic.Key)
	for records, failed := 0, false; records < 10 || !failed; {
		b, err := l.Poll(ctx, 0)
		if err != nil {
			kt.Is(t, err, kerr.UnknownServerError, "partition 0")
			failed = true
			continue
		}
		kt.Equal(t, "the partition", b.Claim.Partition(), 1)
		records += len(b.Records)
	}
	fault.Remove()
	b, err := l.Poll(ctx, 1)
	for errors.Is(err, kerr.UnknownServerError) { // from a request that the broker had already answered
		b, err = l.Poll(ctx, 1)
	}
	kt.Must(t, err)
	kt.Equal(t, "the next offset", b.Records[0].Offset, 7)
}

func TestALogTruncatedUnderTheReaderEndsTheClaimAndIsAnError(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.StartFake(t).NewTopic(1)
	topic.Produce(100, 0)
	l := kt.NewProcess(t, kgo.MetadataMinAge(50*time.Millisecond)).Lease(topic.Key)
	finish(t, l, 100)
	kt.Must(t, l.Commit(ctx))
	claim := kt.Claims(t, l, 1)[0]
	topic.TruncateAt(70)
	topic.Produce(1, 0)

	_, err := l.Poll(ctx, 0)
	_, isLoss := errors.AsType[*kgo.ErrDataLoss](err)
	kt.Equal(t, "the error is data loss", isLoss, true)
	kt.Is(t, claim.Mark(0, 1), lease.ErrClaimEnded)
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 70)
	kt.Must(t, l.Commit(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), 70)
}

func TestALogThatWasTruncatedAndGrewAgainIsNoticedWhereverReadingResumes(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(*testing.T, *kt.Process, *lease.Lease){
		"at the commit": func(t *testing.T, p *kt.Process, l *lease.Lease) {
			finish(t, l, 100)
			l.Release()
			p.ReapIdle()
		},
		"at the journal's mark": func(t *testing.T, p *kt.Process, l *lease.Lease) {
			p.Wire.RefuseCommits()
			finish(t, l, 100)
			l.Release()
			p.ReapIdle()
			p.Wire.Heal()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.StartFake(t).NewTopic(1)
			topic.Produce(100, 0)
			p := kt.NewProcess(t, kgo.MetadataMinAge(50*time.Millisecond))
			pause(t, p, p.Lease(topic.Key))
			topic.TruncateAt(70)
			topic.Produce(50, 0)

			l := p.Lease(topic.Key)
			_, err := l.Poll(kt.Context(t), 0)
			kt.Says(t, err, "truncated from offset 100 to 70")
			kt.Equal(t, "the next offset", kt.NextOffset(t, l), 70)
		})
	}
}

func TestShortPollsAndOneBadLeaderDoNotStarveTheRest(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	topic.Produce(100, 0, 1)
	topic.DeleteBelow(0, 60) // So that partition 0 needs an answer that never comes.
	topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: topic.Key.Topic, Partitions: []int32{0}, Err: kerr.NotLeaderForPartition, Count: -1})
	l := kt.NewProcess(t).Lease(topic.Key)
	for round := range 3 {
		records := 0
		kt.Await(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			b, _ := l.Poll(ctx, 0)
			records += len(b.Records)
			return kt.Want(fmt.Sprint("records in round ", round), records, 100)
		})
		topic.Produce(100, 1)
	}
}

func TestOneBrokerThatHasNotHeardOfTheTopicDoesNotBreakTheConsumer(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	l := kt.NewProcess(t).Lease(topic.Key)
	kt.Claims(t, l, 1)
	fault := topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic.Key.Topic, Err: kerr.UnknownTopicOrPartition, Count: 2})
	kt.Claims(t, l, 1)
	kt.Equal(t, "stale answers", fault.Hits() > 0, true)
}

func TestADeletedTopicIsAnError(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	l := kt.NewProcess(t).Lease(topic.Key)
	kt.Claims(t, l, 1)
	_, err := topic.Admin.DeleteTopic(kt.Context(t), topic.Key.Topic)
	kt.Must(t, err)
	kt.Is(t, pollUntilError(t, l), lease.ErrTopicRecreated)
}
