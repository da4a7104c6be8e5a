package status

import (
	"slices"
	"sync/atomic"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/pool"
)

// caughtUp reports whether every consumer with a task has read its partitions to their ends.
func caughtUp(stats pool.Stats) bool {
	return !slices.ContainsFunc(stats.Consumers, func(c pool.ConsumerStats) bool {
		return c.State == pool.Opening || c.State == pool.Held && !c.CaughtUp
	})
}

// readyOnce waits for every topic that is not failing. Once ready, always ready: taking over a
// partition or a topic is no reason to be restarted.
func readyOnce(keeper *topics.Keeper) func(pool.Stats) bool {
	var wasReady atomic.Bool
	return func(stats pool.Stats) bool {
		read := map[string]bool{}
		for _, c := range stats.Consumers {
			read[c.Key.Topic] = caughtUp(pool.Stats{Consumers: []pool.ConsumerStats{c}})
		}
		states := keeper.States()
		behind := slices.ContainsFunc(states, func(t topics.State) bool { return t.Err == nil && !read[t.Name] })
		if !behind && (len(states) == 0 || slices.ContainsFunc(states, func(t topics.State) bool { return t.Err == nil })) {
			wasReady.Store(true)
		}
		return wasReady.Load()
	}
}
