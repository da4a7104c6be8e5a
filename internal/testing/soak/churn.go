package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const (
	rounds      = 30
	idleTimeout = time.Second

	// Short-lived keys come from a window that slides over ever new groups, so that a leak for each key shows.
	passingWorkers = 4
	window         = 48
	slideEvery     = 250 * time.Millisecond

	// Steady keys are leased again and again and never reaped, so that a leak for each lease shows.
	steadyKeys = 2
)

func churnMode(flags *flag.FlagSet) func(context.Context) error {
	duration := flags.Duration("duration", 30*time.Minute, "how long to work")
	return func(ctx context.Context) error {
		addrs, stop, err := cluster{brokers: 1, partitions: 4, feed: 20 * time.Millisecond}.start(ctx)
		if err != nil {
			return err
		}
		defer stop()
		journal, err := os.MkdirTemp("", "klease-soak-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(journal) //nolint:errcheck // It is only a temporary folder.
		p, err := newWatchedPool(pool.Config{
			IdleTimeout: idleTimeout, LeaseTimeout: 5 * time.Minute, JournalDir: journal,
			Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
				return pool.ConsumerConfig{Start: lease.At(time.Now().Add(-time.Second))}, nil
			},
		})
		if err != nil {
			return err
		}
		c := churn{watchedPool: p, addrs: addrs, began: time.Now()}
		return errors.Join(c.run(ctx, *duration), p.Close(context.WithoutCancel(ctx)))
	}
}

type churn struct {
	watchedPool
	addrs string
	began time.Time
}

// A sample is taken between rounds, with only the steady consumers open.
type sample struct {
	usage
	series float64
}

func (c churn) key(kind string, n int) pool.Key {
	return pool.Key{Topic: topic, Group: fmt.Sprintf("%s-%d", kind, n), Cluster: c.addrs}
}

func (c churn) run(ctx context.Context, duration time.Duration) error {
	fmt.Println("    time    leases   opened   reaped  evicted  goroutines  descriptors  heap KiB  series")
	samples := make([]sample, rounds)
	for i := range samples {
		err := c.work(ctx, time.Now().Add(duration/rounds))
		if err == nil {
			samples[i], err = c.rest(ctx)
		}
		if err != nil {
			return err
		}
		s, stats := samples[i], c.Stats()
		fmt.Printf("%8v %9d %8d %8d %8d %11.0f %12.0f %9.0f %7.0f\n", time.Since(c.began).Round(time.Second),
			stats.Opened+stats.Reused, stats.Opened, stats.Reaped, stats.Evicted, s.goroutines, s.descriptors, s.heap/kib, s.series)
	}

	// Connections come and go, so single samples would be noisy.
	growth := func(of func(sample) float64) float64 { return median(samples[rounds-5:], of) - median(samples[:5], of) }
	var v verdict
	v.atMost("growth in goroutines", growth(func(s sample) float64 { return s.goroutines }), 4)
	v.atMost("growth in descriptors", growth(func(s sample) float64 { return s.descriptors }), 2)
	v.atMost("growth in heap, KiB", growth(func(s sample) float64 { return s.heap / kib }), 256)
	v.atMost("growth in series", growth(func(s sample) float64 { return s.series }), 0)
	return v.err()
}

func median(samples []sample, of func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// work runs tasks and scrapes until the given time.
func (c churn) work(ctx context.Context, until time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	repeat := func(pause time.Duration, step func() error) {
		group.Go(func() (err error) {
			for err == nil && time.Now().Before(until) {
				if err = backoff.Sleep(ctx, pause); err == nil {
					err = step()
				}
			}
			return err
		})
	}
	for n := range steadyKeys {
		repeat(0, func() error { return c.task(ctx, c.key("steady", n), 0, true) })
	}
	for worker := range passingWorkers {
		repeat(100*time.Millisecond, func() error {
			// Each worker has keys of its own, so that none is evicted under another.
			n := int(time.Since(c.began)/slideEvery) + rand.IntN(window)
			key := c.key("passing", n-n%passingWorkers+worker)
			if err := c.task(ctx, key, 5, rand.IntN(4) > 0); err != nil || rand.IntN(10) > 0 {
				return err
			}
			return c.Evict(ctx, key)
		})
	}
	repeat(time.Second/4, func() error {
		_, err := c.scrape()
		return err
	})
	return group.Wait()
}

// rest holds the steady keys, lets the pool's own timer reap the others, and measures.
func (c churn) rest(ctx context.Context) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for n := range steadyKeys {
		l, err := c.Acquire(ctx, c.key("steady", n))
		if err != nil {
			return sample{}, err
		}
		defer l.Release()
	}
	for open := -1; open != steadyKeys; {
		open = len(c.Stats().Consumers)
		// The last pause lets the goroutines of closed connections end.
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return sample{}, fmt.Errorf("waiting for %d consumers to be reaped: %w", open-steadyKeys, err)
		}
	}
	series, err := c.scrape()
	u, usageErr := measureUsage()
	return sample{u, float64(series)}, errors.Join(err, usageErr)
}
