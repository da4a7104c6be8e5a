package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	goleak.VerifyTestMain(m)
}

type acquired struct {
	*lease.Lease
	err error
}

// queueUp calls Acquire on another goroutine, and returns once it is waiting.
func queueUp(ctx context.Context, t *testing.T, p *kt.Process, key pool.Key, opts ...pool.Option) <-chan acquired {
	t.Helper()
	before, result := p.Stats().Waiting, make(chan acquired, 1)
	go func() {
		l, err := p.Acquire(ctx, key, opts...)
		result <- acquired{l, err}
	}()
	kt.Await(t, func() error { return kt.Want("waiting", p.Stats().Waiting, before+1) })
	return result
}

func inGroup(key pool.Key, suffix string) pool.Key {
	key.Group += suffix
	return key
}

func groups(p *kt.Process) (open string) {
	for _, c := range p.Stats().Consumers {
		open += c.Key.Group[len(c.Key.Group)-1:]
	}
	return open
}

func TestEverySpellingOfAClusterIsOneKey(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	addrs := strings.Split(strings.ReplaceAll(topic.Addrs, "127.0.0.1", "localhost"), ",")
	key := topic.Key
	key.Cluster = strings.Join(addrs, ",")
	p := kt.NewProcess(t)
	l := p.Lease(key)

	slices.Reverse(addrs)
	key.Cluster = " PLAINTEXT://" + strings.ToUpper(strings.Join(addrs, " , ")) + ","
	_, err := p.TryAcquire(kt.Context(t), key)
	kt.Is(t, err, pool.ErrInUse)
	l.Release()
	kt.Equal(t, "reused", p.Lease(key).Reused(), true)
}

func TestReuseKeepsTheMember(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(2)
		p := kt.NewProcess(t, protocol)
		l := p.Lease(topic.Key)
		kt.Equal(t, "reused", l.Reused(), false)
		kt.Claims(t, l, 2)
		members, joins := strings.Join(topic.Members(), " "), p.Wire.Count(kmsg.JoinGroup)
		for range 20 {
			l.Release()
			p.Clock.Advance(59 * time.Second)
			kt.Must(t, p.Reap(kt.Context(t)))
			l = p.Lease(topic.Key)
			kt.Equal(t, "reused", l.Reused(), true)
			kt.Claims(t, l, 2)
		}
		kt.Equal(t, "members", strings.Join(topic.Members(), " "), members)
		kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup), joins)
	})
}

func TestCallersTakeTurnsInOrder(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	impatient, giveUp := context.WithCancel(ctx)
	first, quitter, second := queueUp(ctx, t, p, topic.Key), queueUp(impatient, t, p, topic.Key), queueUp(ctx, t, p, topic.Key)
	giveUp()
	kt.Is(t, (<-quitter).err, context.Canceled)

	l.Release()
	l.Release() // A second Release must not free the next holder's turn.
	_, err := p.TryAcquire(ctx, topic.Key)
	kt.Is(t, err, pool.ErrInUse)
	got := <-first
	kt.Must(t, got.err)
	kt.Equal(t, "waiting", p.Stats().Waiting, 1)
	got.Release()
	kt.Must(t, (<-second).err)
}

// clientCounter sees every client that a pool opens and closes.
type clientCounter struct{ open, most atomic.Int32 }

func (c *clientCounter) OnClientClosed(*kgo.Client) { c.open.Add(-1) }
func (c *clientCounter) OnNewClient(*kgo.Client) {
	if n := c.open.Add(1); n > c.most.Load() {
		c.most.Store(n)
	}
}

func TestRacingAcquirersAndTheReaperLeaveOneHolderAndOneClient(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
		var clients clientCounter
		p := kt.NewProcess(t, protocol, kgo.WithHooks(&clients))
		var holders atomic.Int32
		for range 8 {
			var wg sync.WaitGroup
			wg.Go(func() { p.Clock.Advance(time.Minute) })
			for range 6 {
				wg.Go(func() {
					l, err := p.Acquire(ctx, topic.Key)
					if err == nil {
						defer l.Release()
						defer holders.Add(-1)
						err = kt.Want("holders", holders.Add(1), 1)
						_, claimsErr := l.Claims(ctx) // It fails on a closed client.
						err = errors.Join(err, claimsErr)
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			p.Clock.Advance(time.Minute - time.Nanosecond)
		}
		kt.Equal(t, "clients at once", clients.most.Load(), 1)
	})
}

func TestKeysDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	slow, unblock := inGroup(topic.Key, "-slow"), make(chan struct{})
	p := kt.NewProcessWith(t, pool.Config{Consumer: func(_ context.Context, key pool.Key) (pool.ConsumerConfig, error) {
		if key == slow {
			<-unblock
		}
		return pool.ConsumerConfig{}, nil
	}}, pool.ConsumerConfig{})
	blocked := queueUp(ctx, t, p, slow)
	kt.Claims(t, p.Lease(topic.Key), 1)
	kt.Must(t, p.Evict(ctx, topic.Key))
	close(unblock)
	kt.Must(t, (<-blocked).err)
}

func TestAtTheLimitTheLongestIdleConsumerMakesRoom(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	a, b, c, d := inGroup(topic.Key, "a"), inGroup(topic.Key, "b"), inGroup(topic.Key, "c"), inGroup(topic.Key, "d")
	var clients clientCounter
	p := kt.NewProcessApart(t, pool.Config{MaxConsumers: 2}, kgo.WithHooks(&clients))
	first, second := p.Lease(a), p.Lease(b)
	second.Release()
	first.Release()
	third, err := p.TryAcquire(ctx, c)
	kt.Must(t, err)
	kt.Equal(t, "open", groups(p), "ac")

	// With none idle, Acquire waits, and is not passed by a later caller who wants the consumer that comes free.
	p.Lease(a)
	_, err = p.TryAcquire(ctx, d)
	kt.Is(t, err, pool.ErrFull)
	waiting, later := queueUp(ctx, t, p, d), queueUp(ctx, t, p, c)
	third.Release()
	got := <-waiting
	kt.Must(t, got.err)
	kt.Equal(t, "open", groups(p), "ad")
	got.Release()
	kt.Must(t, (<-later).err)
	kt.Equal(t, "clients at once", clients.most.Load(), 2)
	kt.Equal(t, "displaced", p.Stats().Displaced, 3)
}

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]pool.Config{"IdleTimeout": {IdleTimeout: -1}, "LeaseTimeout": {LeaseTimeout: -1}, "MaxConsumers": {MaxConsumers: -1}} {
		_, err := pool.New(cfg)
		kt.Says(t, err, want, "negative")
	}
	p := kt.NewProcess(t)
	const nowhere = "127.0.0.1:1" // Never dialled: the key is refused first.
	for want, key := range map[string]pool.Key{
		"topic is empty":   {Group: "g", Cluster: nowhere},
		"group is empty":   {Topic: "t", Cluster: nowhere},
		"cluster":          {Topic: "t", Group: "g"},
		`"../up"`:          {Topic: "../up", Group: "g", Cluster: nowhere},
		`".."`:             {Topic: "..", Group: "g", Cluster: nowhere},
		"legal topic name": {Topic: strings.Repeat("t", 250), Group: "g", Cluster: nowhere},
		"legal group name": {Topic: "t", Group: "\xff", Cluster: nowhere},
		"port":             {Topic: "t", Group: "g", Cluster: "127.0.0.1:http"},
	} {
		_, err := p.Acquire(t.Context(), key)
		kt.Says(t, err, want)
		if key.Group != "" {
			kt.Says(t, p.Evict(t.Context(), key), want)
		}
	}
}

func TestOptionsThatWouldBreakAPromiseAreOverriddenOrRefused(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(3, 0)
	for _, opt := range []kgo.Opt{
		kgo.ConsumeRegex(), kgo.TransactionalID("x"), kgo.AutoCommitMarks(), kgo.GreedyAutoCommit(), kgo.ShareGroup("x"),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"x": {0: kgo.NewOffset()}}),
	} {
		_, err := kt.NewProcess(t, opt).Acquire(kt.Context(t), topic.Key)
		kt.Says(t, err, "client options")
	}

	p := kt.NewProcess(t, kgo.ConsumerGroup("other"), kgo.ConsumeTopics("other"), kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { t.Error("the user's callback ran") }))
	kt.Equal(t, "the first offset", kt.NextOffset(t, p.Lease(topic.Key)), 0)
	kt.Equal(t, "members", len(topic.Members()), 1)
	kt.Must(t, p.Close(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), -1)
}

func TestAFailedOpeningNamesItsCauseAndLeavesTheKeyUsable(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	vaultDown := errors.New("the vault is down")
	failure := vaultDown
	p := kt.NewProcessWith(t, pool.Config{Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
		return pool.ConsumerConfig{}, failure
	}}, pool.ConsumerConfig{})
	_, err := p.Acquire(ctx, topic.Key)
	kt.Is(t, err, vaultDown)
	failure = nil
	p.Lease(topic.Key)

	missing := topic.Key
	missing.Topic += "-missing"
	_, err = p.Acquire(ctx, missing)
	kt.Says(t, err, fmt.Sprintf("topic %q does not exist", missing.Topic))

	dead := kt.DeadAddr(t).String()
	_, err = p.Acquire(ctx, pool.Key{Topic: "t", Group: "g", Cluster: dead})
	kt.Says(t, err, "cannot reach a broker", dead, "refused")
}

func TestACancelledAcquireDoesNotWasteTheOpening(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	ctx, cancel := context.WithCancel(kt.Context(t))
	var opened atomic.Int32
	unblock := make(chan struct{})
	p := kt.NewProcessWith(t, pool.Config{Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
		opened.Add(1)
		<-unblock
		return pool.ConsumerConfig{}, nil
	}}, pool.ConsumerConfig{})
	waiting := queueUp(ctx, t, p, topic.Key)
	cancel()
	kt.Is(t, (<-waiting).err, context.Canceled)
	close(unblock)
	kt.Equal(t, "reused", p.Lease(topic.Key).Reused(), false)
	kt.Equal(t, "openings", opened.Load(), 1)
}
