package partition

import "github.com/klease-io/klease/internal/kafka"

// This file has the moves that a holder asks for, by From, Resume or Seek.

func (p *Partition) sought(offset int64) {
	if !p.claim.live {
		return
	}
	p.emit(EndClaim{Cause: ErrMoved})
	p.endClaim()
	if p.stage == Stalled {
		p.refetch(p.position) // Even a seek to the same offset deserves another try.
	}
	p.override(kafka.At(offset), kafka.At(offset), true)
	p.claim.chose = true
}

func (p *Partition) resumed(a Resumed) {
	p.mirrors, p.output = a.Mirrors, a.Output
	if a.Mark == LogStart {
		p.toLogStart()
	}
	mark := kafka.Position{Offset: a.Mark, Epoch: a.Epoch}
	if a.Mark < 0 {
		mark = p.mark
	}
	position := mark
	if a.Read > mark.Offset {
		position = kafka.Position{Offset: a.Read, Epoch: a.Epoch}
		mark.Epoch = kafka.NoEpoch
		if mark.Offset == p.mark.Offset {
			mark = p.mark
		}
	}
	switch {
	case a.Mark >= 0:
		p.override(mark, position, false)
	case position != mark:
		p.moveTo(mark, position)
		p.knownStart = 0
	}
	if p.output != "" && (p.output != p.stamped || p.inherited) && !p.commit.atLogStart {
		p.pend() // Even if the offset is the same, so that the commit names the store.
	}
	p.claim = claim{live: true, owedBatch: a.Announce || p.Unmarked(), chose: a.Mark != kafka.NoOffset}
}

// toLogStart forgets the commit and the journal. The commit stays as it is until there is a mark.
func (p *Partition) toLogStart() {
	if !p.commit.atLogStart || p.stage == Stalled {
		p.restart(kafka.At(0), kafka.At(0))
		p.refetch(p.position)
		p.skipTo = 0
		p.emit(DropJournal{})
	}
	if p.queue.next.Offset == 0 {
		p.knownStart = anyStart
	}
	p.unverified, p.refutation, p.stale, p.consent = nil, nil, false, false
	p.commit = commitState{failedAt: kafka.NoOffset, moved: true, atLogStart: true}
}

// override puts the partition where its holder says, whatever the commit and the journal say.
// Unless the log is known to have that offset, the mark is on trial, whatever the stage:
//
//	override ──► unverified ──► verified, by records from there or by the log's bounds
//	                 └────────► refuted: the old mark is back, and the claim is Stalled until it ends
func (p *Partition) override(mark, position kafka.Position, sought bool) {
	at := mark.Offset
	p.refutation = nil
	unread := at < p.skipTo && !p.cfg.SkipGaps // It asks for offsets that we passed over for want of a commit.
	seen := p.unverified == nil && p.knownStart != anyStart && !unread && p.mark.Offset <= at && at <= p.position.Offset
	switch {
	case seen || sought && at <= p.end:
		p.unverified = nil
	case p.unverified == nil:
		p.unverified = &fallback{mark: p.mark, commit: p.commit, knownStart: p.knownStart, starting: p.stage == CommittingStart, sought: sought}
	default:
		p.unverified.sought = sought
	}
	if p.Failing() && (at != p.mark.Offset || p.unverified != nil) {
		p.commit.failedAt = kafka.NoOffset
		p.journal()
	}
	// With a refetch, a MarkChecked that was asked for another offset goes stale.
	p.moveTo(mark, position)
	if unread || p.unverified != nil {
		p.refetch(p.position)
		p.skipTo = 0
	}
	p.knownStart = min(p.knownStart, p.skipTo)
	if p.stage == CommittingStart && (!p.mirrors || !seen) { // A builder that only repeats the start still waits for its commit.
		p.stage = Reading
	}
	// The commit may not be what we last knew it to be. A move to the log's start forgets a commit that is
	// under way or has failed, and on a chosen partition anybody may have committed.
	unsure := p.commit.pending || p.commit.atLogStart || p.cfg.Unfenced && !p.mirrors
	p.commit.moved, p.commit.atLogStart, p.stale = true, false, false
	p.commit.back, p.commit.start = at < p.committed, false
	if unsure || at != p.committed {
		p.pend()
	}
}

// verify holds a mark that the holder chose against the log. Committed beyond its end, the mark
// would have the next reader pass over the records that take those offsets.
func (p *Partition) verify(log kafka.Bounds) {
	was, at := p.unverified, p.mark.Offset
	if at <= log.High && (at >= log.Start || was.sought || p.cfg.SkipGaps) {
		p.unverified = nil
		return
	}
	outside := p.outside(at, log)
	p.refutation = outside
	p.emit(Warn{Err: outside})
	p.restart(was.mark, was.mark)
	p.skipTo, p.knownStart = 0, was.knownStart

	// A commit of the old mark may have been under way, and its answer was weighed against the new one.
	p.commit, p.claim.chose = was.commit, false
	p.commit.back = false // Any look meanwhile was its first.
	if was.commit.pending {
		p.pend()
	}
	p.journal()
	p.fallBack()
	if p.claim.live && p.Claimable() {
		was.refuted = true
		p.unverified, p.stage, p.stall = was, Stalled, outside
	}
}

// fallBack reads on from the mark that a refuted one had replaced.
func (p *Partition) fallBack() {
	starting := p.unverified.starting
	p.unverified, p.stale = nil, p.cfg.Unfenced
	p.refetch(p.mark)
	if starting && p.commit.pending && p.stage == Reading {
		p.stage = CommittingStart
	}
}
