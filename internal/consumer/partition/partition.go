// Package partition has every rule about one partition during one period of owning it. It is pure:
// it takes no lock, reads no clock and calls nobody.
//
// [Partition.Step] takes an event and returns effects. What the partition needs from the cluster
// is read off it, by [Partition.Fetch], [Partition.Question] and [Partition.Commit]. Each of those
// carries a [Ticket], and so must its answer. The package promises, for any order of events:
//
//   - committed <= mark <= position <= fetched, except after a Seek, a Resume or a truncation.
//   - Within a claim, no record is delivered twice or passed over.
//   - An answer counts only in the period that asked for it, and only if there was no seek since.
//   - A fetch counts only if it asked for the offset at which the partition stands.
//   - A mark that the holder chose is neither committed nor journaled until the log is known to have it.
//   - Only a holder's own Resume or Seek, or a truncation, moves a commit back.
//   - Every stage that waits has a question or a call that ends it.
//
// step.go has the stages and all transitions. deliver.go cuts batches, marks.go adds up what is done,
// and commit.go says what may be committed.
package partition

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// Config is what stays the same for a period of ownership.
type Config struct {
	ID       int32
	Period   uint64 // differs from that of every other period
	Topic    string // for errors
	Output   string // the store that the consumer was last leased for, if any
	SkipGaps bool
	NoGroup  bool // there is nowhere to commit, so no mark is ever pending
	Unfenced bool // it was chosen and has a group, so other processes may commit it too
}

// A Partition is one period of owning a partition.
type Partition struct {
	// What a hand-over from one lease to the next touches comes first, to take few lines of a cold cache.
	stage    Stage
	claim    claim
	caughtUp bool  // the position has reached the end once
	stale    bool  // somebody else may have moved the commit since the last lease
	recurs   bool  // err comes again unless its cause is gone
	loss     error // a truncation, reported before any more records
	err      error // of a fetch, reported after what was fetched before it
	end      int64 // of the log, as last heard; NoOffset until then

	// unverified is set from a Seek or a Resume until the log is known to have the mark. It holds
	// what to go back to if it has not.
	unverified *fallback

	// Offsets from the position up to skipTo were deleted unread, which the next batch reports.
	// A log that starts at or below knownStart is no news: there was no commit, or SkipGaps has spoken.
	skipTo, knownStart int64

	marks
	consent bool // a holder has moved the mark, so it may pass offsets with no record by itself
	mirrors bool // the marks mirror what a builder has stored, so only its word moves them

	queue queue
	ahead *ahead // after a short rewind, until the queue has reached it
	cfg   Config

	effects         []Effect // reused
	commit          commitState
	committed       int64  // the last offset known to be committed, or NoOffset
	output          string // the store that the marks mirror, if they do and there is a group
	stamped         string // the store that the commit is known to name
	inherited       bool   // an earlier member made that commit
	commits, leases uint64 // how many have been confirmed, and begun
	strays          span   // covers the offsets of all commits that may yet arrive; empty if there are none

	seeks          uint64           // one more than how often fetching was sent elsewhere
	suspect        kafka.Position   // what ValidatingEpoch is about
	contradictions int              // in a row, fetches refused as out of range at an offset that the log has
	stall          error            // why the stage is Stalled
	refutation     *OutOfRangeError // of the last unverified mark, if the log did not have it
}

// anyStart is the knownStart of a partition that begins wherever its log does.
const anyStart = math.MaxInt64

// A claim is the holder's unbroken run of the partition.
type claim struct {
	live, paused bool
	warned       bool // it has been told of the stall
	owedBatch    bool // an empty one, to tell of a revoke or to hand a resumed claim over
	chose        bool // its holder said where it began, and nothing has been committed since
}

type fallback struct {
	mark       kafka.Position
	commit     commitState
	knownStart int64
	starting   bool // the stage was CommittingStart
	sought     bool // a Seek may go below the log's start, as it always could
	refuted    bool // the mark is back, and the claim is stalled
}

// New returns a partition that waits to hear of its commit.
func New(cfg Config) *Partition {
	return &Partition{cfg: cfg, seeks: 1, committed: kafka.NoOffset, commit: commitState{failedAt: kafka.NoOffset}, end: kafka.NoOffset, output: cfg.Output}
}

// ID returns the partition's number.
func (p *Partition) ID() int32 { return p.cfg.ID }

// Stage returns what the partition is doing.
func (p *Partition) Stage() Stage { return p.stage }

// Placed reports whether the partition has a position, and no revoke has come.
func (p *Partition) Placed() bool { return p.stage > ResolvingStart && p.stage < Revoking }

// Claimable reports whether a claim can begin at that position.
func (p *Partition) Claimable() bool { return p.Placed() && !p.Stale() }

// Claimed reports whether a claim is live.
func (p *Partition) Claimed() bool { return p.claim.live }

// Position returns the next offset to deliver.
func (p *Partition) Position() int64 { return p.position.Offset }

// Pending reports whether the mark needs a commit.
func (p *Partition) Pending() bool { return p.commit.pending }

// Failing reports whether a commit has failed, and none has made up for it.
func (p *Partition) Failing() bool { return p.commit.failedAt != kafka.NoOffset }

// Unmarked reports whether anything was delivered that is not below the mark.
func (p *Partition) Unmarked() bool { return p.position.Offset > p.mark.Offset }

// Unfinished reports whether any of that needs a mark.
func (p *Partition) Unfinished() bool { return p.position.Offset > p.excused().next }

// Stall returns why the partition waits for a Seek, or nil.
func (p *Partition) Stall() error {
	if p.stage != Stalled {
		return nil
	}
	return p.stall
}

// Refuted reports whether the stall is for a Seek or a Resume to an offset that the log does not have.
func (p *Partition) Refuted() bool { return p.unverified != nil && p.unverified.refuted }

// Refutation says why the last Seek or Resume was undone, or returns nil.
func (p *Partition) Refutation() *OutOfRangeError { return p.refutation }

// Offsets is a snapshot. Each is the next offset to read, as in Kafka.
type Offsets struct {
	Committed, Mark, Position, Fetched, End int64

	AtLogStart bool   // the mark stands for the log's start, wherever that is
	Output     string // the store that the commit is known to name, if any

	Lag      int64 // from the mark to End, less what is known to be deleted
	CaughtUp bool  // the position has reached the end once
}

// Offsets returns a snapshot.
func (p *Partition) Offsets() Offsets {
	return Offsets{
		Committed: p.committed, Mark: p.mark.Offset, Position: p.position.Offset, Fetched: p.queue.next.Offset, End: p.end,
		AtLogStart: p.commit.atLogStart, Output: p.stamped, Lag: max(0, p.end-max(p.mark.Offset, p.skipTo)), CaughtUp: p.caughtUp,
	}
}

func (p *Partition) noteEnd() {
	p.caughtUp = p.caughtUp || p.end != kafka.NoOffset && p.position.Offset >= p.end
}

func after(r *kgo.Record) kafka.Position {
	return kafka.Position{Offset: r.Offset + 1, Epoch: r.LeaderEpoch}
}
