package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const median, tail = "median µs", "99th percentile µs"

// A listener is a consumer with a quiet topic of its own.
type listener struct {
	name  string
	topic *topic
	poll  func() (records int, err error)
}

// latency does not use race: the machine drifts by more than the difference, so the two take turns record by record.
func (b *bench) latency(ctx context.Context) error {
	const title = "Produce to Poll on a quiet topic"
	fmt.Fprintln(os.Stderr, title)
	ours, oursErr := b.topic(ctx, 201, 0) // A size of its own makes it a topic of its own.
	theirs, theirsErr := b.topic(ctx, 202, 0)
	if err := errors.Join(oursErr, theirsErr); err != nil {
		return err
	}
	client, err := b.member(b.key(theirs))
	if err != nil {
		return err
	}
	defer client.Close()

	r := results{}
	_, err = withPool(nil, func(p *pool.Pool) (figures, error) {
		l, err := p.Acquire(ctx, b.key(ours))
		if err != nil {
			return nil, err
		}
		defer l.Release()
		return nil, b.pingInTurn(ctx, r,
			listener{"klease", ours, func() (int, error) {
				batch, err := l.Poll(ctx, 0)
				return len(batch.Records), err
			}},
			listener{"franz-go", theirs, func() (int, error) {
				fetches := client.PollFetches(ctx)
				return fetches.NumRecords(), fetches.Err()
			}})
	})
	if err != nil {
		return err
	}
	r.print(title)
	b.report.add(title+": median of bare franz-go", r.median("franz-go", median), r.median("klease", median), 1/1.2)
	b.report.add(title+": its 99th percentile", r.median("franz-go", tail), r.median("klease", tail), 1/1.2)
	return nil
}

func (b *bench) pingInTurn(ctx context.Context, into results, listeners ...listener) error {
	producer, err := b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	sample := events(1, 200)[0]
	for round := range 1 + b.rounds {
		delays := map[string][]float64{}
		for i := range max(50, int(2000*b.scale)) {
			for _, l := range listeners {
				r := sample
				r.Topic, r.Partition = l.topic.name, int32(i%partitions)
				delay, err := ping(ctx, producer, &r, l.poll)
				if err != nil {
					return fmt.Errorf("%s: %w", l.name, err)
				}
				delays[l.name] = append(delays[l.name], microseconds(delay))
			}
		}
		for name, all := range delays {
			if round > 0 {
				into.add(name, figures{median: quantile(all, 0.5), tail: quantile(all, 0.99)})
			}
		}
	}
	return nil
}

// ping produces r a millisecond after poll has begun to wait, and times its way.
func ping(ctx context.Context, producer *kgo.Client, r *kgo.Record, poll func() (int, error)) (time.Duration, error) {
	sentAt, acked := make(chan time.Time, 1), make(chan error, 1)
	time.AfterFunc(time.Millisecond, func() {
		sentAt <- time.Now()
		producer.Produce(ctx, r, func(_ *kgo.Record, err error) { acked <- err })
	})
	var got int
	var err error
	for got == 0 && err == nil {
		got, err = poll()
	}
	delay := time.Since(<-sentAt)
	return delay, errors.Join(err, <-acked)
}
