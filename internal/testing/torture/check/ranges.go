package check

import "github.com/klease-io/klease/internal/testing/torture/history"

// ranges judges the results of a controller's assignments.
type ranges struct {
	report *Report
	given  map[int32]int64 // the highest end of a range so far
	done   map[int32]int64 // and the highest that a result has reached
	pruned bool            // a result cannot list the segments that have gone, nor those of a table
}

func newRanges(r *Report, e Evidence) *ranges {
	return &ranges{report: r, pruned: e.PruneAge > 0 || len(e.Readings) > 0, given: map[int32]int64{}, done: map[int32]int64{}}
}

// see reports whether e moved a partition forward.
func (r *ranges) see(e history.Event, c *commits) bool {
	switch e.Kind {
	case history.Assigned:
		r.given[e.Partition] = max(r.given[e.Partition], e.Next)
	case history.Finished:
		r.report.Ranges++
		broke := func(how string, at int64) {
			r.report.violate(ExactRange, "%s: the range %d to %d of partition %d %s %d", who(e), e.Start, e.Until, e.Partition, how, at)
		}
		switch end := (position{e.Partition, e.Next}); {
		case e.Next < e.Until:
			broke("ended short, at", e.Next)
		case e.Next > r.given[e.Partition]:
			broke("ended past all that was assigned, at", e.Next)
		case !c.stored[end] && (!c.observing || !c.anyEnd[end]): // The commands do not say when they store.
			broke("ended where no stored segment did, at", e.Next)
		case e.Listed < e.Until && !r.pruned:
			broke("has its segments listed only up to", e.Listed)
		}
		if e.Next > r.done[e.Partition] {
			r.done[e.Partition] = e.Next
			return true
		}
	default:
	}
	return false
}
