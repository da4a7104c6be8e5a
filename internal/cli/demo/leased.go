package demo

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// withKlease is a controller that hands assignments to one builder.
func (s *stage) withKlease(ctx context.Context, group string, store segment.Store) (o outcome, err error) {
	p, err := pool.New(pool.Config{Logger: slog.New(slog.DiscardHandler)}) // The refused commits are no news here.
	if err != nil {
		return o, err
	}
	defer func() {
		s.beginTask(0)
		err = errors.Join(err, p.Close(context.WithoutCancel(ctx)))
	}()
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}})
	if err != nil {
		return o, err
	}

	// The pool measures each batch as it is delivered, which tells when a task has its first record.
	var firstRecord atomic.Pointer[time.Time]
	seam.Of(p).Events.AddObserver(func(m events.Measure, _ float64) {
		if m == events.DelayCatchingUp || m == events.DelayRunning {
			firstRecord.CompareAndSwap(nil, new(time.Now()))
		}
	})

	s.out.printf("\nWith klease:\n")
	key := pool.Key{Topic: topic, Group: group, Cluster: strings.Join(s.broker.ListenAddrs(), ",")}
	var committed time.Time
	for left := int64(len(s.produced)); left > 0; {
		o.tasks++
		s.beginTask(o.tasks)
		result, err := builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: min(left, s.perTask)})
		if err != nil {
			return o, err
		}
		if first := firstRecord.Swap(nil); o.tasks > 1 {
			o.handOffs = append(o.handOffs, first.Sub(committed))
		}
		left -= result.Rows
		s.out.printf("  task %2d: %d rows, %s, commit %s\n", o.tasks, result.Rows,
			pick(result.Reused, "consumer reused", "consumer opened"), pick(result.CommitPending, "pending", "done"))
		committed = time.Now()
	}
	return o, nil
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
