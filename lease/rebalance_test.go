package lease_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// readEach polls until it has n records of each of two partitions, and returns their claims.
func readEach(t *testing.T, l *lease.Lease, topic *kt.Topic, n int) []*lease.Claim {
	t.Helper()
	topic.Produce(n, 0, 1)
	kt.Read(t, l, 2*n)
	return kt.Claims(t, l, 2)
}

func TestTheHolderLearnsOfARevokeAndItsMarksAreCommitted(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(2)
		a := kt.NewProcess(t, protocol).Lease(topic.Key)
		claims := readEach(t, a, topic, 10)
		kt.Must(t, errors.Join(claims[0].Mark(0, 6), claims[1].Mark(0, 6)))

		b := kt.NewProcess(t, protocol).Lease(topic.Key)
		moved := kt.Claims(t, b, 1)[0]
		kt.Equal(t, "where the newcomer starts", moved.Start(), 6)
		gone := claims[moved.Partition()]
		<-gone.Context().Done()
		kt.Is(t, gone.Mark(6, 10), lease.ErrClaimEnded)

		// MarkAll marks what is left, and says once that records went unmarked.
		kept := kt.Claims(t, a, 1)[0]
		if kept != claims[kept.Partition()] { // An eager rebalance ends every claim.
			kt.Read(t, a, 4)
		}
		kt.Is(t, a.MarkAll(), lease.ErrClaimEnded)
		kt.Must(t, errors.Join(a.MarkAll(), a.Commit(kt.Context(t))))
		kt.Equal(t, "the kept partition's commit", topic.Committed(kept.Partition()), 10)
		kt.Equal(t, "the moved partition's commit", topic.Committed(moved.Partition()), 6)
	})
}

func TestAStaleCommitIsNeverSent(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(2)
		first := kt.NewProcess(t, protocol)
		first.Wire.RefuseCommits()
		a := first.Lease(topic.Key)
		readEach(t, a, topic, 50)
		kt.Must(t, a.MarkAll())
		kt.Is(t, a.Commit(ctx), lease.ErrCommitPending)

		second := kt.NewProcess(t, protocol)
		b := second.Lease(topic.Key)
		moved := kt.Claims(t, b, 1)[0].Partition()
		topic.Produce(150, moved)
		finish(t, b, 200)
		kt.Must(t, second.Close(ctx))

		kt.Equal(t, "where the partition comes back", kt.Claims(t, a, 2)[moved].Start(), 200)
		first.Wire.Heal()
		kt.Is(t, a.Commit(ctx), lease.ErrClaimEnded)
		kt.Must(t, errors.Join(a.Commit(ctx), first.Close(ctx)))
		kt.Equal(t, "the moved partition", topic.Committed(moved), 200)
		kt.Equal(t, "the kept partition", topic.Committed(1-moved), 50)
	})
}

func TestALostSessionRejoinsWithNoErrorFromPollAndNoCommit(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		topic.Produce(10, 0)
		p := kt.NewProcess(t, protocol)
		l := p.Lease(topic.Key)
		finish(t, l, 6)
		claim := kt.Read(t, l, 4)[0].Claim
		topic.Expel(topic.Members()[0])
		<-claim.Context().Done()

		// Nobody else has moved the commit, so the journal brings the mark back.
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), 6)
		kt.Equal(t, "commits sent without the partition", p.Wire.Count(kmsg.OffsetCommit), 0)
		kt.Is(t, l.Commit(ctx), lease.ErrClaimEnded)
		kt.Equal(t, "the commit", topic.Committed(0), 6)
	})
}

func TestACommitThatHangsDoesNotHoldUpTheGroup(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.StartFake(t).NewTopic(2)
		a := kt.NewProcess(t, protocol).Lease(topic.Key)
		readEach(t, a, topic, 5)
		kt.Must(t, a.MarkAll())
		topic.RetryCommitsForEver()
		committed := make(chan error, 1)
		go func() { committed <- a.Commit(t.Context()) }()

		// The rebalance timeout is a minute, after which the broker would throw the first member out.
		members := topic.Members()
		b := kt.NewProcess(t, protocol).Lease(topic.Key)
		kt.Equal(t, "where the newcomer starts", kt.Claims(t, b, 1)[0].Start(), 0)
		kt.Equal(t, "the first member is still there", slices.ContainsFunc(topic.Members(), func(m string) bool { return m[:20] == members[0][:20] }), true)
		if err := <-committed; !errors.Is(err, lease.ErrCommitPending) && !errors.Is(err, lease.ErrClaimEnded) {
			t.Fatalf("Commit gave %v", err)
		}
		topic.Fake.Close()
	})
}

func TestPollWakesForAGainedPartition(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(12)
		first, second := kt.NewProcess(t, protocol, longPoll()), kt.NewProcess(t, protocol, longPoll())
		a, b := first.Lease(topic.Key), second.Lease(topic.Key)
		kt.Claims(t, a, 6)
		theirs := kt.Claims(t, b, 6)[0].Partition()
		topic.Produce(1, theirs)
		waiting := pollAside(t, a)
		awaitPolling(t, first)
		kt.Must(t, second.Close(kt.Context(t)))
		got := <-waiting
		kt.Must(t, got.err)
		kt.Equal(t, "the partition", got.Claim.Partition(), theirs)
	})
}

func TestAGroupThatRefusesTheMemberIsAnErrorFromPoll(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	kt.Claims(t, kt.NewProcess(t, kgo.Balancers(kgo.RangeBalancer())).Lease(topic.Key), 1)
	l := kt.NewProcess(t, kgo.Balancers(kgo.RoundRobinBalancer())).Lease(topic.Key)
	_, err := l.Poll(kt.Context(t), 0)
	kt.Says(t, err, "INCONSISTENT_GROUP_PROTOCOL")
	_, err = l.Claims(kt.Context(t))
	kt.Says(t, err, "INCONSISTENT_GROUP_PROTOCOL")
}

func TestARevokeCancelsTheCommitThatIsUnderWay(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic, p := kt.Start(t).NewTopic(2), kt.NewProcess(t, protocol)
		picked, pick := context.WithCancel(kt.Context(t))
		revoking, revoke := context.WithCancel(kt.Context(t))
		seam.Of(p.Pool).Perturb = func(point perturb.Point) {
			switch point { //nolint:exhaustive // The others go on.
			case perturb.BeforeCommit:
				pick()
				<-revoking.Done()
			case perturb.DuringRevoke:
				revoke()
			}
		}
		l := p.Lease(topic.Key)
		claims := readEach(t, l, topic, 5)
		kt.Must(t, claims[0].Mark(0, 2))
		committed := make(chan error, 1)
		go func() { committed <- l.Commit(t.Context()) }()
		<-picked.Done()
		kt.Must(t, l.MarkAll())

		kt.Equal(t, "where the newcomer starts", kt.Claims(t, kt.NewProcess(t, protocol).Lease(topic.Key), 1)[0].Start(), 5)
		<-committed
		kt.Equal(t, "commits sent, of which the revoke's own is one", p.Wire.Count(kmsg.OffsetCommit), 1)
	})
}
