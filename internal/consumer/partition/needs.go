package partition

import "github.com/klease-io/klease/internal/kafka"

// Period returns the ticket for an answer that holds whatever is sought meanwhile.
func (p *Partition) Period() Ticket { return Ticket{Partition: p.cfg.ID, Period: p.cfg.Period} }

func (p *Partition) ticket() Ticket { return Ticket{p.cfg.ID, p.cfg.Period, p.seeks} }

// A Fetch asks for records. A Ticket that differs from the last one's means a seek to From.
type Fetch struct {
	Ticket
	From   kafka.Position
	Behind bool // the log is known to go on past From
}

// fetchesPastUntil is how many fetches may wait for a later lease, or for a Reread. Stopping at the
// first would throw away the one in flight, every time.
const fetchesPastUntil = 3

// Fetch says whether to fetch, and from where. What cannot be delivered is not fetched, or the
// queue would grow without bound.
func (p *Partition) Fetch(until int64) (Fetch, bool) {
	front, waiting := p.position.Offset, p.Reached(until) || p.Stale()
	if p.stage == Rereading {
		front, waiting = p.queueFrom.Offset, true
	}
	full := waiting && p.queue.fetchEnds[0] > front
	return Fetch{p.ticket(), p.queue.next, p.queue.next.Offset < p.end}, (p.stage == Reading || p.stage == Rereading) && !p.claim.paused && !full
}

// A Kind is what a Question asks.
type Kind int

// The kinds, with their answers.
const (
	FetchCommit   Kind = iota // CommitFetched
	LookAtCommit              // CommitSeen
	ResolveStart              // StartResolved
	CommitStart               // Committed
	FetchAgain                // Reread
	ValidateEpoch             // EpochEnded
	ListBounds                // BoundsListed
	CheckMark                 // MarkChecked; the partition is read meanwhile
)

// A Question is what a partition waits for.
type Question struct {
	Ticket
	Kind    Kind
	Suspect kafka.Position // for ValidateEpoch
	Look    Look           // for LookAtCommit

	From, To int64 // for FetchAgain
}

// Question returns what to ask the cluster next, if anything. It stays the same until it is answered.
func (p *Partition) Question() (Question, bool) {
	if p.Stale() && p.Placed() {
		return Question{Ticket: p.Period(), Kind: LookAtCommit, Look: p.Look()}, true
	}
	q := Question{Ticket: p.ticket()}
	switch p.stage {
	case FetchingCommit:
		q.Kind = FetchCommit
	case ResolvingStart:
		q.Kind = ResolveStart
	case CommittingStart:
		q.Kind = CommitStart
	case Reading:
		q.Kind = CheckMark
		return q, p.verifying()
	case Rereading:
		q.Kind, q.From, q.To = FetchAgain, p.position.Offset, p.queueFrom.Offset
	case ValidatingEpoch:
		q.Kind, q.Suspect = ValidateEpoch, p.suspect
	case CheckingBounds:
		q.Kind = ListBounds
		return q, !p.hasBatch(NoUntil) // What was fetched before the refusal goes out first.
	default:
		return q, false
	}
	return q, true
}

func (p *Partition) verifying() bool { return p.unverified != nil && !p.unverified.refuted }
