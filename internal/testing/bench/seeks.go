package main

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

type dials struct{ atomic.Int64 }

func (d *dials) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) { d.Add(1) }

// seeks goes back ten times in a partition that has been read to its end, while a fetch is waiting at the broker.
func (b *bench) seeks(ctx context.Context) error {
	const title, records, opened = "Ten Seeks", 1000, "connections opened"
	t, err := b.lopsidedTopic(ctx, partitions, records)
	if err != nil {
		return err
	}
	// poll returns the offset after the last record that came.
	tenTimes := func(count *dials, seek func(int64) error, poll func() (int64, error)) (figures, error) {
		var laps []float64
		var before int64
		for i := range 1 + 10 {
			var next int64
			var err error
			began := time.Now()
			if i > 0 {
				err = seek(int64(i))
			}
			for next < records && err == nil {
				next, err = poll()
			}
			if err != nil {
				return nil, fmt.Errorf("after %d Seeks: %w", i, err)
			}
			laps = append(laps, microseconds(time.Since(began)))
			if time.Sleep(50 * time.Millisecond); i == 0 {
				before = count.Load()
			}
		}
		return figures{micros: quantile(laps[1:], 0.5), opened: float64(count.Load() - before)}, nil
	}
	_, err = b.race(ctx, title,
		contender{"klease", func(ctx context.Context) (figures, error) {
			var count dials
			return withPool([]kgo.Opt{kgo.WithHooks(&count)}, func(p *pool.Pool) (figures, error) {
				l, err := p.Acquire(ctx, b.key(t))
				if err != nil {
					return nil, err
				}
				defer l.Release()
				var last lease.Batch
				return tenTimes(&count, func(to int64) error { return last.Claim.Seek(ctx, to) }, func() (_ int64, err error) {
					last, err = l.Poll(ctx, 0)
					return last.Next, err
				})
			})
		}},
		contender{"franz-go", func(ctx context.Context) (figures, error) {
			var count dials
			client, err := b.member(b.key(t), kgo.WithHooks(&count))
			if err != nil {
				return nil, err
			}
			defer client.Close()
			return tenTimes(&count, func(to int64) error {
				client.SetOffsets(map[string]map[int32]kgo.EpochOffset{t.name: {0: {Epoch: -1, Offset: to}}})
				return nil
			}, func() (next int64, _ error) {
				fetches := client.PollFetches(ctx)
				fetches.EachRecord(func(r *kgo.Record) { next = r.Offset + 1 })
				return next, fetches.Err()
			})
		}})
	return err
}
