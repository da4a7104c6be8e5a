package pooltest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAFailedCommitSucceedsInTheNextLease(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b")
	rig.FailCommits()
	l := rig.Acquire()
	batch, err := l.Poll(t.Context(), 0)
	if err = errors.Join(err, batch.Mark(), l.Commit(t.Context())); !errors.Is(err, lease.ErrCommitPending) {
		t.Fatalf("got %v, want a pending commit", err)
	}
	l.Release()

	rig.RestoreCommits()
	l = rig.Acquire()
	if err := l.Commit(t.Context()); err != nil || rig.Committed(0) != batch.Next || rig.Rebalances() != 1 {
		t.Fatalf("commit %d after %d rebalances: %v", rig.Committed(0), rig.Rebalances(), err)
	}
	l.Release()
	if rig.Advance(time.Minute); rig.Members() != 0 {
		t.Fatal("the consumer was not reaped")
	}
}

func TestAPartitionCanBeTakenAndReturned(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	l := rig.Acquire()
	defer l.Release()
	before := kt.Claims(t, l, 3)
	rig.TakePartition(1)
	kt.Is(t, before[1].Mark(0, 0), lease.ErrClaimEnded)
	kt.Must(t, errors.Join(before[0].Mark(0, 0), before[2].Mark(0, 0)))
	rig.TakePartition(0)
	kt.Equal(t, "the partition left", kt.Claims(t, l, 1)[0], before[2])

	rig.Produce(1, "a")
	rig.ReturnPartition(1)
	kt.Equal(t, "the partition", kt.Read(t, l, 1)[0].Claim.Partition(), 1)
	kt.Equal(t, "members", rig.Members(), 2)
}

// spy is a test that is expected to fail.
type spy struct {
	testing.TB
	complaint string
}

func (s *spy) Errorf(format string, args ...any) { s.complaint = fmt.Sprintf(format, args...) }

func TestALeakedLeaseFailsTheTest(t *testing.T) {
	var s spy
	t.Run("leaky", func(t *testing.T) {
		s.TB = t
		pooltest.New(&s, pooltest.Config{}).Acquire()
	})
	kt.Says(t, errors.New(s.complaint), `topic "events"`, "never released")
}

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func TestInsideSynctestItFailsAtOnceAndSaysWhy(t *testing.T) {
	var s spy
	synctest.Test(t, func(t *testing.T) {
		s.TB = t
		var creating sync.WaitGroup
		creating.Go(func() { pooltest.New(&s, pooltest.Config{}) })
		creating.Wait()
	})
	kt.Says(t, errors.New(s.complaint), "testing/synctest", "Rig.Advance")
}

func TestEachTopicHasItsOwnRecordsAndGroup(t *testing.T) {
	events := pooltest.New(t, pooltest.Config{})
	orders := events.AddTopic("orders", 2)
	events.Produce(0, "an event")
	orders.Produce(1, "an order", "another")
	e, o := events.Acquire(), orders.Acquire()
	defer e.Release()
	defer o.Release()
	kt.Equal(t, "the event", string(kt.Read(t, e, 1)[0].Records[0].Value), "an event")
	kt.Read(t, o, 2)
	kt.Must(t, errors.Join(o.MarkAll(), o.Commit(t.Context())))
	kt.Equal(t, "the commit of orders", orders.Committed(1), 2)

	orders.TakePartition(0)
	kt.Equal(t, "members for orders", orders.Members(), 2)
	kt.Equal(t, "rebalances for events", events.Rebalances(), 1)
	kt.Equal(t, "consumers in the one pool", len(events.Pool.Stats().Consumers), 2)
}

func TestTwoPoolsShareAGroupAndAClock(t *testing.T) {
	first := pooltest.New(t, pooltest.Config{Partitions: 3})
	second := first.AddPool(pool.Config{IdleTimeout: time.Second})
	a := first.Acquire()
	defer a.Release()
	b := second.Acquire()
	first.AwaitRebalance()
	kt.Equal(t, "the first pool's last partition", kt.Claims(t, a, 2)[1].Partition(), 2)
	kt.Equal(t, "the second pool's partition", kt.Claims(t, b, 1)[0].Partition(), 1)

	b.Release()
	first.Advance(time.Second)
	kt.Equal(t, "members after the second pool's reap", first.Members(), 1)
	first.AwaitRebalance()
	kt.Claims(t, a, 3)
}

func TestAwaitReadWaitsForEveryTaskOnChosenPartitions(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for partition := range int32(2) {
		l := rig.Acquire(pool.Partitions(partition))
		defer l.Release()
		tasks.Go(func() {
			for {
				if b, err := l.Poll(t.Context(), 1); err != nil || b.Mark() != nil {
					return
				}
			}
		})
	}
	for partition := range int32(3) {
		rig.Produce(partition, make([]string, 100*(1+partition))...)
	}
	rig.AwaitRead()
	rig.Advance(time.Second)
	kt.Equal(t, "the commits", [3]int64{rig.Committed(0), rig.Committed(1), rig.Committed(2)}, [3]int64{100, 200, -1})
	kt.Equal(t, "members", rig.Members(), 0)
}

// revoking returns a claim with one record unmarked, whose grace of ten seconds has just begun.
func revoking(t *testing.T) (*pooltest.Rig, lease.Batch) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a")
	l := rig.Acquire(pool.Grace(10 * time.Second))
	t.Cleanup(l.Release)
	batch := kt.Read(t, l, 1)[0]
	rig.BeginRevoke(0)
	select {
	case <-batch.Claim.Revoking():
	default:
		t.Fatal("the revoke has not been announced")
	}
	return rig, batch
}

func TestWorkThatIsMarkedWithinAGraceIsCommitted(t *testing.T) {
	rig, batch := revoking(t)
	rig.Advance(10*time.Second - 1)
	kt.Must(t, batch.Mark())
	rig.AwaitRebalance()
	kt.Equal(t, "the commit", rig.Committed(0), 1)
}

func TestAGraceRunsOutOnTheFakeClock(t *testing.T) {
	rig, batch := revoking(t)
	rig.Advance(10 * time.Second)
	rig.AwaitRebalance()
	kt.Is(t, context.Cause(batch.Claim.Context()), lease.ErrRevoked)
	kt.Equal(t, "the commit", rig.Committed(0), -1)
}

func TestBeginRevokeReturnsWhereThereIsNoGrace(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	l := rig.Acquire()
	defer l.Release()
	claim := kt.Claims(t, l, 1)[0]
	rig.BeginRevoke(0)
	kt.Is(t, claim.Mark(0, 0), lease.ErrClaimEnded)
}
