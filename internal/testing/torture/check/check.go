// Package check judges a run by what the producer was told, the history and the files.
// It imports nothing of klease.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Rule is a promise that a run can break.
type Rule string

// The rules.
const (
	ExactlyOnce  Rule = "exactly-once"
	NoAborted    Rule = "no-aborted"
	Chain        Rule = "chain"
	OneHolder    Rule = "one-holder"
	NoSkip       Rule = "no-skip"
	AtLeastOnce  Rule = "at-least-once"
	CommitMarked Rule = "commit-marked"
	CommitStored Rule = "commit-stored"
	CommitRises  Rule = "commit-rises"
	Progress     Rule = "progress"
	NoSurprise   Rule = "no-surprise"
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
	Events       []history.Event
	Segments     []Segment

	// Behind describes the partitions whose commit had not reached their end when time ran out.
	Behind []string

	Drained time.Duration // how long the workers were waited for, after the last record
}

// A Report is the verdict, with the figures.
type Report struct {
	// Broken counts the violations of each rule, and Examples has the first few.
	Broken   map[Rule]int
	Examples map[Rule][]string

	Stored, Lost, Repeated, Altered int // records, in the files
	Leases, Claims, Delivered       int // of the lease workers
	Commits                         int // that the broker accepted, counted by partition
	Faults                          map[string]int
	Errors                          int // that the workers were given
	LongestStall                    time.Duration
}

func (r *Report) violate(rule Rule, format string, args ...any) {
	if r.Broken[rule]++; r.Broken[rule] <= 3 {
		r.Examples[rule] = append(r.Examples[rule], fmt.Sprintf(format, args...))
	}
}

// Run applies every rule.
func Run(e Evidence) *Report {
	r := &Report{Broken: map[Rule]int{}, Examples: map[Rule][]string{}, Faults: map[string]int{}}
	r.checkChains(e.Segments)
	r.checkRows(e)
	leases, commits, pace := newLeases(r, e.Acknowledged), newCommits(r, e.Segments), newPace(r)
	for _, event := range e.Events {
		leases.see(event)
		pace.see(event, commits.see(event, leases))
		switch event.Kind {
		case history.Fault:
			r.Faults[event.Text]++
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
	return r
}

func who(e history.Event) string {
	return fmt.Sprintf("worker %d at %s", e.Worker, e.At.Format("15:04:05.000"))
}
