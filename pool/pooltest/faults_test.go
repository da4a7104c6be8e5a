package pooltest_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func partitionsOwned(rig *pooltest.Rig) (n int) {
	for _, c := range rig.Pool.Stats().Consumers {
		n += len(c.Partitions)
	}
	return n
}

func TestALostSessionEndsOnePoolsClaimsWithNoGraceOrCommit(t *testing.T) {
	first := pooltest.New(t, pooltest.Config{Partitions: 2})
	second := first.AddPool(pool.Config{})
	a, b := first.Acquire(), second.Acquire(pool.Grace(time.Hour))
	defer a.Release()
	defer b.Release()
	first.AwaitRebalance()
	kept := kt.Claims(t, a, 1)[0]
	first.Produce(1, "marked", "unmarked")
	kt.Must(t, kt.Read(t, b, 1)[0].Mark())

	for range 2 {
		batch := kt.Read(t, b, 1)[0]
		kt.Equal(t, "the record", string(batch.Records[0].Value), "unmarked")
		second.LoseSession()
		kt.Is(t, context.Cause(batch.Claim.Context()), lease.ErrLost)
		kt.Must(t, kept.Context().Err())
		kt.Equal(t, "partitions after joining again", partitionsOwned(second), 1)
		kt.Equal(t, "the commit", first.Committed(1), -1)
	}
}

func TestDeletedRecordsAreAGapForTheNextConsumer(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b", "c", "d")
	l := rig.Acquire()
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	kt.Must(t, rig.Pool.Evict(t.Context(), rig.Key))

	rig.DeleteRecords(0, 3)
	l = rig.Acquire()
	defer l.Release()
	_, err := l.Poll(kt.Context(t), 0)
	gap, ok := errors.AsType[*lease.OutOfRangeError](err)
	kt.Equal(t, "a gap from 1 to 3", ok && gap.Offset == 1 && gap.LogStart == 3, true)
}

func TestAnOutageEndsEverySessionAndKeepsRecordsAndCommits(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 2})
	orders := rig.AddTopic("orders", 1)
	l, other := rig.Acquire(), orders.Acquire()
	defer l.Release()
	defer other.Release()
	rig.TakePartition(1)
	for round := range int64(2) {
		rig.Produce(0, "before")
		batch := kt.Read(t, l, 1)[0]
		kt.Must(t, batch.Mark())

		rig.StopBroker()
		rig.StopBroker()
		kt.Is(t, context.Cause(batch.Claim.Context()), lease.ErrLost)
		kt.Equal(t, "partitions during the outage", partitionsOwned(rig), 0)
		rig.Produce(0, "during")

		rig.StartBroker()
		kt.Equal(t, "partitions after it", partitionsOwned(rig), 2)
		kt.Equal(t, "members", rig.Members(), 2)
		rig.StartBroker()
		rig.Advance(time.Second)
		kt.Equal(t, "the commit of the mark from before", rig.Committed(0), 2*round+1)
		batch = kt.Read(t, l, 1)[0]
		kt.Equal(t, "the next record", string(batch.Records[0].Value), "during")
		kt.Must(t, batch.Mark())
	}
}

func TestChosenPartitionsOutlastAnOutageAndMeetWhatWasDeletedInIt(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	l := rig.Acquire(pool.Partitions(0))
	defer l.Release()
	rig.Produce(0, "a")
	batch := kt.Read(t, l, 1)[0]
	rig.StopBroker()
	rig.Produce(0, "b", "c")
	rig.DeleteRecords(0, 2)
	rig.StartBroker()
	kt.Must(t, errors.Join(batch.Mark(), l.Commit(t.Context())))
	kt.Equal(t, "the commit", rig.Committed(0), 1)
	_, err := l.Poll(kt.Context(t), 0)
	kt.Says(t, err, "offset 1", "deleted unread")
}

func TestAMemberMeetsWhatWasDeletedInAnOutage(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	l := rig.Acquire()
	defer l.Release()
	rig.Produce(0, "a")
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	rig.StopBroker()
	rig.Produce(0, "b", "c")
	rig.DeleteRecords(0, 2)
	rig.StartBroker()
	_, err := l.Poll(kt.Context(t), 0)
	kt.Says(t, err, "offset 1", "deleted unread")
}

func TestAConsumerThatClosedInAnOutageDoesNotHoldUpItsGroup(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Acquire().Release()
	rig.StopBroker()
	rig.Advance(time.Minute)
	_, err := rig.Pool.Acquire(kt.Context(t), rig.Key)
	kt.Says(t, err, "cannot reach a broker", "refused")

	rig.StartBroker()
	kt.Equal(t, "members", rig.Members(), 0)
	rig.Acquire().Release()
	rig.StopBroker() // A test may end like this.
}

func TestAFaultThatCannotHappenFailsTheTestAtOnce(t *testing.T) {
	for want, misuse := range map[string]func(*pooltest.Rig){
		"no session to lose":           (*pooltest.Rig).LoseSession,
		"partition 1 does not exist":   func(rig *pooltest.Rig) { rig.DeleteRecords(1, 0) },
		"below offset -1":              func(rig *pooltest.Rig) { rig.DeleteRecords(0, -1) },
		"partition 0 runs from 0 to 0": func(rig *pooltest.Rig) { rig.DeleteRecords(0, 1) },
		"call StartBroker first":       func(rig *pooltest.Rig) { rig.StopBroker(); rig.TakePartition(0) },
	} {
		s := spy{TB: t}
		rig := pooltest.New(&s, pooltest.Config{})
		var failing sync.WaitGroup
		failing.Go(func() { misuse(rig) })
		failing.Wait()
		kt.Says(t, errors.New(s.complaint), want)
	}
}
