package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// giveTurns has the workers take turns at each partition with plain leases, until ctx is done. No turn
// says where to begin. A partition goes to another worker and soon comes back, to a consumer that is still
// open and may have a commit pending. A worker that does not answer in time is passed over, and not stopped.
func (t *trial) giveTurns(ctx context.Context) {
	var all sync.WaitGroup
	for partition := range int32(maxPartitions) {
		all.Go(func() { t.giveTurnsAt(ctx, partition, t.random(uint64(300+partition))) })
	}
	all.Wait()
}

func (t *trial) giveTurnsAt(ctx context.Context, partition int32, random *rand.Rand) {
	n := 1
	for pause(ctx, scale(200*time.Millisecond, random.Float64())) {
		if partition >= t.source.partitions.Load() {
			continue
		}
		if _, err := t.ask(ctx, n, worker.Job{Turn: &partition}); err != nil || random.IntN(2) == 0 {
			n = 1 + random.IntN(t.workers)
		}
	}
}
