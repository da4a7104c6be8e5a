package lease_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/consumer/cluster"
	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/storage/disk"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/kafkatest/testlog"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// These tests sit out real timeouts. go test runs only as many packages as there are cores, so those of the pool and of
// the consumer are here too, where they all wait together.

// within fails the test unless work returns in time, give or take a busy machine.
func within(t *testing.T, bound time.Duration, what string, work func()) {
	t.Helper()
	began := time.Now()
	if work(); time.Since(began) > bound+3*time.Second {
		t.Errorf("%s took %v, and is bound to %v", what, time.Since(began), bound)
	}
}

// markedOnBoth returns a lease with a pending mark on each of two partitions.
func markedOnBoth(t *testing.T, topic *kt.Topic, l *lease.Lease) *lease.Lease {
	t.Helper()
	topic.Produce(5, 0, 1)
	finish(t, l, 10)
	return l
}

func TestACommitThatGetsNoAnswerHoldsUpARevokeForOneAttempt(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	eager := kgo.Balancers(kgo.StickyBalancer())
	p := kt.NewProcess(t, eager)
	l := markedOnBoth(t, topic, p.Lease(topic.Key))
	claim := kt.Claims(t, l, 2)[0]
	topic.RetryCommitsForEver()
	defer topic.Fake.Close()
	b := kt.NewProcess(t, eager).Lease(topic.Key)
	<-claim.Context().Done()
	within(t, 4*time.Second, "the revoke", func() { kt.Claims(t, b, 1) })
}

// A hangingDisk never returns from making a folder, once it is set to hang and until it is let go.
type hangingDisk struct {
	disk.OS
	hang  atomic.Bool
	letGo chan struct{}
}

func (d *hangingDisk) Mkdir(path string) error {
	if d.hang.Load() {
		<-d.letGo
	}
	return d.OS.Mkdir(path)
}

type noPool struct{}

func (noPool) Released(bool) {}

func TestAJournalDiskThatHangsHoldsUpNoRevokeCommitOrClosePastItsBound(t *testing.T) {
	t.Parallel()
	ctx, topic, dir := kt.Context(t), kt.Start(t).NewTopic(2), t.TempDir()
	log, slow := slog.New(slog.NewTextHandler(testlog.Writer(t), nil)), &hangingDisk{letGo: make(chan struct{})}
	j, err := journal.OpenOn(slow, dir, log)
	kt.Must(t, err)
	slow.hang.Store(true)
	clock, wire := timers.New(nil), &kt.Wire{}
	defer clock.Close(ctx)
	key, err := consumer.Canonical(consumer.Key(topic.Key))
	kt.Must(t, err)
	counts := new(events.Recorder)
	c, err := consumer.Open(ctx, time.Now().Add(kt.Patience), consumer.Config{
		Key: key, Clock: clock, Events: counts, Log: log, Journal: j, Keeper: noPool{},
		Common: func(context.Context) ([]kgo.Opt, error) {
			return []kgo.Opt{wire.Dialer(), kgo.HeartbeatInterval(50 * time.Millisecond)}, nil
		},
		Clusters: cluster.NewSet(cluster.Config{Context: ctx, Log: log, Events: counts, Budget: fetcher.NewBudget(0), Perturb: func() perturb.Hook { return nil }}),
	})
	kt.Must(t, err)
	wire.RefuseCommits()
	l := markedOnBoth(t, topic, (*lease.Lease)(c.Lease(&consumer.Terms{})))

	within(t, 3*time.Second, "Commit", func() {
		kt.Is(t, l.Commit(ctx), lease.ErrCommitPending, "a crash would lose these marks", "the journal's disk has not answered")
	})
	// The revoke lasts from a claim's end to the second join. The rest of a rebalance can take seconds on a busy machine.
	claims, joins := kt.Claims(t, l, 2), wire.Count(kmsg.JoinGroup)
	rival := kt.NewProcess(t).Lease(topic.Key)
	select {
	case <-claims[0].Context().Done():
	case <-claims[1].Context().Done():
	case <-ctx.Done():
	}
	began := time.Now()
	kt.Await(t, func() error { return kt.Want("it has joined again", wire.Count(kmsg.JoinGroup) >= joins+2, true) })
	kt.Equal(t, "the revoke is well short of a wait for the disk", time.Since(began) < 2500*time.Millisecond, true)
	kt.Claims(t, rival, 1)
	l.Release()
	within(t, 3*time.Second, "Close", func() { c.Close(context.Background(), true) })

	// The disk catches up when it comes back.
	close(slow.letGo)
	kt.Must(t, j.Close())
	j, err = journal.Open(dir, log)
	kt.Must(t, err)
	kt.Equal(t, "entries on disk", len(j.All()[key]), 2)
	kt.Must(t, j.Close())
}

func TestCommitReturnsWithinTenSecondsFromABrokerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(1, 0)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	finish(t, l, 1)
	p.Wire.Silence()
	defer p.Wire.Heal()
	began := time.Now()
	kt.Is(t, l.Commit(t.Context()), lease.ErrCommitPending)
	kt.Equal(t, "back in time", time.Since(began) < 10*time.Second, true)
}

func TestEveryCallerHearsOfASilentClusterWithinFifteenSeconds(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	for name, callers := range map[string][][]pool.Option{
		"of a group":            {nil, nil, nil},
		"with overlapping sets": {{pool.Partitions(0)}, {pool.Partitions(0, 1)}, {pool.Partitions(0, 2)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, topic, p := kt.Context(t), kt.Start(t).NewTopic(3), kt.NewProcess(t)
			p.Wire.Silence()
			began, errs := time.Now(), make(chan error, len(callers))
			for i, opts := range callers {
				go func() {
					_, err := p.Acquire(ctx, topic.Key, opts...)
					errs <- err
				}()
				kt.Await(t, func() error { return kt.Want("waiting", p.Stats().Waiting, i+1) })
			}
			for range callers {
				kt.Says(t, <-errs, "no broker answered")
			}
			kt.Equal(t, "back in time", time.Since(began) < 15*time.Second, true)
			p.Wire.Heal()
			p.Lease(topic.Key, callers[0]...)
		})
	}
}
