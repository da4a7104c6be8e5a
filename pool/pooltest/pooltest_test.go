package pooltest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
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
