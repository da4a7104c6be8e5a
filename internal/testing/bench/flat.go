package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
)

// flat shows whether the cost of a record grows with their number, or with metrics on.
func (b *bench) flat(ctx context.Context) error {
	t, err := b.topic(ctx, 200, 10*partitions*leaseRecords)
	if err != nil {
		return err
	}
	for _, job := range []struct {
		name string
		do   func(context.Context, *pool.Pool, int) (figures, error)
	}{
		{"Draining", func(ctx context.Context, p *pool.Pool, n int) (figures, error) {
			return drainLeases(ctx, p, b.key(t), t, n, false)
		}},
		{"Kafka to Parquet", func(ctx context.Context, p *pool.Pool, n int) (figures, error) { return build(ctx, p, b.key(t), n) }},
	} {
		with := func(records int, observed bool) contender {
			name := fmt.Sprintf("klease, %d records", records)
			if observed {
				name += ", metrics on"
			}
			return contender{name, func(ctx context.Context) (figures, error) {
				return withPool(nil, func(p *pool.Pool) (figures, error) {
					return watched(p, observed, func() (figures, error) { return job.do(ctx, p, records) })
				})
			}}
		}
		if _, err := b.race(ctx, job.name+", at ten times the records", with(t.records/10, false), with(t.records, false), with(t.records, true)); err != nil {
			return err
		}
	}
	return nil
}

// watched adds the peak of the live heap to work's figures. If observed, it scrapes the pool every second.
func watched(p *pool.Pool, observed bool, work func() (figures, error)) (figures, error) {
	if observed {
		registry := prometheus.NewRegistry()
		if err := metrics.Register(registry, p); err != nil {
			return nil, err
		}
		defer every(time.Second, func() { _, _ = registry.Gather() })()
	}
	return withPeakHeap(work)
}
