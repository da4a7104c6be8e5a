package lease_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// catchUp marks every batch, and returns how many records there were.
func catchUp(t *testing.T, l *lease.Lease) (records int) {
	t.Helper()
	result, err := l.CatchUp(kt.Context(t), lease.LagLimits{}, func(b lease.Batch) error {
		records += len(b.Records)
		return b.Mark()
	})
	kt.Must(t, err)
	kt.Equal(t, "the target is met", result.TargetMet, true)
	return records
}

func lagOf(t *testing.T, l *lease.Lease) []lease.PartitionLag {
	t.Helper()
	lags, err := l.Lag(kt.Context(t))
	kt.Must(t, err)
	return lags
}

func TestLagTellsMarkedFromDeliveredFromWritten(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(30, 0)
	topic.Begin(5, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	finish(t, l, 10)
	kt.Read(t, l, 10)
	kt.Equal(t, "the lag", lagOf(t, l)[0], lease.PartitionLag{Marked: 10, Position: 20, End: 30})

	topic.Key.Group += "-dirty"
	dirty := kt.NewProcess(t, kgo.FetchIsolationLevel(kgo.ReadUncommitted())).Lease(topic.Key)
	kt.Equal(t, "the end under read_uncommitted", lagOf(t, dirty)[0].End, 35)
}

func TestThePositionPassesMarkersAndAbortedRecords(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Begin(10, 0)(true)
	topic.Begin(500, 0)(false)
	topic.Begin(3, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	kt.Equal(t, "records", catchUp(t, l), 10)
	kt.Must(t, l.Commit(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), 512)
	kt.Equal(t, "the lag", lagOf(t, l)[0], lease.PartitionLag{Marked: 512, Position: 512, End: 512})
}

func TestThePositionPassesAbortedRecordsWhoseMarkerIsBehindAnOpenTransaction(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	abort := topic.Begin(500, 0)
	commit := topic.Begin(3, 0)
	abort(false)
	l := kt.NewProcess(t, longPoll()).Lease(topic.Key)
	kt.Equal(t, "records", catchUp(t, l), 10)
	kt.Equal(t, "the lag", lagOf(t, l)[0], lease.PartitionLag{Marked: 510, Position: 510, End: 510})
	commit(true)
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 510)
}

func TestCompactionIsNotLoss(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1, "cleanup.policy", "compact")
	for _, key := range "aaabbbc" {
		topic.Send(&kgo.Record{Key: []byte{byte(key)}, Value: []byte("v")})
	}
	topic.Fake.Compact()
	l := kt.NewProcess(t).Lease(topic.Key)
	kt.Equal(t, "records", catchUp(t, l), 3)
	kt.Equal(t, "the mark", lagOf(t, l)[0].Marked, 7)
}

func TestCatchUpDoesNotWaitForPartitionsWithNothingToRead(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(3) // never written, emptied, and read to the end
	topic.Produce(10, 1, 2)
	topic.DeleteBelow(1, 10)
	topic.SetCommit(2, 10)
	kt.Equal(t, "records", catchUp(t, kt.NewProcess(t, longPoll()).Lease(topic.Key)), 0)
}

func TestCatchUpWaitsForTheGroupToSettle(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(2)
		topic.Produce(10, 0, 1)
		kt.Claims(t, kt.NewProcess(t, protocol).Lease(topic.Key), 2)
		kt.Equal(t, "the newcomer's records", catchUp(t, kt.NewProcess(t, protocol).Lease(topic.Key)), 10)
	})
}

func TestCatchUpReturnsForAMemberWithNoPartition(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	kt.Claims(t, kt.NewProcess(t).Lease(topic.Key), 1)
	kt.Equal(t, "records", catchUp(t, kt.NewProcess(t).Lease(topic.Key)), 0)
	kt.Equal(t, "members by then", len(topic.Members()), 2)
}

func TestCatchUpFollowsPartitionsThatComeAndGo(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(2)
		for range 5 {
			topic.Produce(10, 0, 1)
		}
		a := kt.NewProcess(t, protocol, kgo.FetchMaxPartitionBytes(1)).Lease(topic.Key)
		kt.Claims(t, a, 2)
		var rival *kt.Process
		batches := 0
		_, err := a.CatchUp(ctx, lease.LagLimits{}, func(b lease.Batch) error {
			switch batches++; batches {
			case 1:
				rival = kt.NewProcess(t, protocol)
				kt.Claims(t, rival.Lease(topic.Key), 1)
			case 3:
				kt.Must(t, rival.Close(ctx))
				kt.Claims(t, a, 2)
			}
			return b.Mark()
		})
		kt.Must(t, err)
		for _, lag := range lagOf(t, a) {
			kt.Equal(t, "the mark", lag.Marked, 50)
		}
	})
}

// slowPasses makes pass n take durations[n], or the last of them, by leaving a record for the next.
func slowPasses(t *testing.T, limits lease.LagLimits, log *slog.Logger, durations ...time.Duration) (result lease.CatchUpResult, passes int) {
	t.Helper()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(1, 0)
	p := kt.NewProcessWith(t, pool.Config{Logger: log}, pool.ConsumerConfig{})
	l := p.Lease(topic.Key)
	result, err := l.CatchUp(kt.Context(t), limits, func(lease.Batch) error {
		topic.Produce(1, 0)
		p.Clock.Advance(durations[min(passes, len(durations)-1)])
		passes++
		return seam.Of(p.Pool).Clock.Flush(t.Context())
	})
	kt.Must(t, err)
	kt.Equal(t, "what CatchUp marked itself", lagOf(t, l)[0].Marked, 0)
	return result, passes
}

func TestTheTargetIsBestEffort(t *testing.T) {
	t.Parallel()
	result, passes := slowPasses(t, lease.LagLimits{Target: 100 * time.Millisecond, Max: 2 * time.Second}, nil, 500*time.Millisecond)
	kt.Equal(t, "the result", result, lease.CatchUpResult{Lag: 500 * time.Millisecond})
	kt.Equal(t, "passes", passes, 5)
}

func TestPassesRepeatUntilTheLimitsAreMetAndLogTheirProgress(t *testing.T) {
	t.Parallel()
	var log kt.Log
	s := time.Second
	result, passes := slowPasses(t, lease.LagLimits{Target: s, Max: 4 * s}, log.Logger(), 9*s, 8*s, 5*s, 3*s, s)
	kt.Equal(t, "the result", result, lease.CatchUpResult{Lag: s, TargetMet: true})
	kt.Equal(t, "passes", passes, 5)
	kt.Equal(t, "log lines in 26 seconds", strings.Count(log.String(), "catching up"), 1)
}

func TestATryForTheTargetThatOverrunsIsGivenUp(t *testing.T) {
	t.Parallel()
	s := time.Second
	result, passes := slowPasses(t, lease.LagLimits{Target: s, Max: 4 * s}, nil, 3*s, 20*s)
	kt.Equal(t, "the result", result, lease.CatchUpResult{Lag: 3 * s})
	kt.Equal(t, "passes", passes, 2)
}

func TestCatchUpDoesNotTakeACommitBeyondTheLogForCaughtUp(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	topic.SetCommit(0, 500)
	_, err := kt.NewProcess(t).Lease(topic.Key).CatchUp(kt.Context(t), lease.LagLimits{}, lease.Batch.Mark)
	gap, ok := errors.AsType[*lease.OutOfRangeError](err)
	kt.Equal(t, "an error with both offsets", ok && gap.Offset == 500 && gap.LogEnd == 100 && gap.Claim != nil, true)
}

func TestCatchUpRetriesAFailedOffsetRequest(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	topic.Produce(10, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	fault := topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.UnknownServerError, Count: 3})
	kt.Equal(t, "records", catchUp(t, l), 10)
	kt.Equal(t, "failures", fault.Hits(), 3)
}

func TestCatchUpEndsOnErrors(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	_, err := l.CatchUp(ctx, lease.LagLimits{Target: time.Minute}, lease.Batch.Mark)
	kt.Says(t, err, "above the maximum")
	_, err = l.CatchUp(ctx, lease.LagLimits{Max: -1}, lease.Batch.Mark)
	kt.Says(t, err, "negative")
	full := errors.New("the index is full")
	_, err = l.CatchUp(ctx, lease.LagLimits{}, func(lease.Batch) error { return full })
	kt.Is(t, err, full)

	// A partition that waits for a Seek can never catch up, though Poll has said so already.
	topic.DeleteBelow(0, 5)
	kt.Must(t, l.Rewind())
	_ = outOfRange(t, l, 0, 5, 10)
	_, err = l.CatchUp(ctx, lease.LagLimits{}, lease.Batch.Mark)
	kt.Says(t, err, "out of range")
}
