package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const median, tail = "median µs", "99th percentile µs"

// A listener is a consumer with a quiet topic of its own.
type listener struct {
	name  string
	topic *topic
	poll  func() (records int, err error)
	ready func(partition int32) error // is called before each record, if set
}

// latency does not use race: the machine drifts by more than the difference, so they take turns record by record.
func (b *bench) latency(ctx context.Context) error {
	const title, caughtUp = "Produce to Poll on a quiet topic", "klease, just caught up"
	fmt.Fprintln(os.Stderr, title)
	ours, oursErr := b.topic(ctx, 201, 0) // A size of its own makes it a topic of its own.
	theirs, theirsErr := b.topic(ctx, 202, 0)
	again, againErr := b.topic(ctx, 203, 0)
	if err := errors.Join(oursErr, theirsErr, againErr); err != nil {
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
		other, err := p.Acquire(ctx, b.key(again))
		if err != nil {
			return nil, err
		}
		defer other.Release()
		last := map[int32]lease.Batch{}
		pollOther := func() (int, error) {
			batch, err := other.Poll(ctx, 0)
			if err == nil {
				last[batch.Claim.Partition()] = batch
			}
			return len(batch.Records), err
		}
		return nil, b.pingInTurn(ctx, r,
			listener{"klease", ours, func() (int, error) {
				batch, err := l.Poll(ctx, 0)
				return len(batch.Records), err
			}, nil},
			// The partition goes back and reads its last record again, while the others' fetch is waiting at the broker.
			listener{caughtUp, again, pollOther, func(partition int32) (err error) {
				if batch, ok := last[partition]; ok {
					if err = batch.Claim.Seek(ctx, batch.Next-1); err == nil {
						_, err = pollOther()
					}
				}
				return err
			}},
			listener{"franz-go", theirs, func() (int, error) {
				fetches := client.PollFetches(ctx)
				return fetches.NumRecords(), fetches.Err()
			}, nil})
	})
	if err != nil {
		return err
	}
	r.print(title)
	for _, name := range []string{"klease", caughtUp} {
		what := title + strings.TrimPrefix(name, "klease")
		b.report.add(what+": median of bare franz-go", r.median("franz-go", median), r.median(name, median), 1/1.2)
		b.report.add(what+": its 99th percentile", r.median("franz-go", tail), r.median(name, tail), 1/1.2)
	}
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
				if l.ready != nil {
					if err := l.ready(r.Partition); err != nil {
						return err
					}
				}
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
