package status

import (
	"context"
	"sync/atomic"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
)

// behind reports whether a consumer has a task, and has yet to read its partitions to their ends.
func behind(c pool.ConsumerStats) bool {
	return c.State == pool.Opening || c.State == pool.Held && !c.CaughtUp
}

// readyOnce waits for every topic that is not failing. Once ready, always ready: taking over a
// partition or a topic is no reason to be restarted.
func readyOnce(p *pool.Pool, keeper *topics.Keeper) func(context.Context) bool {
	var wasReady atomic.Bool
	return func(ctx context.Context) bool {
		if !wasReady.Load() && hasRead(ctx, p, keeper.States()) {
			wasReady.Store(true)
		}
		return wasReady.Load()
	}
}

func hasRead(ctx context.Context, p *pool.Pool, states []topics.State) bool {
	read, owns := map[string]bool{}, false
	for _, c := range p.Stats().Consumers {
		read[c.Key.Topic], owns = !behind(c), owns || len(c.Partitions) > 0
	}
	failing := 0
	for _, t := range states {
		switch {
		case t.Err != nil:
			failing++
		case !read[t.Name]:
			return false
		case !owns && !seam.Of(p).Spare(ctx, t.Name): // A newcomer has nothing until the others have handed its share over.
			return false
		}
	}
	return failing == 0 || failing < len(states)
}
