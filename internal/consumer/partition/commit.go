package partition

import "github.com/klease-io/klease/internal/kafka"

// This file says what is committed, and who may move a commit back.
//
// A group refuses the commits of all but the partition's owner, so there the owner's mark is always
// right. On chosen partitions Kafka takes any commit, and nothing says who has had the partition
// meanwhile. There a partition looks at the group's commit before a lease begins and before it
// commits, and mayReplace decides.

type commitState struct {
	// pending means that the broker is not known to have the mark. That is not the same as
	// mark != committed, because a commit that failed may have been applied.
	pending bool

	// failedAt is the mark when a commit last failed, until one reaches it; or else NoOffset.
	failedAt int64

	moved      bool // a holder has put the mark where it is, and nothing has been committed since
	back       bool // that was below the commit, and there has been no look since
	start      bool // the mark is only where Latest or At begins, and stands for no work
	atLogStart bool // the mark is 0 and stands for the log's start, wherever that is, so it is not committed
}

// Found is the group's commit.
type Found struct {
	kafka.Position        // its Offset is NoOffset if the group has none
	Ours           bool   // this consumer made it
	Output         string // the store that it mirrors, if a builder made it
}

// A Commit is a mark to send.
type Commit struct {
	Ticket
	Mark   kafka.Position
	Output string // the store that it mirrors, if any

	Unverified bool // a MarkChecked must come first
	Look       bool // a CommitSeen must come just before it is sent, and may leave nothing to send
}

// Commit returns the mark, if it is pending.
func (p *Partition) Commit() (Commit, bool) {
	c := Commit{Ticket: p.Period(), Mark: p.mark, Output: p.output, Look: p.cfg.Unfenced && (p.mirrors || !p.claim.chose)}
	if p.verifying() {
		c.Ticket, c.Unverified = p.Ticket(), true
	}
	return c, p.commit.pending
}

// mayReplace reports whether a pending mark on a chosen partition may take the place of the commit that was found.
func (p *Partition) mayReplace(found Found) bool {
	switch {
	case found.Ours || found.Offset == kafka.NoOffset:
		return true
	case p.commit.start:
		return false
	case found.Offset <= p.mark.Offset:
		// Going forward is safe, unless it would undo another's move back, for a holder that has left.
		return found.Offset >= p.committed || p.claim.live || p.commit.back || p.mirrors
	case !p.commit.moved:
		return false
	case p.mirrors && found.Output == p.output:
		return false // Another builder of the same store has only got further.
	default:
		// Once the claim has ended, a commit that we have not seen before may be a rival's, made after the holder's
		// move. It is still replaced if the holder went back on purpose, and this is the first look since.
		return p.claim.chose || p.commit.back || found.Offset == p.committed
	}
}

// A Look asks for the group's commit. Its counts show whether the answer has been overtaken.
type Look struct {
	Ticket
	Commits, Leases uint64
}

// Look returns what a CommitSeen must carry.
func (p *Partition) Look() Look { return Look{p.Period(), p.commits, p.leases} }

// HandOver says that another lease begins. On chosen partitions, somebody else may have had a turn since the last.
func (p *Partition) HandOver() {
	p.leases++
	leftAtLogStart := p.commit.atLogStart && p.commit.moved && !p.cfg.NoGroup // That was for the last holder alone.
	p.stale = (p.cfg.Unfenced || leftAtLogStart) && p.stage > FetchingCommit
}

// Stale reports whether the next claim needs a CommitSeen first, unless its holder says where it begins.
func (p *Partition) Stale() bool { return p.stale && !p.claim.live }

// MayHaveStrayed reports whether a commit that had no answer may have replaced a later one. That
// does not matter while the mark is pending, since its commit replaces a stray anyway.
func (p *Partition) MayHaveStrayed() bool {
	return p.strays != span{} && !p.commit.pending && !p.commit.atLogStart && p.unverified == nil
}

func (p *Partition) seen(a CommitSeen) {
	if a.Commits != p.commits || p.stage == FetchingCommit {
		return
	}
	found := a.Found
	switch {
	case p.MayHaveStrayed() && found.Offset != p.mark.Offset && p.strays.has(found.Offset) && (found.Ours || !p.cfg.Unfenced):
		p.committed = found.Offset
		p.pend()
	case p.commit.pending && p.cfg.Unfenced:
		failing := p.Failing()
		if start := p.commit.start; !p.mayReplace(found) {
			p.commit, p.claim.chose = commitState{failedAt: kafka.NoOffset}, false
			if start {
				p.giveUpStart(found)
			}
		}
		p.commit.back = false
		if p.unverified != nil && found.Offset != p.committed { // The mark to fall back on was not meant to replace this one.
			p.unverified.commit.moved = false
		}
		if p.committed = found.Offset; failing {
			p.journal()
		}
	}
	if p.Stale() && a.Leases == p.leases {
		p.stale = false
		p.follow(found)
	}
}

// giveUpStart has the partition begin at a rival's commit. Nothing has been delivered, so a claim can begin anew.
func (p *Partition) giveUpStart(found Found) {
	if p.claim.live {
		p.emit(EndClaim{Cause: ErrMoved})
		p.endClaim()
	}
	p.moveTo(found.Position, found.Position)
}

// follow has a lease begin at the group's commit, if there is one, unless a pending mark comes after that.
func (p *Partition) follow(found Found) {
	if p.commit.pending || !p.Placed() {
		return
	}
	p.committed, p.stamped, p.commit.moved = found.Offset, found.Output, false
	if found.Offset != kafka.NoOffset && found.Offset != p.mark.Offset {
		p.unverified, p.commit.atLogStart = nil, false
		p.moveTo(found.Position, found.Position)
		p.knownStart = 0
	}
}

func (p *Partition) pend() {
	p.commit.atLogStart = false
	if !p.cfg.NoGroup {
		p.commit.pending = true
		p.emit(ScheduleCommit{})
	}
}

func (p *Partition) confirm(a Committed) {
	p.commits++
	p.committed, p.stamped, p.inherited = a.Offset, a.Output, false
	if p.commit.atLogStart { // It was under way when the holder went there.
		return
	}
	p.commit.pending, p.claim.chose = p.mark.Offset != a.Offset, false
	p.commit.moved, p.commit.back, p.commit.start = false, false, false
	if p.Failing() {
		if a.Offset >= p.commit.failedAt || !p.commit.pending {
			p.commit.failedAt = kafka.NoOffset
		}
		p.journal()
	}
}

// journal has the journal mirror the mark for as long as its commit is failing. A mark at or
// below the commit has no entry, since an entry can only move a partition forward.
func (p *Partition) journal() {
	if p.Failing() && p.mark.Offset > p.committed {
		p.emit(PutJournal{Entry{p.committed, p.mark}})
	} else {
		p.emit(DropJournal{})
	}
}

// keepMark is for a key with no group, whose journal carries the mark to its next consumer.
func (p *Partition) keepMark() {
	mark, commit := p.mark, p.commit
	if p.unverified != nil {
		mark, commit = p.unverified.mark, p.unverified.commit
	}
	if !commit.atLogStart {
		p.emit(PutJournal{Entry{kafka.NoOffset, mark}})
	}
}
