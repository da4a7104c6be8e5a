package worker

import (
	"context"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// newBuilder gives each worker its own way to cut, so that rivals seldom agree on a segment's end.
func (w *worker) newBuilder() (*segment.Builder, error) {
	store, err := w.openStore()
	if err != nil {
		return nil, err
	}
	limits := []segment.Config{
		{MaxRows: 170},
		{MaxBytes: 48 << 10},
		{MaxAge: 700 * time.Millisecond},
		{MaxRows: 1100, MaxMemory: 64 << 10}, // It spills.
	}
	cfg := limits[w.Worker%len(limits)]
	cfg.Store, cfg.SpillDir = store, w.Dir
	cfg.Format = parquet.Format{Compression: []parquet.Compression{parquet.Snappy, parquet.Zstd}[w.Worker%2]}
	return segment.NewBuilder(w.pool, cfg)
}

// build runs short assignments, one after another.
func (w *worker) build(ctx context.Context, builder *segment.Builder) {
	random := w.random(1)
	for ctx.Err() == nil {
		job := segment.Assignment{Key: w.key(history.Builders), MaxDuration: 300*time.Millisecond + upTo(random, 2*time.Second), Stop: ctx.Done()}
		if random.IntN(2) == 0 {
			job.MaxRecords = 1 + random.Int64N(3000)
		}
		_, err := builder.Run(context.WithoutCancel(ctx), job)
		w.note(err)
		if random.IntN(30) == 0 {
			pause(ctx, idleTimeout/2+upTo(random, idleTimeout)) // The reaper may come first.
		}
	}
}
