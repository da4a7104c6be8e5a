package partition

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// Period returns the ticket for an answer that holds whatever is sought meanwhile.
func (p *Partition) Period() Ticket { return Ticket{Partition: p.cfg.ID, Period: p.cfg.Period} }

// Ticket returns the one for an answer that holds only until the next seek.
func (p *Partition) Ticket() Ticket { return Ticket{p.cfg.ID, p.cfg.Period, p.seeks} }

// A Fetch says what the partition needs of the fetcher.
type Fetch struct {
	Ticket
	Wanted bool
	From   int64
	End    int64 // of the log, or NoOffset
	Held   int64 // bytes of memory in records that are not delivered

	// After a short rewind, the partition already has the records from To on. It then also takes
	// the answer to a fetch from Also, which may be on its way. Otherwise they are NoUntil and NoOffset.
	To, Also int64
}

// prefetch is how many fetches may wait to be delivered before no more is asked for.
const prefetch = 2

// Fetch says whether to fetch, and from where. After an error it waits until the holder has heard of that.
func (p *Partition) Fetch() Fetch {
	f := Fetch{Ticket: p.Ticket(), From: p.queue.next.Offset, End: p.end, Held: p.Held(), To: NoUntil, Also: kafka.NoOffset}
	f.Wanted = p.stage == Reading && !p.claim.paused && p.err == nil && len(p.queue.fetches) < prefetch
	if p.ahead != nil {
		if f.To = p.ahead.from.Offset; len(p.ahead.fetches) < prefetch {
			f.Also = p.ahead.next.Offset
		}
	}
	return f
}

// Held returns the memory that the fetches take which are not wholly delivered.
func (p *Partition) Held() int64 {
	if p.ahead != nil {
		return p.queue.bytes() + p.ahead.bytes()
	}
	return p.queue.bytes()
}

// Queued returns the records that are fetched and not delivered, in two runs.
func (p *Partition) Queued() (front, rest []*kgo.Record) {
	if p.ahead != nil {
		rest = p.ahead.records
	}
	return p.queue.records, rest
}

// A Kind is what a Question asks.
type Kind int

// The kinds, with their answers.
const (
	FetchCommit   Kind = iota // CommitFetched
	LookAtCommit              // CommitSeen
	ResolveStart              // StartResolved
	CommitStart               // Committed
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
}

// Question returns what to ask the cluster next, if anything. It stays the same until it is answered.
func (p *Partition) Question() (Question, bool) {
	if p.Stale() && p.Placed() {
		return Question{Ticket: p.Period(), Kind: LookAtCommit, Look: p.Look()}, true
	}
	q := Question{Ticket: p.Ticket()}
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
