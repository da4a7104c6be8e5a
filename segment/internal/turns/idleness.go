package turns

import "time"

// lastingWaits is enough to outlast a broker's pause for garbage collection.
const lastingWaits = 8

// Idleness tells partitions that keep their reader waiting from one hiccup. Widening at each of
// those would soon have all partitions read, and their segments spilled.
type Idleness struct {
	since time.Time
	waits int
}

// Note counts a wait of this length, and reports whether waiting has lately taken half the time.
func (i *Idleness) Note(now time.Time, wait time.Duration) bool {
	if now.Sub(i.since) > 2*lastingWaits*wait {
		*i = Idleness{since: now}
	}
	if i.waits++; i.waits < lastingWaits {
		return false
	}
	*i = Idleness{}
	return true
}
