package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// A watcher hands the records that it is given to a function.
type watcher func([]*kgo.Record)

func (w watcher) Add(records []*kgo.Record) { w(records) }
func (watcher) Published(segment.Info)      {}
func (watcher) Close()                      {}

func (w watcher) watch(segment.Source, int32, int64) segment.Watcher { return w }

// watcherCost stores a backlog as Parquet, with a watcher that does nothing and with none.
func (b *bench) watcherCost(ctx context.Context) error {
	const with, without = "a watcher that does nothing", "no watcher"
	return b.bothSizes(ctx, func(t *topic) error {
		built := func(name string, cfg segment.Config) contender {
			cfg.MaxRows = leaseRecords
			return contender{name, func(ctx context.Context) (figures, error) {
				return withPool(nil, func(p *pool.Pool) (figures, error) {
					return intoFolder(t.records, func(dir string) error {
						builder, err := parquetBuilder(p, dir, cfg)
						if err == nil {
							_, err = builder.Run(ctx, segment.Assignment{Key: b.key(t), MaxRecords: int64(t.records)})
						}
						return err
					})
				})
			}}
		}
		title := fmt.Sprint("Kafka to Parquet with a watcher, ", t)
		r, err := b.race(ctx, title, built(with, segment.Config{Watch: watcher(func([]*kgo.Record) {}).watch}), built(without, segment.Config{}))
		b.report.add(title+": the rate with none", r.median(with, rate), r.median(without, rate), 0.97)
		b.report.add(title+": the CPU with none", r.median(without, cpu), r.median(with, cpu), 0.97)
		return err
	})
}

func parquetBuilder(p *pool.Pool, dir string, cfg segment.Config) (_ *segment.Builder, err error) {
	if cfg.Store, err = segment.OpenDir(dir); err != nil {
		return nil, err
	}
	cfg.Format = parquet.Format{}
	return segment.NewBuilder(p, cfg)
}
