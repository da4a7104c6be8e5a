package kafkatest

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/kafkatest/testlog"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// EachProtocol runs a test side by side under cooperative, eager and KIP-848 groups.
func EachProtocol(t *testing.T, test func(t *testing.T, protocol kgo.Opt)) {
	for name, protocol := range map[string]kgo.Opt{
		"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
		"eager":       kgo.Balancers(kgo.StickyBalancer()),
		"kip848":      kgo.ServerSideBalancer(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// A Process is a pool as one process would have it, on a fake clock and a Wire of its own.
type Process struct {
	*pool.Pool
	Clock *clockwork.FakeClock
	Wire  *Wire

	t testing.TB
}

// NewProcess returns a Process whose consumers have the given options.
func NewProcess(t testing.TB, opts ...kgo.Opt) *Process {
	t.Helper()
	return NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Options: opts})
}

// NewProcessApart returns a Process in which each key has clients of its own, with the given options.
func NewProcessApart(t testing.TB, cfg pool.Config, opts ...kgo.Opt) *Process {
	t.Helper()
	cfg.Consumer = func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
		return pool.ConsumerConfig{Options: opts}, nil
	}
	return NewProcessWith(t, cfg, pool.ConsumerConfig{})
}

// NewProcessWith returns a Process with the given settings. The consumer's Options are those of the cluster, so keys share. It is closed with the test.
func NewProcessWith(t testing.TB, cfg pool.Config, consumer pool.ConsumerConfig) *Process {
	t.Helper()
	p := &Process{Clock: clockwork.NewFakeClock(), Wire: &Wire{}, t: t}
	cfg.Clock = p.Clock
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(testlog.Writer(t), nil))
	}
	shared := slices.Concat([]kgo.Opt{p.Wire.Dialer(), kgo.HeartbeatInterval(50 * time.Millisecond)}, consumer.Options)
	if consumer.Options = nil; cfg.Cluster == nil {
		cfg.Cluster = func(context.Context, string) ([]kgo.Opt, error) { return shared, nil }
	}
	if cfg.Consumer == nil {
		cfg.Consumer = func(context.Context, pool.Key) (pool.ConsumerConfig, error) { return consumer, nil }
	}
	var err error
	p.Pool, err = pool.New(cfg)
	Must(t, err)
	t.Cleanup(func() { _ = p.Close(context.Background()) }) // Tests that care close it themselves.
	return p
}

// Lease acquires key or fails the test.
func (p *Process) Lease(key pool.Key, opts ...pool.Option) *lease.Lease {
	p.t.Helper()
	l, err := p.Acquire(Context(p.t), key, opts...)
	Must(p.t, err)
	return l
}

// ReapIdle passes the default idle timeout and waits for the reaping.
func (p *Process) ReapIdle() {
	p.t.Helper()
	p.Clock.Advance(time.Minute)
	Must(p.t, p.Reap(Context(p.t)))
}

// Read polls exactly n records, and returns the batches.
func Read(t testing.TB, l *lease.Lease, n int) (batches []lease.Batch) {
	t.Helper()
	ctx := Context(t)
	for n > 0 {
		b, err := l.Poll(ctx, n)
		Must(t, err)
		batches = append(batches, b)
		n -= len(b.Records)
	}
	return batches
}

// NextOffset polls one record and returns its offset.
func NextOffset(t testing.TB, l *lease.Lease) int64 {
	t.Helper()
	batches := Read(t, l, 1)
	return batches[len(batches)-1].Records[0].Offset
}

// Claims waits until the lease has exactly n claims.
func Claims(t testing.TB, l *lease.Lease, n int) (claims []*lease.Claim) {
	t.Helper()
	ctx := Context(t)
	Await(t, func() (err error) {
		claims, err = l.Claims(ctx)
		Must(t, err)
		return Want("claims", len(claims), n)
	})
	return claims
}
