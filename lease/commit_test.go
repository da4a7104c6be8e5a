package lease_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// advance moves the clock and waits for the background commit, if one fell due.
func advance(t *testing.T, p *kt.Process, d time.Duration) {
	t.Helper()
	p.Clock.Advance(d)
	kt.Must(t, seam.Of(p.Pool).Clock.Flush(kt.Context(t)))
}

// tenUncommitted returns a lease that has marked 10 of 20 records, in a process whose commits are refused.
func tenUncommitted(t *testing.T, topic *kt.Topic, protocol kgo.Opt) (*kt.Process, *lease.Lease) {
	t.Helper()
	topic.Produce(20, 0)
	p := kt.NewProcess(t, protocol)
	p.Wire.RefuseCommits()
	l := p.Lease(topic.Key)
	finish(t, l, 10)
	return p, l
}

func TestMarksAreCommittedASecondAfterTheyAreMade(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	finish(t, l, 4)
	kt.Read(t, l, 4)
	advance(t, p, time.Second-time.Nanosecond)
	kt.Equal(t, "the commit", topic.Committed(0), -1)
	advance(t, p, time.Nanosecond)
	kt.Equal(t, "the commit", topic.Committed(0), 4)
}

func TestAFailedCommitIsCarriedToTheNextLease(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		p, l := tenUncommitted(t, topic, protocol)
		err := l.Commit(ctx)
		kt.Is(t, err, lease.ErrCommitPending, "partition 0 at 10")
		kt.Is(t, err, kerr.OffsetMetadataTooLarge)
		l.Release()

		p.Wire.Heal()
		l = p.Lease(topic.Key)
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), 10)
		kt.Must(t, l.Commit(ctx))
		kt.Equal(t, "the commit", topic.Committed(0), 10)
	})
}

func TestAFailedCommitIsRetriedWithBackoffWhileIdle(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(1)
		p, l := tenUncommitted(t, topic, protocol)
		l.Release()
		for range 8 { // Tries at 1, 2, 4 and 8 seconds.
			advance(t, p, time.Second)
		}
		kt.Equal(t, "failed commits", p.Stats().FailedCommits, 4)
		p.Wire.Heal()
		advance(t, p, 8*time.Second)
		kt.Equal(t, "the commit", topic.Committed(0), 10)
	})
}

func TestAFailedCommitIsCarriedAcrossAReap(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		p, l := tenUncommitted(t, topic, protocol)
		l.Release()
		p.ReapIdle()
		kt.Equal(t, "members", len(topic.Members()), 0)

		p.Wire.Heal()
		l = p.Lease(topic.Key)
		kt.Equal(t, "the next offset", kt.NextOffset(t, l), 10)
		advance(t, p, time.Second)
		kt.Equal(t, "the commit", topic.Committed(0), 10)
		kt.Must(t, p.Close(ctx))
	})
}

func TestOnlyTheRefusedPartitionStaysPending(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(2)
	topic.Produce(5, 0, 1)
	p := kt.NewProcess(t)
	p.Wire.RefuseCommits(1)
	l := p.Lease(topic.Key)
	finish(t, l, 10)
	kt.Is(t, l.Commit(ctx), lease.ErrCommitPending, `": partition 1 at 5`)
	kt.Equal(t, "the accepted commit", topic.Committed(0), 5)
	kt.Equal(t, "the refused commit", topic.Committed(1), -1)
}

func TestACommitWhoseAnswerWasLostIsNotTakenForUnapplied(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.StartFake(t).NewTopic(1)
	topic.Produce(50, 0)
	l := kt.NewProcess(t).Lease(topic.Key)
	finish(t, l, 20)
	kt.Must(t, l.Commit(ctx))

	fault := topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RequestTimedOut, Count: -1})
	finish(t, l, 30)
	kt.Is(t, l.Commit(ctx), lease.ErrCommitPending)
	kt.Equal(t, "the commit, applied all the same", topic.Committed(0), 50)
	fault.Remove()

	// The last commit known is 20, and still a seek to 20 has to be sent.
	kt.Must(t, kt.Claims(t, l, 1)[0].Seek(ctx, 20))
	kt.Equal(t, "the commit", topic.Committed(0), 20)
}

func TestAPendingCommitOutlivesABrokerRestart(t *testing.T) {
	t.Parallel()
	cluster, stop, start := kt.StartStoppable(t, 19200)
	topic := cluster.NewTopic(1)
	topic.Produce(20, 0)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	finish(t, l, 10)
	p.Wire.RefuseCommits()
	kt.Is(t, l.Commit(t.Context()), lease.ErrCommitPending)
	l.Release()
	stop()
	p.Wire.Heal()
	advance(t, p, time.Second) // A try while the broker is away.
	start()

	// The session may or may not have survived; the mark does either way.
	l = p.Lease(topic.Key)
	kt.Claims(t, l, 1)
	kt.Await(t, func() error {
		if err := l.Commit(t.Context()); err != nil {
			return err
		}
		return kt.Want("the commit", topic.Committed(0), 10)
	})
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 10)
}
