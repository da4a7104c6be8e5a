package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const median, tail = "median µs", "99th percentile µs"

func (b *bench) latency(ctx context.Context) error {
	t, err := b.topic(ctx, 201, 0) // A size of its own makes it a topic of its own.
	if err != nil {
		return err
	}
	producer, err := b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	pinger := pinger{producer: producer, topic: t, pings: max(50, int(2000*b.scale))}

	const title = "Produce to Poll on a quiet topic"
	r, err := b.race(ctx, title,
		contender{"klease", func(ctx context.Context) (figures, error) {
			return withPool(nil, func(p *pool.Pool) (figures, error) {
				l, err := p.Acquire(ctx, b.key(t))
				if err != nil {
					return nil, err
				}
				defer l.Release()
				return pinger.time(ctx, func() (int, error) {
					batch, err := l.Poll(ctx, 0)
					return len(batch.Records), err
				})
			})
		}},
		contender{"franz-go", func(ctx context.Context) (figures, error) {
			client, err := b.member(b.key(t))
			if err != nil {
				return nil, err
			}
			defer client.Close()
			return pinger.time(ctx, func() (int, error) {
				fetches := client.PollFetches(ctx)
				return fetches.NumRecords(), fetches.Err()
			})
		}})
	b.report.add(title+": median of bare franz-go", r.median("franz-go", median), r.median("klease", median), 1/1.2)
	b.report.add(title+": its 99th percentile", r.median("franz-go", tail), r.median("klease", tail), 1/1.2)
	return err
}

// A pinger produces one record at a time, a millisecond after the last one was polled.
type pinger struct {
	producer *kgo.Client
	topic    *topic
	pings    int
	sent     int // in all rounds so far
}

func (p *pinger) time(ctx context.Context, poll func() (int, error)) (figures, error) {
	const warmUp = 2 * partitions
	sample := events(1, 200)[0]
	var delays []float64
	for i, got := 0, 0; i < warmUp+p.pings; i++ {
		r := sample
		r.Topic, r.Partition = p.topic.name, int32(i%partitions)
		sentAt, acked := make(chan time.Time, 1), make(chan error, 1)
		time.AfterFunc(time.Millisecond, func() {
			sentAt <- time.Now()
			p.producer.Produce(ctx, &r, func(_ *kgo.Record, err error) { acked <- err })
		})
		for p.sent++; got < p.sent; {
			n, err := poll()
			if err != nil {
				return nil, errors.Join(err, <-acked)
			}
			got += n
		}
		if delay := time.Since(<-sentAt); i >= warmUp {
			delays = append(delays, microseconds(delay))
		}
		if err := <-acked; err != nil {
			return nil, err
		}
	}
	return figures{median: quantile(delays, 0.5), tail: quantile(delays, 0.99)}, nil
}
