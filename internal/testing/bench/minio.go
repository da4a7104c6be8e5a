package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/klease-io/klease/internal/testing/s3test"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment/s3"
)

// minio stores Parquet through a proxy, with and without a delay. The proxy's CPU counts as ours.
func (b *bench) minio(ctx context.Context) error {
	if os.Getenv("KLEASE_TEST_S3") == "" {
		fmt.Fprintln(os.Stderr, "MinIO is left out, since KLEASE_TEST_S3 is not set")
		return nil
	}
	const near, far = "no delay", "30 ms for each request"
	return b.bothSizes(ctx, func(t *topic) error {
		through := func(name string, delay time.Duration) contender {
			return contender{name, func(ctx context.Context) (figures, error) {
				return withPool(nil, func(p *pool.Pool) (figures, error) { return intoBucket(ctx, p, b.key(t), t.records, delay) })
			}}
		}
		title := fmt.Sprint("Kafka to MinIO, ", t)
		r, err := b.race(ctx, title, through(near, 0), through(far, 30*time.Millisecond))
		b.report.add(title+": rate with 30 ms of delay, to that with none", r.median(far, rate), r.median(near, rate), 0.8)
		return err
	})
}

func intoBucket(ctx context.Context, p *pool.Pool, key pool.Key, records int, delay time.Duration) (_ figures, err error) {
	slow, err := s3test.NewSlow(ctx, delay, math.Inf(1))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, slow.Remove(context.WithoutCancel(ctx))) }()
	store, err := s3.New(ctx, slow.Client(), "s3://"+slow.Bucket)
	if err != nil {
		return nil, err
	}
	return withPeakHeap(func() (figures, error) {
		m := startMeter()
		err := buildInto(ctx, p, key, store, records)
		return m.per(records), err
	})
}
