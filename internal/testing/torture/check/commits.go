package check

import (
	"cmp"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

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
	stored  map[position]bool   // the ends of the files that the store has confirmed so far
	highest map[groupPartition]int64

	chosen   map[string]bool // the groups whose partitions a controller chooses, so that nobody joins them
	unfenced map[groupPartition]*unfenced
	frozen   map[int]time.Time // when each worker was last frozen

	// The commits of builders that have no proxy are judged by what the harness observes.
	observing, late bool
	anyEnd          map[position]bool
	allEnds         bool // a table does not show where the commands' segments ended
	observed        map[int32]int64

	// floors has the highest commit that was accepted before a request was sent. Of two requests
	// that are in flight together, the wire does not show which the broker applied first.
	floors map[commitID]int64
}

func newCommits(r *Report, e Evidence) *commits {
	c := &commits{
		report: r, ends: map[string]position{}, stored: map[position]bool{},
		highest: map[groupPartition]int64{}, floors: map[commitID]int64{},
		chosen: map[string]bool{history.Builders: e.Controlled, history.Leases: e.Turns}, unfenced: map[groupPartition]*unfenced{}, frozen: map[int]time.Time{},
		observing: e.Unproxied, late: e.LateCommits, allEnds: len(e.Readings) == 0, anyEnd: map[position]bool{}, observed: map[int32]int64{},
	}
	for _, s := range e.Segments {
		end := position{s.Partition, s.End}
		c.ends[s.Name], c.anyEnd[end] = end, true
	}
	return c
}

// see reports whether e moved its group's commit forward.
func (c *commits) see(e history.Event, l *leases) bool {
	at, id := groupPartition{e.Group, e.Partition}, commitID{e.ID, e.Partition}
	c.seeUnfenced(e)
	switch e.Kind {
	case history.Stored, history.Created:
		if end, ok := c.ends[e.Text]; ok {
			c.stored[end] = true
		}
	case history.CommitSent: // Judged whatever the answer, since the broker might have taken it.
		c.floors[id] = c.highest[at]
		if mark := l.marks[workerPartition{e.Worker, e.Partition}]; e.Group == history.Leases && l.passesRecord(e.Partition, mark, e.Next) {
			c.report.violate(CommitMarked, "%s: sent a commit of %d for partition %d, with its mark at %d", who(e), e.Next, e.Partition, mark)
		}
		// A range that starts at offset 0 commits 0 before it has stored anything.
		if e.Group == history.Builders && !c.stored[position{e.Partition, e.Next}] && (e.Next > 0 || !c.chosen[e.Group]) {
			c.report.violate(CommitStored, "%s: sent a commit of %d for partition %d, where no stored segment ended", who(e), e.Next, e.Partition)
		}
	case history.CommitAccepted:
		c.report.Commits++
		if e.Late && e.Next < c.highest[at] { // No client can prevent it. The next owner may rightly go on from there.
			c.highest[at] = e.Next
		} else if e.Next < c.floors[id] && !c.chosen[e.Group] {
			c.report.violate(CommitRises, "%s: moved the commit of group %s for partition %d back from %d to %d", who(e), e.Group, e.Partition, c.floors[id], e.Next)
		}
		if e.Next > c.highest[at] {
			c.highest[at] = e.Next
			return true
		}
	case history.Observed:
		return c.observing && e.Group == history.Builders && c.observe(e)
	default:
	}
	return false
}

func (c *commits) seeUnfenced(e history.Event) {
	if e.Kind == history.Fault && e.Text == history.Freeze {
		c.frozen[e.Worker] = e.At
	}
	at := groupPartition{cmp.Or(e.Group, history.Leases), e.Partition} // The events of leases name no group.
	if !c.chosen[at.group] {
		return
	}
	if c.unfenced[at] == nil {
		c.unfenced[at] = newUnfenced()
	}
	c.unfenced[at].see(c.report, e, c.frozen[e.Worker])
}

func (c *commits) observe(e history.Event) (advanced bool) {
	before := c.observed[e.Partition]
	c.observed[e.Partition] = e.Next
	if e.Next > 0 && c.allEnds && !c.anyEnd[position{e.Partition, e.Next}] {
		c.report.violate(CommitStored, "at %s, the builders had committed %d of partition %d, where no segment ends", clock(e.At), e.Next, e.Partition)
	}
	if e.Next < before && c.chosen[e.Group] { // A sampled commit does not show which offset its sender had fetched first.
		c.report.Counts[ObservedLower]++
	} else if e.Next < before && !c.late {
		c.report.violate(CommitRises, "at %s, the builders' commit for partition %d had gone back from %d to %d", clock(e.At), e.Partition, before, e.Next)
	}
	return e.Next > before
}
