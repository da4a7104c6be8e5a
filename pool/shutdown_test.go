package pool_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// holdMarked returns a lease on a new topic with five records, of which three are marked and not yet committed.
func holdMarked(t *testing.T, p *kt.Process) (*kt.Topic, *lease.Lease) {
	t.Helper()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(5, 0)
	l := p.Lease(topic.Key)
	kt.Read(t, l, 3)
	kt.Must(t, l.MarkAll())
	return topic, l
}

// beginShutdown calls Shutdown on another goroutine. It returns once a caller that was waiting for the held key has been refused.
func beginShutdown(ctx context.Context, t *testing.T, p *kt.Process, held pool.Key) <-chan error {
	t.Helper()
	waiting, result := queueUp(kt.Context(t), t, p, held), make(chan error, 1)
	go func() { result <- p.Shutdown(ctx) }()
	kt.Is(t, (<-waiting).err, pool.ErrClosed)
	return result
}

func TestShutdownRefusesNewLeasesAndWaitsForEveryHolder(t *testing.T) {
	t.Parallel()
	ctx, p := kt.Context(t), kt.NewProcess(t)
	topic, l := holdMarked(t, p)
	idle, other := inGroup(topic.Key, "-idle"), p.Lease(inGroup(topic.Key, "-other"))
	p.Lease(idle).Release()
	done := beginShutdown(ctx, t, p, topic.Key)
	other.Release()
	for _, key := range []pool.Key{topic.Key, idle, inGroup(topic.Key, "-other"), inGroup(topic.Key, "-new")} {
		_, err := p.TryAcquire(ctx, key)
		kt.Is(t, err, pool.ErrClosed)
	}

	kt.Must(t, l.Commit(ctx))
	kt.Read(t, l, 2)
	kt.Must(t, l.MarkAll())
	kt.Equal(t, "results before the last release", len(done), 0)
	l.Release()
	kt.Must(t, <-done)
	kt.Equal(t, "the commit", topic.Committed(0), 5)
	kt.Equal(t, "members", len(topic.Members()), 0)
	kt.Equal(t, "consumers", len(p.Stats().Consumers), 0)
	kt.Must(t, errors.Join(p.Shutdown(ctx), p.Close(ctx)))
}

func TestShutdownStillCommitsAndLeavesWhenItsContextEndsFirst(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		p := kt.NewProcess(t, protocol)
		topic, l := holdMarked(t, p)
		ctx, cancel := p.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		patient := beginShutdown(kt.Context(t), t, p, topic.Key)
		p.Clock.Advance(time.Millisecond)

		for _, err := range []error{p.Shutdown(ctx), <-patient, p.Shutdown(t.Context())} {
			kt.Is(t, err, context.DeadlineExceeded, "still held", topic.Key.Topic, topic.Key.Group)
			kt.Equal(t, "a commit is pending", errors.Is(err, lease.ErrCommitPending), false)
		}
		kt.Is(t, l.MarkAll(), lease.ErrEnded, "closed")
		kt.Equal(t, "the commit", topic.Committed(0), 3)
		kt.Equal(t, "members", len(topic.Members()), 0)
		for range 20 { // An ended context must never win over a result that is ready.
			kt.Must(t, p.Close(ctx))
		}
	})
}

func TestShutdownWithNoHolderSucceedsEvenWithAnEndedContext(t *testing.T) {
	t.Parallel()
	p := kt.NewProcess(t)
	topic, l := holdMarked(t, p)
	l.Release()
	ctx, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	kt.Must(t, p.Shutdown(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), 3)
}

func TestShutdownGivesUpOnASilentBrokerAndNamesWhatIsLeft(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	p := kt.NewProcess(t)
	topic, _ := holdMarked(t, p)
	p.Wire.Silence()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	began := time.Now()
	err := p.Shutdown(ctx)
	kt.AtMost(t, "seconds, with one to spare for a busy machine", int(time.Since(began).Seconds()), 15)
	kt.Is(t, err, context.Canceled, "still held")
	kt.Is(t, err, lease.ErrCommitPending, "partition 0 at 3 (on ", strings.Split(topic.Addrs, ",")[0])
}

func TestATimeoutAnEvictionOrCloseEndsShutdownsWait(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(context.Context, *kt.Process, pool.Key) error
		want error
	}{
		"timeout": {end: func(_ context.Context, p *kt.Process, _ pool.Key) error {
			p.Clock.Advance(time.Second)
			return nil
		}},
		"eviction": {end: func(ctx context.Context, p *kt.Process, key pool.Key) error { return p.Evict(ctx, key) }},
		"close":    {end: func(ctx context.Context, p *kt.Process, _ pool.Key) error { return p.Close(ctx) }, want: pool.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, p := kt.Context(t), kt.NewProcessWith(t, pool.Config{LeaseTimeout: time.Second}, pool.ConsumerConfig{})
			topic, l := holdMarked(t, p)
			done := beginShutdown(ctx, t, p, topic.Key)
			kt.Must(t, c.end(ctx, p, topic.Key))
			if err := <-done; !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
			kt.Must(t, ctx.Err())
			kt.Is(t, l.MarkAll(), lease.ErrEnded)
			l.Release()
			kt.Equal(t, "the commit", topic.Committed(0), 3)
		})
	}
}

func TestShutdownCancelsAnOpeningWhileItWaits(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	slow, ended := inGroup(topic.Key, "-slow"), make(chan error, 1)
	p := kt.NewProcessWith(t, pool.Config{Consumer: func(ctx context.Context, key pool.Key) (pool.ConsumerConfig, error) {
		if key == slow {
			<-ctx.Done()
			ended <- ctx.Err()
		}
		return pool.ConsumerConfig{}, ctx.Err()
	}}, pool.ConsumerConfig{})
	l, opening := p.Lease(topic.Key), queueUp(ctx, t, p, slow)
	done := beginShutdown(ctx, t, p, topic.Key)
	kt.Is(t, (<-opening).err, pool.ErrClosed)
	kt.Is(t, <-ended, context.Canceled)
	l.Release()
	kt.Must(t, <-done)
}

func TestAnIdleConsumerCommitsAndCausesNoRebalanceWhileShutdownWaits(t *testing.T) {
	t.Parallel()
	ctx, topics, p := kt.Context(t), kt.Start(t).NewTopics(2, 1), kt.NewProcess(t)
	topics[0].Produce(1, 0)
	leases := leaseAll(t, p, topics, 1)
	kt.Must(t, kt.Read(t, leases[0], 1)[0].Mark())
	leases[0].Release()
	joins := p.Wire.Count(kmsg.JoinGroup)

	done := beginShutdown(ctx, t, p, topics[1].Key)
	p.Clock.Advance(time.Second)
	topics[0].AwaitCommit(0, 1)
	kt.Equal(t, "consumers", len(p.Stats().Consumers), 2)
	kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup), joins)
	p.ReapIdle()
	kt.Equal(t, "consumers after the idle timeout", len(p.Stats().Consumers), 1)
	leases[1].Release()
	kt.Must(t, <-done)
}
