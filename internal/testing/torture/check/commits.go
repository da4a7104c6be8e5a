package check

import "github.com/klease-io/klease/internal/testing/torture/history"

type groupPartition struct {
	group     string
	partition int32
}

type commitID struct {
	request   int64
	partition int32
}

type position struct {
	partition int32
	offset    int64
}

// commits judges the commits that were seen on the wire.
type commits struct {
	report  *Report
	ends    map[string]position // of each file
	stored  map[position]bool   // the ends of the files that the store has vouched for so far
	highest map[groupPartition]int64

	// floors has the highest commit that was accepted before a request was sent. Of two requests
	// that are in flight together, the wire does not show which the broker applied first.
	floors map[commitID]int64
}

func newCommits(r *Report, segments []Segment) *commits {
	c := &commits{
		report: r, ends: map[string]position{}, stored: map[position]bool{},
		highest: map[groupPartition]int64{}, floors: map[commitID]int64{},
	}
	for _, s := range segments {
		c.ends[s.Name] = position{s.Partition, s.End}
	}
	return c
}

// see reports whether e moved its group's commit forward.
func (c *commits) see(e history.Event, l *leases) bool {
	at, id := groupPartition{e.Group, e.Partition}, commitID{e.ID, e.Partition}
	switch e.Kind {
	case history.Stored:
		if end, ok := c.ends[e.Text]; ok {
			c.stored[end] = true
		}
	case history.CommitSent: // Judged whatever the answer, since the broker might have taken it.
		c.floors[id] = c.highest[at]
		if mark := l.marks[workerPartition{e.Worker, e.Partition}]; e.Group == history.Leases && e.Next > mark {
			c.report.violate(CommitMarked, "%s: sent a commit of %d for partition %d, with its mark at %d", who(e), e.Next, e.Partition, mark)
		}
		if e.Group == history.Builders && !c.stored[position{e.Partition, e.Next}] {
			c.report.violate(CommitStored, "%s: sent a commit of %d for partition %d, where no stored segment ended", who(e), e.Next, e.Partition)
		}
	case history.CommitAccepted:
		c.report.Commits++
		if e.Next < c.floors[id] {
			c.report.violate(CommitRises, "%s: moved the commit of group %s for partition %d back from %d to %d", who(e), e.Group, e.Partition, c.floors[id], e.Next)
		}
		if e.Next > c.highest[at] {
			c.highest[at] = e.Next
			return true
		}
	default:
	}
	return false
}
