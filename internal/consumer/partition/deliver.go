package partition

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// NoUntil is the until of a lease that has none. Otherwise nothing is delivered from until on.
const NoUntil = math.MaxInt64

// A Batch is the records from Start up to Next.
type Batch struct {
	Records []*kgo.Record
	Start   int64
	Next    kafka.Position
	Skipped int64 // this many offsets from Start were deleted unread
	Last    bool  // the partition is being revoked
	Backlog bool  // the position had not yet reached the end of the log
}

// Claim begins a claim at the position, if the partition is Claimable and has none.
func (p *Partition) Claim() {
	if !p.claim.live && p.Claimable() {
		p.claim.live, p.mirrors, p.output = true, false, ""
	}
}

// Reached reports whether all below until has been delivered, as far as the log has borne out.
func (p *Partition) Reached(until int64) bool {
	return p.position.Offset >= until && p.unverified == nil
}

// Ready reports whether Take has a batch or an error.
func (p *Partition) Ready(until int64) bool {
	if p.claim.owedBatch || p.stage >= Revoking || p.Stale() {
		return p.claim.owedBatch
	}
	if p.Reached(until) { // What a fetch has met beyond is for a later lease.
		return p.loss != nil
	}
	return p.Troubled() || p.deliverable(until) || p.stage == Stalled && !p.claim.warned
}

// Troubled reports whether TakeError has something.
func (p *Partition) Troubled() bool { return p.loss != nil || p.err != nil }

// TakeError returns an error that needs no claim, once.
func (p *Partition) TakeError() (err error) {
	if p.loss != nil {
		err, p.loss = p.loss, nil
		return err
	}
	err, p.err = p.err, nil
	return err
}

// Take returns what Ready promised, to a live claim. A batch has at most limit records if that is positive.
func (p *Partition) Take(limit int, until int64) (Batch, []Effect, error) {
	p.effects = p.effects[:0]
	switch {
	case p.claim.owedBatch:
		p.claim.owedBatch = false
		return Batch{Start: p.position.Offset, Next: p.position, Last: p.stage == Revoking}, nil, nil
	case p.loss == nil && p.deliverable(until): // What was fetched before an error goes out first.
		b := p.batch(limit, until)
		return b, p.effects, nil
	case p.Troubled():
		return Batch{}, nil, p.TakeError()
	default:
		p.claim.warned = true
		return Batch{}, nil, p.stall
	}
}

func (p *Partition) deliverable(until int64) bool {
	return (p.stage == Reading || p.stage == CheckingBounds || p.stage == Stalled) && !p.claim.paused && p.hasBatch(until)
}

// hasBatch has a gap alone wait for the records after it, unless none will come.
func (p *Partition) hasBatch(until int64) bool {
	fetched := p.queue.next.Offset
	if fetched == p.skipTo && min(p.end, until) > p.skipTo {
		return false
	}
	return min(fetched, until) > p.position.Offset
}

func (p *Partition) batch(limit int, until int64) Batch {
	b := Batch{Start: p.position.Offset, Backlog: !p.caughtUp}
	b.Records, b.Next = p.queue.cut(limit, until)
	b.Skipped = max(0, min(p.skipTo, b.Next.Offset)-b.Start)
	since := b.Next.Offset
	if len(b.Records) > 0 && b.Records[0].LeaderEpoch == b.Next.Epoch {
		since = b.Records[0].Offset + 1
	}
	p.deliver(b.Next, since)
	p.noteEnd()
	if !p.mirrors {
		p.excuse(b)
	}
	// A holder that marks record by record has nothing to mark for a transaction's marker that comes alone.
	if empty := p.excused(); p.consent && empty.next > empty.start {
		_, _ = p.Mark(empty.start, empty.next) // It was delivered, so it cannot be refused.
	}
	return b
}
