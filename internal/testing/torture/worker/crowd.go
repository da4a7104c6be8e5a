package worker

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// CrowdDir is the store of the further topics, in Spec.Dir.
const CrowdDir = "crowd"

// CrowdTopic names one of the further topics.
func CrowdTopic(i int) string { return fmt.Sprintf("crowd-%04d", i) }

// CrowdGroups take the further topics in turn, so that the leases share their member with builders.
func CrowdGroups() []string { return []string{history.Builders, history.Leases} }

// buildCrowd stores every further topic. About every ten seconds one idles until it is reaped,
// so the workers' subscriptions differ and keep changing.
func (w *worker) buildCrowd(ctx context.Context) error {
	store, err := segment.OpenDir(filepath.Join(w.Dir, CrowdDir))
	if err != nil {
		return err
	}
	builder, err := segment.NewBuilder(w.pool, segment.Config{Store: store, Format: parquet.Format{}, MaxRows: int64(20 + w.Worker), SpillDir: w.Dir, Grace: w.Grace})
	if err != nil {
		return err
	}
	var loops sync.WaitGroup
	for i := range w.Crowd {
		key := pool.Key{Topic: CrowdTopic(i), Group: CrowdGroups()[i%len(CrowdGroups())], Cluster: w.Brokers}
		random := w.random(100 + i)
		loops.Go(func() {
			for ctx.Err() == nil {
				_, err := builder.Run(context.WithoutCancel(ctx), segment.Assignment{Key: key, MaxDuration: time.Second + upTo(random, 4*time.Second), Stop: ctx.Done()})
				w.note(err)
				if random.IntN(3*w.Crowd) == 0 && !w.Steady {
					pause(ctx, 2*idleTimeout)
				}
			}
		})
	}
	loops.Wait()
	return nil
}
