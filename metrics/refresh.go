package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
)

const (
	// scrapeWait is how long a scrape waits for the brokers.
	scrapeWait = time.Second

	// refreshTimeout is longer, because giving up on a request closes a connection that commits use
	// too, and a slow broker's answer still serves the next scrape.
	refreshTimeout = 10 * time.Second
)

// refreshEnds has the consumers learn where their partitions end. Scrapes that overlap share one round
// of requests, which ends with its timeout or when the pools close.
func (c *collector) refreshEnds(pools []*pool.Pool) {
	done := c.refreshing.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), refreshTimeout)
		defer cancel()
		var wg sync.WaitGroup
		for _, p := range pools {
			wg.Go(func() { seam.Of(p).RefreshEnds(ctx) })
		}
		wg.Wait()
		return struct{}{}, nil
	})
	select {
	case <-done:
	case <-time.After(scrapeWait):
	}
}
