package segment

import "time"

// SetPatience shortens the two minutes for which a store's errors are retried.
func (b *Builder) SetPatience(d time.Duration) { b.calls.retryFor = d }

// NeverWiden keeps a slow machine from passing for a partition that has nothing to give.
func (b *Builder) NeverWiden() { b.slowPoll = time.Hour }
