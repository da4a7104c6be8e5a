// Package pooltest is for testing code that leases consumers. [New] gives a pool on an in-process
// Kafka broker and a fake clock, cleaned up with the test.
//
// It promises:
//
//   - No call needs a sleep after it: each returns when its effect has happened.
//   - [Rig.Advance] returns only when all that fell due is done: reaps, background commits,
//     lease timeouts, contexts from Pool.WithTimeout, and segments that reached their age limit.
//   - What it reports of commits, members and rebalances comes from the broker, not from the pool.
//   - A lease that is still held when the test ends fails the test.
//
// A method that cannot do its job calls t.Fatal, so call them from the test's goroutine.
package pooltest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/testing/kafkatest/testlog"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// waitLimit is how long a method waits, in real time, before it fails the test.
const waitLimit = time.Minute

// Config sets up a Rig. The zero value works.
type Config struct {
	// Partitions is how many the topic has. The default is 1.
	Partitions int

	// Pool sets up the pool. Its Clock is replaced, as is any balancer in its consumers' options.
	// Its Logger defaults to warnings in the test's log.
	Pool pool.Config
}

// A Rig is a pool and one topic that is ready to read. [Rig.AddTopic] and [Rig.AddPool] give
// further Rigs on the same broker and clock.
type Rig struct {
	Pool  *pool.Pool
	Key   pool.Key // the topic, a group and the broker's address
	Clock *clockwork.FakeClock

	*shared
}

// shared is what the Rigs on one broker have in common.
type shared struct {
	t        testing.TB
	log      io.Writer
	broker   *kfake.Cluster
	listener *listener
	client   *kgo.Client // the Rig's own, which reaches the broker even while that is stopped
	refusal  *kfake.FaultHandle
	pools    []*pool.Pool
	rivals   map[pool.Key]map[int32]*kgo.Client // by the partition that each has taken
}

// New starts a Rig, and stops it when the test ends. It fails inside a bubble of testing/synctest.
func New(t testing.TB, cfg Config) *Rig {
	t.Helper()
	if now := time.Now(); now == now.Round(0) { //nolint:staticcheck // Only a bubble's time has no monotonic reading, which Equal ignores.
		t.Fatalf("pooltest: it cannot run inside testing/synctest, whose time stands still while the broker's sockets are open; " +
			"call New outside a bubble, and move time with Rig.Advance")
	}
	if cfg.Partitions < 0 {
		t.Fatalf("pooltest: Partitions %d is negative", cfg.Partitions)
	}
	r := &Rig{Clock: clockwork.NewFakeClock(), shared: &shared{t: t, log: testlog.Writer(t), rivals: map[pool.Key]map[int32]*kgo.Client{}}}
	r.Key = pool.Key{Topic: "events", Group: "tasks"}

	var err error
	r.listener, err = listen()
	r.must("opening a port", err)
	t.Cleanup(r.listener.release)
	r.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(int32(cmp.Or(cfg.Partitions, 1)), r.Key.Topic),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return r.listener, nil }))
	r.must("starting the broker", err)
	t.Cleanup(r.broker.Close)
	r.Key.Cluster = strings.Join(r.broker.ListenAddrs(), ",")

	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.Key.Cluster), kgo.Dialer(r.listener.dial), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	r.must("starting the producer", err)
	t.Cleanup(r.client.Close)
	t.Cleanup(r.close)
	return r.AddPool(cfg.Pool)
}

// AddTopic creates a topic, and returns a Rig for it with the same Pool. Its Key has a group of its
// own, named after the topic, so that its members and rebalances are counted apart.
func (r *Rig) AddTopic(name string, partitions int) *Rig {
	r.t.Helper()
	if partitions < 1 {
		r.t.Fatalf("pooltest: topic %q cannot have %d partitions", name, partitions)
	}
	r.must("creating topic "+name, r.broker.CreateTopic(name, int32(partitions), nil))
	other := *r
	other.Key.Topic, other.Key.Group = name, "tasks-"+name
	return &other
}

// AddPool returns a Rig with the same Key and a Pool of its own, which stands for another process.
// cfg is treated as [Config.Pool] is. Pools that are in one group get its partitions in turn,
// the oldest pool first: of two, that one has the even partitions.
func (r *Rig) AddPool(cfg pool.Config) *Rig {
	r.t.Helper()
	p, err := pool.New(r.poolConfig(cfg, poolRole(len(r.pools))))
	r.must("starting the pool", err)
	r.pools = append(r.pools, p)
	other := *r
	other.Pool = p
	return &other
}

func (r *Rig) poolConfig(cfg pool.Config, as role) pool.Config {
	cfg.Clock = r.Clock
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	common, own := cfg.Cluster, cfg.Consumer
	cfg.Cluster = func(ctx context.Context, cluster string) (opts []kgo.Opt, err error) {
		if common != nil {
			opts, err = common(ctx, cluster)
		}
		return slices.Concat([]kgo.Opt{retrySoon}, opts, memberOptions(as)), err
	}
	cfg.Consumer = func(ctx context.Context, key pool.Key) (c pool.ConsumerConfig, err error) {
		if own != nil {
			c, err = own(ctx, key)
		}
		if len(c.Options) > 0 {
			c.Options = slices.Concat(c.Options, memberOptions(as))
		}
		return c, err
	}
	return cfg
}

func (r *Rig) close() {
	if r.listener.stopped() { // Closing a pool would wait for it.
		r.reopen()
	}
	for _, p := range r.pools {
		for _, c := range p.Stats().Consumers {
			if c.State == pool.Held {
				r.t.Errorf("pooltest: the lease on topic %q, group %q was never released", c.Key.Topic, c.Key.Group)
			}
		}
		// A test may well end on a commit that it made fail.
		if err := p.Close(context.Background()); err != nil && !errors.Is(err, lease.ErrCommitPending) {
			r.t.Errorf("pooltest: closing the pool: %v", err)
		}
	}
	for _, rivals := range r.rivals {
		for _, rival := range rivals {
			rival.Close()
		}
	}
}

func (r *Rig) must(doing string, err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("pooltest: %s: %v", doing, err)
	}
}

// within fails the test unless work succeeds within waitLimit.
func (r *Rig) within(doing string, work func(context.Context) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	r.must(doing, work(ctx))
}

// await returns when done reports true. It polls, because neither the broker nor the pool announces its changes.
func (r *Rig) await(doing string, done func() bool) {
	r.t.Helper()
	r.within(doing, func(ctx context.Context) error {
		for !done() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		return ctx.Err()
	})
}

// Acquire leases the consumer of Key, and waits until it has its partitions. With [pool.Partitions]
// it has those, and joins no group.
func (r *Rig) Acquire(opts ...pool.Option) (l *lease.Lease) {
	r.t.Helper()
	r.within("acquiring a lease", func(ctx context.Context) (err error) {
		if l, err = r.Pool.Acquire(ctx, r.Key, opts...); err != nil {
			return err
		}
		if _, err = l.Claims(ctx); err != nil {
			l.Release()
		}
		return err
	})
	return l
}

// Produce appends a record for each value to a partition of Key's topic.
func (r *Rig) Produce(partition int32, values ...string) {
	r.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Partition: partition, Value: []byte(v)}
	}
	r.ProduceRecords(records...)
}

// ProduceRecords appends records, each to its Partition. With no Topic a record goes to Key's,
// and with no Timestamp it gets the Clock's time.
func (r *Rig) ProduceRecords(records ...*kgo.Record) {
	r.t.Helper()
	for _, record := range records {
		record.Topic = cmp.Or(record.Topic, r.Key.Topic)
		if record.Timestamp.IsZero() {
			record.Timestamp = r.Clock.Now()
		}
	}
	r.within("producing", func(ctx context.Context) error { return r.client.ProduceSync(ctx, records...).FirstErr() })
}

// AwaitRead is for tasks that run on other goroutines. It returns when Pool has a lease on Key, and
// each that it has is waiting in Poll, having read all that was produced to its partitions. So it does
// not suit a task that pauses a partition, or stops short of the end with [pool.Until].
func (r *Rig) AwaitRead() {
	r.t.Helper()
	r.await("waiting for the task to read all records", func() bool {
		if len(r.consumers(r.Pool)) == 0 { // While the consumer is opening, its empty group would look settled.
			return false
		}
		settled, logs := r.settled(), r.broker.PartitionInfos(r.Key.Topic) // First, so that the partitions below are the final ones.
		behind := func(p pool.PartitionStats) bool { return p.Position < logs[p.Partition].LastStableOffset }
		held := slices.DeleteFunc(r.consumers(r.Pool), func(c pool.ConsumerStats) bool { return c.State != pool.Held })
		return len(held) > 0 && !slices.ContainsFunc(held, func(c pool.ConsumerStats) bool {
			placed := len(c.Chosen) == 0 && settled || len(c.Chosen) > 0 && len(c.Partitions) == len(c.Chosen)
			return !c.Polling || !placed || slices.ContainsFunc(c.Partitions, behind)
		})
	})
}

// consumers returns p's view of those of Key's consumers that are held or idle.
func (r *Rig) consumers(p *pool.Pool) []pool.ConsumerStats {
	return slices.DeleteFunc(p.Stats().Consumers, func(c pool.ConsumerStats) bool { return c.Key != r.Key || !isOpen(c) })
}

func isOpen(c pool.ConsumerStats) bool { return c.State == pool.Held || c.State == pool.Idle }

// Advance moves the Clock, in one jump, and returns when all that fell due has happened, in every pool.
func (r *Rig) Advance(d time.Duration) {
	r.t.Helper()
	r.Clock.Advance(d)
	r.within("waiting for what fell due", func(ctx context.Context) error {
		for _, p := range r.pools {
			if err := seam.Of(p).Clock.Flush(ctx); err != nil {
				return err
			}
			if err := p.Reap(ctx); err != nil && !errors.Is(err, pool.ErrClosed) {
				return err
			}
		}
		return nil
	})
}

func (r *Rig) group() kfake.GroupInfo {
	return *cmp.Or(r.broker.GroupInfo(r.Key.Group), &kfake.GroupInfo{})
}

// Committed returns the group's commit for a partition of Key's topic, or -1 if it has none.
func (r *Rig) Committed(partition int32) int64 {
	if commit, ok := r.group().Commits[r.Key.Topic][partition]; ok {
		return commit.Offset
	}
	return -1
}

// Members returns how many members Key's group has, counting one for each partition taken away.
func (r *Rig) Members() int { return len(r.group().Members) }

// Rebalances returns how often Key's group has rebalanced. The first join counts, and so does the last leave.
func (r *Rig) Rebalances() int { return int(r.group().Epoch) }
