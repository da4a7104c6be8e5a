package check

import (
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// MendWithin is how long a consumer that keeps its partition has to restore an offset that its late commit moved back.
const MendWithin = 10 * time.Second

// checkMends checks that each offset which a late commit moved back is restored in time.
func (r *Report) checkMends(events []history.Event) {
	highest, lowered := map[groupPartition]int64{}, map[groupPartition]history.Event{}
	for _, e := range events {
		at := groupPartition{e.Group, e.Partition}
		late, low := lowered[at]
		switch {
		case e.Kind == history.CommitAccepted && e.Late && e.Next < highest[at]:
			r.Counts[CommitLowered]++
			lowered[at] = e
		case e.Kind == history.CommitAccepted && e.Next >= highest[at]:
			if low && e.Next == highest[at] && e.Worker == late.Worker {
				r.Counts[MendedQuietly]++
				r.SlowestMend = max(r.SlowestMend, e.At.Sub(late.At))
			}
			highest[at] = e.Next
			delete(lowered, at)
		case e.Kind == history.MendDue && low && e.Next < highest[at]:
			r.violate(CommitMended, "%s: a late commit moved group %s's partition %d back from %d to %d, and %v later it stood at %d",
				who(late), e.Group, e.Partition, highest[at], late.Next, e.At.Sub(late.At).Round(time.Millisecond), e.Next)
		}
	}
}
