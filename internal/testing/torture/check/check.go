// Package check judges a run by what the producer was told, the history and the files.
// It imports nothing of klease.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Rule is a promise that a run can break.
type Rule string

// The rules about what is stored.
const (
	// ExactlyOnce has every acknowledged record in the files once, unaltered. It may be missing only
	// from a range that is listed as skipped, or under compaction if its key came again.
	ExactlyOnce Rule = "exactly-once"
	// NoAborted has nothing else in the files.
	NoAborted Rule = "no-aborted"
	// Chain has each segment start where the last ended, with its rows in order and within its range.
	Chain Rule = "chain"
	// WriteOnce has the store keep every segment that it vouched for. No name is created twice unless it was
	// pruned, and such a file is taken back, or ends where the remaining chain starts.
	WriteOnce Rule = "write-once"
	// TrueGap has every skipped range end where the log's start had been moved to. It may end below
	// that if a broker has restarted since, as a killed one forgets the move.
	TrueGap Rule = "true-gap"
	// ExactRange has a range's result list its segments, and end where one does: not before its Until, nor past all that was assigned.
	ExactRange Rule = "exact-range"
	// OneResult has klease worker give each assignment one result, unless it is killed, with the segments that the store has.
	OneResult Rule = "one-result"
	// PruneDue has a prune leave no hole, and keep each partition's newest segment and all young ones. If it finishes, the rest are gone.
	PruneDue Rule = "prune-due"
	// Readable has DuckDB read a table as the writers left it, and PyIceberg after a last compaction.
	Readable Rule = "readable"
)

// The rules about leases.
const (
	// OneHolder has no lease on a key begin while another is held.
	OneHolder Rule = "one-holder"
	// NoSkip has each batch of a claim start where the last ended, with exactly the acknowledged
	// records of its range. No claim begins past unmarked work.
	NoSkip Rule = "no-skip"
	// LastBatch has a claim get at most one last batch, which is empty, and no record after it.
	LastBatch Rule = "last-batch"
	// AtLeastOnce has the lease workers mark every acknowledged record.
	AtLeastOnce Rule = "at-least-once"
	// HandledOrDead has package retry handle every record, or dead-letter it unaltered after all its attempts or a permanent error.
	HandledOrDead Rule = "handled-or-dead"
	// TurnStart has no turn at a chosen partition begin below the commit.
	TurnStart Rule = "turn-start"
)

// The rules about commits.
const (
	// CommitMarked has no commit sent past a record that its sender has not marked.
	CommitMarked Rule = "commit-marked"
	// CommitStored has every commit of a builder be the end of a segment that was stored before.
	CommitStored Rule = "commit-stored"
	// CommitRises has no accepted commit below one that was accepted before it was sent. On a chosen partition, none is
	// below what its sender was shown. It cannot judge two that are in flight together, since Kafka does not order those.
	CommitRises Rule = "commit-rises"
	// CommitMended has an offset that a late commit moved back restored within 10 s, if its sender has kept the partition.
	CommitMended Rule = "commit-mended"
)

// The rules about the run.
const (
	// Progress has each group commit something new every 45 s, not counting restarts of a broker or MinIO.
	// After the faults, every partition is committed to its end with no worker restarted.
	Progress Rule = "progress"
	// NoSurprise has no worker crash, take a minute to stop, or report an error that no fault explains.
	NoSurprise Rule = "no-surprise"
	// Exercised has what the flags ask for really happen: a protocol is seen on the wire, a gap is met, and so on.
	Exercised Rule = "exercised"
)

// What the checker counts, beside the history's faults.
const (
	KillAtWork      = "kill -9 in the middle of work"
	LastBatchGiven  = "last batch given"
	TypedSegment    = "typed segment stored"
	LargeSegment    = "segment of over 8 MiB stored"
	CommandSegment  = "segment stored by a command"
	CrowdRecord     = "record of a further topic stored"
	RecordExpired   = "record lost to retention, and listed as skipped"
	BatchPastGap    = "batch given past a gap"
	RecordCompacted = "record lost to compaction"
	BatchCompacted  = "batch given without its compacted records"
	HandledAtOnce   = "retry: record handled at once"
	HandledLast     = "retry: record handled after failing all attempts in place"
	DeadLetter      = "retry: record dead-lettered"
	ResultGiven     = "result given by klease worker"
	SegmentPruned   = "segment pruned"
	PruneFinished   = "prune finished"
	PruneCutShort   = "prune killed halfway"
	CommitLowered   = "late commit moved the offset back"
	CommitRaced     = "commit of a chosen partition passed by a rival's, between its look and its answer"
	ObservedLower   = "sample of a chosen partition's commit was below the last"
	TurnCameBack    = "turn on a consumer that was open during another's"
	NameWasPruned   = "writer came to a name that had been pruned"
	TakenBack       = "file taken back from a pruned name"
	MendedQuietly   = "late commit mended with no new mark"

	TableCommit        = "commit to the table"
	SnapshotExpired    = "snapshot expired"
	MergedFile         = "merged file in the table's snapshots at the end"
	VersionCameFree    = "version of the metadata made again, after its name had come free"
	CompactionFinished = "compaction finished"
	CompactionKilled   = "compaction killed"
	CompactionFrozen   = "compaction frozen"
)

// MaxStall is how long a group may go without a commit that moves forward, while all brokers are up.
const MaxStall = 45 * time.Second

// A Record is one record of a partition.
type Record struct {
	Offset int64
	Digest history.Digest
}

// Records holds each partition's records, in order.
type Records map[int32][]Record

// Add appends a record. Call Sort after adding out of order.
func (rs Records) Add(partition int32, r Record) { rs[partition] = append(rs[partition], r) }

// Sort puts each partition in order.
func (rs Records) Sort() {
	for _, records := range rs {
		slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Offset, b.Offset) })
	}
}

// Between returns a partition's records from start up to next.
func (rs Records) Between(partition int32, start, next int64) []Record {
	find := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(rs[partition], offset, func(r Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		return i
	}
	return rs[partition][find(start):find(max(start, next))]
}

// Holds reports whether the partition has r, with the same bytes.
func (rs Records) Holds(partition int32, r Record) bool {
	return slices.Contains(rs.Between(partition, r.Offset, r.Offset+1), r)
}

func (rs Records) has(partition int32, offset int64) bool {
	return len(rs.Between(partition, offset, offset+1)) > 0
}

// Len counts the records.
func (rs Records) Len() (n int) {
	for _, records := range rs {
		n += len(records)
	}
	return n
}

// Evidence is all that a run leaves.
type Evidence struct {
	Acknowledged Records // in committed transactions
	Aborted      Records
	Compacted    Records // acknowledged, and followed by another with the same key, so that the log may have lost them
	DeadLetters  Records // with their source's partition and offset
	Events       []history.Event
	Segments     []Segment // all that were ever in the store, each partition's in order

	// Readings stand for Segments if the builders wrote a table. Found has further counts for the report.
	Readings []Reading
	Found    map[string]int

	// The records and segments of the extra topics, with their partitions numbered as if they were one topic's.
	Crowd         Records
	CrowdSegments []Segment

	// Wanted has the minimum for some of the report's Counts.
	Wanted map[string]int

	Attempts int           // that package retry was to give a record, or 0 if it did not run
	PruneAge time.Duration // the --older-than

	// Unproxied says that some builders' commits were not seen on the wire, and LateCommits that some commits were held back.
	Unproxied, LateCommits bool

	// A controller chose the partitions of the builders, or of the leases, so that Kafka did not fence their commits.
	Controlled, Turns bool

	// Behind describes the partitions whose commit had not reached their end when time ran out.
	Behind []string

	Drained time.Duration // how long the workers were waited for, after the last record
}

// A Report is the verdict, with the figures.
type Report struct {
	// Broken counts the violations of each rule, and Examples has the first few.
	Broken   map[Rule]int
	Examples map[Rule][]string

	Stored, Lost, Repeated, Altered int            // records, in the files
	Leases, Claims, Delivered       int            // of the lease workers
	Commits                         int            // that the broker accepted, counted by partition
	Ranges                          int            // that a worker finished, counted by partition
	Counts                          map[string]int // of the faults, and of what else has happened
	Lives, WorkingLives             int            // the workers' processes, and those of them that got a partition
	SlowestMend                     time.Duration  // the longest time to restore an offset that a late commit moved back
	Errors                          int            // that the workers were given
	LongestStall                    time.Duration
}

func (r *Report) violate(rule Rule, format string, args ...any) {
	if r.Broken[rule]++; r.Broken[rule] <= 3 {
		r.Examples[rule] = append(r.Examples[rule], fmt.Sprintf(format, args...))
	}
}

// Run applies every rule.
func Run(e Evidence) *Report {
	r := &Report{Broken: map[Rule]int{}, Examples: map[Rule][]string{}, Counts: map[string]int{}}
	r.checkChains(e.CrowdSegments)
	r.checkRows(Evidence{Acknowledged: e.Crowd, Segments: e.CrowdSegments})
	if r.Stored > 0 {
		r.Counts[CrowdRecord] = r.Stored
	}
	if maps.Copy(r.Counts, e.Found); len(e.Readings) > 0 {
		e.Segments = vouched(e.Events)
		r.checkTable(e)
	} else {
		r.checkChains(e.Segments)
		r.checkRows(e)
		r.checkWrites(e)
	}
	r.checkGaps(e)
	r.checkRetries(e)
	r.checkResults(e)
	r.checkPrunes(e)
	r.checkMends(e.Events)
	r.countLives(e.Events)
	leases, commits, ranges, pace := newLeases(r, e), newCommits(r, e), newRanges(r, e), newPace(r, e)
	for _, event := range e.Events {
		leases.see(event)
		advanced := commits.see(event, leases)
		if ranges.see(event, commits) {
			advanced, event.Group = true, history.Builders
		}
		pace.see(event, advanced)
		switch event.Kind {
		case history.Fault, history.Noted:
			r.Counts[event.Text]++
		case history.Failed:
			r.Errors++
		case history.Broke:
			r.violate(NoSurprise, "%s: %s", who(event), event.Text)
		default:
		}
	}
	leases.finish()
	for _, behind := range e.Behind {
		r.violate(Progress, "after the faults had ended, %s", behind)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Wanted)) {
		if r.Counts[name] < e.Wanted[name] {
			r.violate(Exercised, "%q happened %d times, and the run needs %d", name, r.Counts[name], e.Wanted[name])
		}
	}
	return r
}

func who(e history.Event) string {
	return fmt.Sprintf("worker %d at %s", e.Worker, clock(e.At))
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }
