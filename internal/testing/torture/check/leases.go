package check

import (
	"slices"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

type process struct{ worker, life int }

type claimID struct {
	process
	id int64
}

// A holding is what only one lease may hold at a time: a chosen partition, or the whole key, which is written as partition 0.
type holding struct {
	process
	partition int32
}

type workerPartition struct {
	worker    int
	partition int32
}

type claim struct {
	partition int32
	delivered int64
	revoking  bool
	unmarked  []Record // that were delivered; offsets with no record need no mark
}

// leases follows the lease workers through the history, and works out their marks for itself.
type leases struct {
	report                  *Report
	acknowledged, compacted Records

	holders  map[holding]map[int64]bool
	lastTurn map[int32]process
	claims   map[claimID]*claim
	marks    map[workerPartition]int64 // the highest mark, across the worker's restarts
	finished map[int32]int64           // all below was marked, by one worker or another
}

func newLeases(r *Report, e Evidence) *leases {
	return &leases{
		report: r, acknowledged: e.Acknowledged, compacted: e.Compacted,
		holders: map[holding]map[int64]bool{}, lastTurn: map[int32]process{}, claims: map[claimID]*claim{},
		marks: map[workerPartition]int64{}, finished: map[int32]int64{},
	}
}

func (l *leases) see(e history.Event) {
	by := process{e.Worker, e.Life}
	switch held := (holding{by, e.Partition}); e.Kind {
	case history.Acquired:
		l.report.Leases++
		if e.Reused && l.lastTurn[e.Partition] != by {
			l.report.Counts[TurnCameBack]++
		}
		l.lastTurn[e.Partition] = by
		if len(l.holders[held]) > 0 {
			l.report.violate(OneHolder, "%s: lease %d began while another was held", who(e), e.ID)
		} else {
			l.holders[held] = map[int64]bool{}
		}
		l.holders[held][e.ID] = true
	case history.Releasing:
		delete(l.holders[held], e.ID)
	case history.Claimed:
		l.report.Claims++
		l.claims[claimID{by, e.ID}] = &claim{partition: e.Partition, delivered: e.Start}
		if finished := l.finished[e.Partition]; l.passesRecord(e.Partition, finished, e.Start) {
			l.report.violate(NoSkip, "%s: a claim on partition %d began at %d, and nobody had marked past %d", who(e), e.Partition, e.Start, finished)
		}
	case history.Polled:
		l.polled(e, l.claims[claimID{by, e.ID}])
	case history.Revoking:
		l.revoking(e, l.claims[claimID{by, e.ID}])
	case history.Marking:
		l.marking(e, l.claims[claimID{by, e.ID}])
	default:
	}
}

func (l *leases) polled(e history.Event, c *claim) {
	l.report.Delivered += e.Rows
	if c.revoking {
		l.report.violate(LastBatch, "%s: a claim on partition %d was given %d to %d after its last batch", who(e), c.partition, e.Start, e.Next)
	}
	if e.Start != c.delivered || e.Next <= e.Start {
		l.report.violate(NoSkip, "%s: a claim on partition %d stood at %d, and was given %d to %d", who(e), c.partition, c.delivered, e.Start, e.Next)
	}
	c.delivered = e.Next

	want := l.acknowledged.Between(c.partition, e.Start+e.Skipped, e.Next)
	if e.Offsets != nil {
		all := len(want)
		want = slices.DeleteFunc(slices.Clone(want), func(r Record) bool {
			_, given := slices.BinarySearch(e.Offsets, r.Offset)
			return !given && l.compacted.has(c.partition, r.Offset)
		})
		if len(want) < all {
			l.report.Counts[BatchCompacted]++
		}
	}
	var digest history.Digest
	for _, record := range want {
		digest = digest.Then(record.Digest)
	}
	if e.Rows != len(want) || e.Digest != digest {
		l.report.violate(NoSkip, "%s: the %d records given for %d to %d of partition %d are not the %d that were acknowledged",
			who(e), e.Rows, e.Start, e.Next, c.partition, len(want))
	}
	c.unmarked = append(c.unmarked, want...)
	l.advance(e, c)
}

func (l *leases) revoking(e history.Event, c *claim) {
	l.report.Counts[LastBatchGiven]++
	if c.revoking {
		l.report.violate(LastBatch, "%s: a claim on partition %d was given a second last batch", who(e), c.partition)
	}
	if e.Rows > 0 || e.Start != c.delivered || e.Next != c.delivered {
		l.report.violate(LastBatch, "%s: a claim on partition %d stood at %d, and its last batch has %d records from %d to %d",
			who(e), c.partition, c.delivered, e.Rows, e.Start, e.Next)
	}
	c.revoking = true
}

func (l *leases) marking(e history.Event, c *claim) {
	c.unmarked = slices.DeleteFunc(c.unmarked, func(r Record) bool { return e.Start <= r.Offset && r.Offset < e.Next })
	l.advance(e, c)
}

func (l *leases) advance(e history.Event, c *claim) {
	mark, at := c.delivered, workerPartition{e.Worker, c.partition}
	if len(c.unmarked) > 0 {
		mark = c.unmarked[0].Offset
	}
	l.marks[at] = max(l.marks[at], mark)
	l.finished[c.partition] = max(l.finished[c.partition], mark)
}

// passesRecord reports whether there is a record from mark up to offset. klease may move past an empty batch before the history shows that batch.
func (l *leases) passesRecord(partition int32, mark, offset int64) bool {
	return len(l.acknowledged.Between(partition, mark, offset)) > 0
}

func (l *leases) finish() {
	for partition, records := range l.acknowledged {
		if n := len(records); n > 0 && records[n-1].Offset >= l.finished[partition] {
			l.report.violate(AtLeastOnce, "partition %d has a record at %d, and was marked only up to %d", partition, records[n-1].Offset, l.finished[partition])
		}
	}
}
