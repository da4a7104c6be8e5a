package segment

import "time"

// SetPatience shortens the two minutes for which a store's errors are retried.
func (b *Builder) SetPatience(d time.Duration) { b.archive.patience = d }
