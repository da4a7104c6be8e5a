package partition

import "github.com/klease-io/klease/internal/kafka"

// turns is what the world needs to judge who moves a commit back, and where a lease begins.
type turns struct {
	ownMove   bool // the holder, or a truncation, has moved the mark, and no commit of that is known to have arrived
	moveClaim bool // the claim that began with that move is still live
	blind     bool // the move was to below the commit as it was known, and no look has followed
	overtaken bool // the rival has committed since, and that claim has not seen it

	begun int64 // the commit as the lease began, or less if it has gone back since
}

func (w *world) noteMove(ev Event, claimed bool, before Offsets) {
	w.moveClaim = w.moveClaim && (!claimed || w.p.Claimed()) // A Seek's claim begins just after it.
	moved := func(live bool) {
		w.moved, w.turns = true, turns{ownMove: true, moveClaim: live, blind: live && w.p.Offsets().Mark < before.Committed}
	}
	switch ev := ev.(type) {
	case Sought:
		if claimed {
			moved(true)
		}
	case Resumed:
		if !claimed && w.p.Claimed() && ev.Mark != kafka.NoOffset {
			moved(true)
		}
	case EpochEnded:
		if w.p.Offsets().Mark < before.Mark {
			moved(false)
		}
	case CommitSeen:
		w.overtaken = w.overtaken && !w.moveClaim && !w.blind && ev.Found.Offset != before.Committed
		w.blind = w.blind && w.p.commit.back
		if w.ownMove && w.p.Pending() { // The move stands, and checkWhoMovesItBack judges that.
			w.begun = min(w.begun, w.p.Offsets().Mark)
		}
	case Committed:
		if ev.Period == w.cfg.Period && !w.p.Pending() && !w.p.Offsets().AtLogStart && w.p.unverified == nil {
			w.ownMove = false
		}
	}
}

func (w *world) handOver() {
	w.p.Rewind()
	w.p.HandOver()
	w.moveClaim, w.begun = false, 0
	if w.p.Stage() > FetchingCommit {
		w.begun = w.commit.Offset
	}
}

// rivalCommits is another process that has the same partition, if it is a chosen one.
func (w *world) rivalCommits(offset int64, output string) {
	if w.cfg.Unfenced {
		// It cannot be told from the last commit that the partition knows of, if it has that offset.
		w.overtaken = offset != w.p.committed
		w.commit, w.begun = Found{kafka.At(offset), false, output}, min(w.begun, offset)
	}
}

func (w *world) checkWhoMovesItBack(c Commit) {
	was := w.commit
	w.begun = min(w.begun, c.Mark.Offset)
	switch {
	case w.cfg.Unfenced && w.p.commit.start && was.Offset != kafka.NoOffset && !was.Ours:
		w.t.Fatalf("the start %+v replaces the commit %+v", c, was)
	case c.Mark.Offset >= was.Offset || was.Ours && w.ownMove:
	case !w.ownMove:
		w.t.Fatalf("%+v moves the commit back from %+v, and no holder asked for that", c, was)
	case !w.cfg.Unfenced:
	case c.Output != "" && c.Output == was.Output:
		w.t.Fatalf("%+v moves back the commit %+v of another builder of the same store", c, was)
	case w.overtaken && !w.moveClaim:
		w.t.Fatalf("%+v moves back the commit %+v, which came after the holder's move", c, was)
	}
}

func (w *world) checkTurnsStart() {
	if start := w.p.Position(); w.cfg.Unfenced && start < w.begun && !w.ownMove {
		w.t.Fatalf("a claim begins at %d, and %d was committed before its lease began", start, w.begun)
	}
}
