package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/pool"
)

func keysMode(flags *flag.FlagSet) func(context.Context) error {
	count := flags.Int("keys", 1000, "keys in the pool")
	idle := flags.Duration("idle", time.Minute, "how long to measure the idle consumers")
	return func(ctx context.Context) error {
		if *count < 1 || *idle <= 0 {
			return errors.New("-keys and -idle must be positive")
		}
		addrs, stop, err := cluster{brokers: 1, partitions: 4}.start(ctx)
		if err != nil {
			return err
		}
		defer stop()
		producer, err := newProducer(addrs)
		if err != nil {
			return err
		}
		err = producer.ProduceSync(ctx, kgo.StringRecord("the only record")).FirstErr()
		if producer.Close(); err != nil {
			return err
		}
		p, err := newWatchedPool(pool.Config{
			IdleTimeout: 24 * time.Hour,
			Cluster: func(context.Context, string) ([]kgo.Opt, error) {
				// kfake asks every client for telemetry, which Apache Kafka does only with a plugin.
				return []kgo.Opt{kgo.DisableClientMetrics()}, nil
			},
		})
		if err != nil {
			return err
		}
		defer p.Close(context.WithoutCancel(ctx)) //nolint:errcheck // For an early return; close reports the error.
		c := crowd{watchedPool: p}
		for n := range *count {
			c.keys = append(c.keys, pool.Key{Topic: topic, Group: fmt.Sprint("group-", n), Cluster: addrs})
		}
		return c.run(ctx, *idle)
	}
}

// A crowd is many keys in one pool.
type crowd struct {
	watchedPool
	verdict
	keys  []pool.Key
	empty usage // before the first consumer
}

func (c *crowd) run(ctx context.Context, idle time.Duration) (err error) {
	if c.empty, err = measureUsage(); err != nil {
		return err
	}
	if err := c.open(ctx); err != nil {
		return err
	}
	if err := c.idle(ctx, idle); err != nil {
		return err
	}
	if err := c.reuse(ctx); err != nil {
		return err
	}
	return errors.Join(c.close(ctx), c.err())
}

func (c *crowd) open(ctx context.Context) error {
	began := time.Now()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(32)
	for _, key := range c.keys {
		tasks.Go(func() error { return c.task(ctx, key, 0, true) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	fmt.Printf("opened, read and committed %d keys in %v\n", len(c.keys), time.Since(began).Round(time.Millisecond))
	return nil
}

func (c *crowd) idle(ctx context.Context, d time.Duration) error {
	before, err := cpuSeconds()
	if err := errors.Join(err, backoff.Sleep(ctx, d)); err != nil {
		return err
	}
	after, err := cpuSeconds()
	u, usageErr := measureUsage()
	if err := errors.Join(err, usageErr); err != nil {
		return err
	}
	n := float64(len(c.keys))
	c.atMost("goroutines per idle consumer", (u.goroutines-c.empty.goroutines)/n, 12)
	c.atMost("descriptors per idle consumer", (u.descriptors-c.empty.descriptors)/n, 5)
	c.atMost("heap and stacks per idle consumer, KiB", (u.heap+u.stacks-c.empty.heap-c.empty.stacks)/kib/n, 256)
	c.atMost("resident memory per idle consumer, KiB", (u.resident-c.empty.resident)/kib/n, 512)
	c.atMost("CPU per idle consumer, µs a second", (after-before)*1e6/d.Seconds()/n, 250)

	began := time.Now()
	series, err := c.scrape()
	fmt.Printf("scraped %d series in %v\n", series, time.Since(began).Round(time.Millisecond))
	return err
}

func (c *crowd) reuse(ctx context.Context) error {
	began := time.Now()
	for _, key := range c.keys {
		l, err := c.Acquire(ctx, key)
		if err != nil {
			return err
		}
		l.Release()
	}
	fmt.Printf("acquired and released every key again in %v\n", time.Since(began).Round(time.Microsecond))
	stats, n := c.Stats(), int64(len(c.keys))
	c.atMost("consumers that were not reused", float64(n-stats.Reused), 0)
	c.atMost("rebalances after the first join", float64(stats.Rebalances-n), 0)
	return nil
}

func (c *crowd) close(ctx context.Context) error {
	began := time.Now()
	if err := c.Close(ctx); err != nil {
		return err
	}
	c.atMost("time to close, seconds", time.Since(began).Seconds(), 15)
	if err := backoff.Sleep(ctx, time.Second); err != nil { // For the goroutines of closed connections.
		return err
	}
	u, err := measureUsage()
	c.atMost("goroutines left", max(0, u.goroutines-c.empty.goroutines), 0)
	c.atMost("descriptors left", max(0, u.descriptors-c.empty.descriptors), 0)
	members, membersErr := c.members(ctx)
	c.atMost("members left in their groups", float64(members), 0)
	return errors.Join(err, membersErr)
}

// members asks the broker how many members the groups have in all.
func (c *crowd) members(ctx context.Context) (n int, err error) {
	client, err := newProducer(c.keys[0].Cluster)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	groups, err := kadm.NewClient(client).DescribeGroups(ctx)
	for _, g := range groups {
		n += len(g.Members)
	}
	return n, err
}
