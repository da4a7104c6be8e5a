package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/typed"
)

// newBuilder gives each worker different segment limits, so that two workers seldom agree on a segment's end.
func (w *worker) newBuilder(ctx context.Context, logger *slog.Logger) (_ *segment.Builder, err error) {
	limits := []segment.Config{
		{MaxRows: 170},
		{MaxBytes: 48 << 10},
		{MaxAge: 700 * time.Millisecond},
		{MaxRows: 1100, MaxMemory: 64 << 10}, // It spills.
	}
	cfg := limits[w.Worker%len(limits)]
	if w.Backlog { // One segment fits in memory, and those of all its partitions do not.
		cfg = segment.Config{MaxBytes: int64(9+2*(w.Worker%5)) << 20, MaxMemory: 20 << 20}
	}
	cfg.SpillDir, cfg.Grace = w.Dir, w.Grace
	if w.Table != nil {
		cfg.Sink, err = w.openTable(ctx, logger)
	} else if cfg.Store, err = w.openStore(ctx); err == nil {
		cfg.Format, err = w.format(logger)
	}
	if err != nil {
		return nil, err
	}
	return segment.NewBuilder(w.pool, cfg)
}

func (w *worker) format(logger *slog.Logger) (segment.Format, error) {
	compression := []parquet.Compression{parquet.Snappy, parquet.Zstd}[w.Worker%2]
	if w.Registry == "" {
		return parquet.Format{Compression: compression}, nil
	}
	cfg, err := w.decoding(logger)
	if err != nil {
		return nil, err
	}
	cfg.DropRaw, cfg.Compression = w.Worker%4 < 2, compression
	return typed.New(cfg)
}

func (w *worker) decoding(logger *slog.Logger) (typed.Config, error) {
	registry, err := sr.NewClient(sr.URLs(w.Registry))
	return typed.Config{Registry: registry, Logger: logger}, err
}

// build runs short assignments, one after another.
func (w *worker) build(ctx context.Context, builder *segment.Builder) {
	random := w.random(1)
	for ctx.Err() == nil {
		job := segment.Assignment{Key: w.key(history.Builders), MaxDuration: 300*time.Millisecond + upTo(random, 2*time.Second), Stop: ctx.Done()}
		if w.Backlog {
			job.MaxDuration *= 8
		} else if random.IntN(2) == 0 {
			job.MaxRecords = 1 + random.Int64N(3000)
		}
		_, err := builder.Run(context.WithoutCancel(ctx), job)
		w.note(err)
		if random.IntN(30) == 0 && !w.Steady {
			pause(ctx, idleTimeout/2+upTo(random, idleTimeout)) // The idle consumer may be reaped during this pause.
		}
	}
}
