package partition

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// A Stage says whether a partition is read, and if not, what it waits for. It changes only in this file.
//
//	FetchingCommit ──► ResolvingStart ──► CommittingStart
//	      │ a commit, the journal,              │ committed
//	      ▼ or the log's start                  │
//	   Reading ◄────────────────────────────────┘
//	    │ ▲  another leader epoch
//	    ├─┼──────────────► ValidatingEpoch ──► Reading, from the cut if the log was truncated
//	    │ │  out of range
//	    ├─┼──────────────► CheckingBounds ───► Reading, if the log has the offset or the gap may be skipped
//	    │ │                      │ otherwise
//	    │ └──── Seek ─────── Stalled ◄──────── a batch that is too large, or a Seek or Resume outside the log
//	    ▼
//	  Revoking ──► Revoked          from any stage; Revoking only under a grace
type Stage int

// The stages.
const (
	FetchingCommit  Stage = iota // the group's commit is not known
	ResolvingStart               // it has none, and the offset of Latest or At is not known
	CommittingStart              // until that offset is committed, a restart would choose a later one and pass over records
	Reading
	ValidatingEpoch // the leader epoch has changed, so the log may have been truncated
	CheckingBounds  // a fetch was out of range, and the error does not say which way
	Stalled         // only a Seek helps
	Revoking        // no more records, but the claim can still mark
	Revoked         // the mark is final
)

const (
	// believedRefusals is how often a broker may refuse an offset that its log has before the holder is told.
	believedRefusals = 5

	// shortRewind is the longest rewind, in offsets, that keeps the queue. A longer one has little to save by it.
	shortRewind = 10_000
)

// Step applies an event. The effects are valid until the next Step or Mark.
func (p *Partition) Step(ev Event) []Effect {
	p.effects = p.effects[:0]
	switch ev := ev.(type) {
	case Paused:
		p.claim.paused = ev.On && p.claim.live
	case Sought:
		p.sought(ev.Offset)
	case RevokeAnnounced:
		if p.stage < Revoking {
			p.stage, p.claim.owedBatch = Revoking, p.claim.live
		}
	case Surrendered:
		if p.takeClaim(ev.Cause); p.cfg.NoGroup && p.Placed() {
			p.keepMark()
		}
		p.stage, p.queue, p.ahead = Revoked, queue{next: p.position}, nil
	case Shed:
		p.shed()
	case LeaderChanged:
		if p.ahead = nil; p.stage == Reading && p.queue.next.Epoch != kafka.NoEpoch {
			p.stage, p.suspect = ValidatingEpoch, p.queue.next
		}
	case Answer:
		// The one place where what comes late is dropped.
		if t := ev.For(); t == p.Ticket() || t == p.Period() {
			p.answered(ev)
		}
	}
	return p.effects
}

func (p *Partition) answered(a Answer) {
	switch a := a.(type) {
	case CommitFetched:
		if p.stage == FetchingCommit {
			p.place(a)
		}
	case StartResolved:
		if p.stage == ResolvingStart {
			p.startAt(a.Offset)
		}
	case Resumed:
		if p.Placed() && !p.claim.live && (a.Mark != kafka.NoOffset || !p.stale) {
			p.resumed(a)
		}
	case Fetched:
		if p.fetching() {
			p.fetched(a)
		}
	case OutOfRange:
		if p.stage == Reading && a.From == p.queue.next.Offset {
			p.stage = CheckingBounds
		}
	case FetchFailed:
		if a.From == p.queue.next.Offset {
			p.fetchFailed(a)
		}
	case EndListed:
		p.end = a.End
		p.noteEnd()
	case BoundsListed:
		if p.stage == CheckingBounds && !p.hasBatch(NoUntil) {
			p.boundsListed(a.Bounds)
		}
	case EpochEnded:
		if p.stage == ValidatingEpoch && a.Of == p.suspect {
			p.epochEnded(a.End)
		}
	case MarkChecked:
		if p.verifying() {
			p.verify(a.Bounds)
		}
	case Committed:
		p.confirm(a)
	case CommitFailed:
		if p.commit.pending && !p.verifying() {
			p.commit.failedAt = p.mark.Offset
			p.journal()
		}
	case CommitStrayed:
		p.strays = p.strays.with(a.Offset)
	case StraysExpired:
		p.strays = span{}
	case CommitSeen:
		p.seen(a)
	}
	if p.stage == CommittingStart && !p.commit.pending {
		p.stage = Reading
	}
}

// fetching reports whether a fetch that is under way still follows on from the queue.
func (p *Partition) fetching() bool { return p.stage >= Reading && p.stage <= Stalled }

func (p *Partition) emit(e Effect) { p.effects = append(p.effects, e) }

// Where to begin.

func (p *Partition) place(a CommitFetched) {
	p.committed, p.stage = a.Commit.Offset, Reading
	// In a group, each owner stamps the commit anew, since that also says what the member writes to.
	p.stamped, p.inherited = a.Commit.Output, !a.Commit.Ours && !p.cfg.Unfenced
	uncommitted := p.committed == kafka.NoOffset
	// The journal's mark is still the next step if nobody has moved the commit past it or below its base.
	// Under Latest or At, one with no base is only the start, which gives way to any commit.
	e := a.Journal
	start := e != nil && e.Base == kafka.NoOffset && a.Start != LogStart
	if e != nil && e.Base <= p.committed && p.committed < e.Mark.Offset && (uncommitted || !start) {
		if p.moveTo(e.Mark, e.Mark); p.cfg.NoGroup {
			return
		}
		p.pend()
		p.commit.failedAt = e.Mark.Offset
		if start {
			p.stage, p.commit.start = CommittingStart, true
		}
		p.journal()
		return
	}
	p.emit(DropJournal{})
	switch {
	case !uncommitted:
		p.moveTo(a.Commit.Position, a.Commit.Position)
	case a.Start == Unresolved:
		p.stage = ResolvingStart
	case a.Start == LogStart:
		p.moveTo(kafka.At(0), kafka.At(0))
		p.knownStart, p.commit.atLogStart = anyStart, true
	default:
		p.startAt(a.Start)
	}
}

func (p *Partition) startAt(offset int64) {
	p.moveTo(kafka.At(offset), kafka.At(offset))
	p.stage = Reading
	if !p.cfg.NoGroup {
		p.stage, p.commit.start = CommittingStart, true
		p.pend()
	}
}

// Moves.

// moveTo sets the mark and the position. The queue is kept if it still follows on.
func (p *Partition) moveTo(mark, position kafka.Position) {
	if position.Epoch == kafka.NoEpoch && position.Offset == p.position.Offset && p.seeks > 1 {
		position.Epoch = p.position.Epoch
	}
	if mark.Offset == position.Offset {
		mark = position
	}
	inPlace := position == p.position && p.seeks > 1
	p.restart(mark, position)
	if !inPlace {
		p.refetch(position)
		p.skipTo = 0
	}
}

// refetch drops the queue and has fetching go on from at. All that is under way for the old place goes stale.
func (p *Partition) refetch(at kafka.Position) {
	p.seeks++
	p.queue, p.ahead, p.err = queue{next: at}, nil, nil
	if p.fetching() {
		p.stage = Reading // If the epoch or the bounds still need a check, the next fetch's answer starts it again.
	}
}

// Rewind ends the claim, if there is one, and goes back to the mark. Like Claim it is the holder's
// own doing, and has no effects.
func (p *Partition) Rewind() {
	if p.recurs {
		p.err = nil // By the next claim its cause may be gone.
	}
	p.endClaim()
	switch {
	case !p.Unmarked():
	case p.mayKeepQueue():
		p.ahead = cmp.Or(p.ahead, &ahead{p.position, p.queue})
		p.queue = queue{next: p.mark}
		p.restart(p.mark, p.mark)
	default:
		p.moveTo(p.mark, p.mark)
	}
}

// mayKeepQueue reports whether a rewind can set the queue aside, and fetch only what was delivered.
// That cannot come from memory, since the holder may have changed it.
func (p *Partition) mayKeepQueue() bool {
	return p.stage == Reading && p.position.Offset-p.mark.Offset <= shortRewind && p.position.Epoch != kafka.NoEpoch &&
		p.unverified == nil && p.skipTo <= p.mark.Offset
}

func (p *Partition) shed() {
	switch {
	case p.Held() == 0:
	case p.skipTo > p.position.Offset:
		p.refetch(kafka.At(p.skipTo))
	default:
		p.refetch(p.position)
	}
}

// takeClaim is Rewind against the holder's will.
func (p *Partition) takeClaim(cause error) {
	if p.claim.live {
		p.emit(EndClaim{Cause: cause, WorkLost: p.Unfinished()})
	}
	p.Rewind()
}

func (p *Partition) endClaim() {
	p.claim = claim{}
	if p.Refuted() { // That stall was this claim's alone.
		p.fallBack()
	}
}

func (p *Partition) outside(offset int64, log kafka.Bounds) *OutOfRangeError {
	e := &OutOfRangeError{Partition: p.cfg.ID, Offset: offset, LogStart: log.Start, LogEnd: log.End}
	if offset > log.High {
		e.LogEnd = log.High
	}
	return e
}

// Fetches.

// fetched takes records only if they were asked for at the very offset where the queue ends.
func (p *Partition) fetched(a Fetched) {
	p.end = max(p.end, a.End)
	p.noteEnd()
	switch {
	case a.Next.Offset <= a.From || p.stage == Stalled:
		return
	case a.From != p.queue.next.Offset:
		if p.ahead != nil && a.From == p.ahead.next.Offset && !p.ahead.entersEpoch(a) {
			p.ahead.add(a)
		}
		return
	case p.stage == CheckingBounds: // The next fetch from the same offset was not refused.
		p.stage = Reading
	}
	// A log that was truncated and has grown again goes on in another epoch.
	if p.stage == Reading && p.queue.entersEpoch(a) {
		p.stage, p.suspect = ValidatingEpoch, p.queue.next
	}
	if p.queue.add(a); p.ahead != nil && p.queue.next.Offset >= p.ahead.from.Offset {
		p.queue.join(p.ahead)
		p.ahead = nil
	}
	p.knownStart, p.unverified, p.contradictions = min(p.knownStart, p.skipTo), nil, 0
}

func (p *Partition) fetchFailed(a FetchFailed) {
	if !p.fetching() {
		return
	}
	p.emit(Warn{Err: a.Err})
	switch {
	case !a.Stuck:
		p.err, p.recurs = a.Err, a.Recurs
	case p.stage == Reading:
		p.stage, p.stall = Stalled, a.Err
	case p.stage == ValidatingEpoch: // The same error comes again once the epoch has been validated.
		p.seeks++
	}
}

// boundsListed is the rule for an offset that a fetch found out of range.
func (p *Partition) boundsListed(log kafka.Bounds) {
	p.end = log.End
	if p.verifying() {
		p.verify(log)
		if p.stage != CheckingBounds {
			return
		}
	}
	at := p.queue.next
	switch {
	case log.Start <= at.Offset && at.Offset <= log.High:
		// The broker was wrong, as it can be just after a leader has moved, or with tiered storage.
		p.refetch(at)
		p.contradictions++
		if p.contradictions%believedRefusals == 0 {
			p.fetchFailed(FetchFailed{Recurs: true, Err: fmt.Errorf("lease: the broker keeps refusing offset %d of partition %d of topic %q, though its log runs from %d to %d: %w",
				at.Offset, p.cfg.ID, p.cfg.Topic, log.Start, log.High, kerr.OffsetOutOfRange)})
		}
	case at.Offset > log.High || log.Start > p.knownStart && !p.cfg.SkipGaps:
		p.stage, p.stall = Stalled, p.outside(at.Offset, log)
		p.emit(Warn{Err: p.stall})
	default:
		if log.Start > p.knownStart {
			p.emit(Skip{max(at.Offset, p.knownStart), log.Start})
		}
		p.refetch(kafka.At(log.Start))
		p.skipTo, p.knownStart = log.Start, log.Start
	}
	p.noteEnd()
}

func (p *Partition) epochEnded(end int64) {
	p.stage = Reading
	if 0 <= end && end < p.suspect.Offset {
		p.truncate(p.suspect, end)
	}
}

// truncate goes back to where the log still agrees with what was read: it had reached reached, and was cut at cut.
func (p *Partition) truncate(reached kafka.Position, cut int64) {
	p.takeClaim(errTruncated)
	if p.mark.Offset > cut {
		// The commit follows, or the next reader would pass over the records that took these offsets.
		p.override(kafka.At(cut), kafka.At(cut), false)
		p.unverified, p.commit.back = nil, false
	}
	p.restart(p.mark, p.mark)
	p.refetch(p.mark)
	p.end, p.caughtUp = kafka.NoOffset, false
	p.loss = fmt.Errorf("lease: the log of partition %d of topic %q was truncated from offset %d to %d: %w", p.cfg.ID, p.cfg.Topic, reached.Offset, cut,
		&kgo.ErrDataLoss{Topic: p.cfg.Topic, Partition: p.cfg.ID, ConsumedTo: reached.Offset, ConsumedToEpoch: reached.Epoch, ResetTo: cut, ResetToEpoch: kafka.NoEpoch})
	p.emit(Warn{p.loss, true})
}
