package partition

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/klease-io/klease/internal/kafka"
)

// A modelLog has a marker at every fifth offset, and nothing to fetch at every seventh.
type modelLog struct {
	start, end, everEnd int64
	epochStarts         []int64 // of epochs 1 and up
}

func isHole(offset int64) bool   { return offset%7 == 6 }
func isMarker(offset int64) bool { return offset%5 == 3 && !isHole(offset) }

func (l *modelLog) epochOf(offset int64) (epoch int32) {
	for i, start := range l.epochStarts {
		if offset >= start {
			epoch = int32(i + 1)
		}
	}
	return epoch
}

func (l *modelLog) epochEnd(epoch int32) int64 {
	if int(epoch) >= len(l.epochStarts) {
		return l.end
	}
	return slices.Min(l.epochStarts[epoch:])
}

func (l *modelLog) bounds() kafka.Bounds {
	return kafka.Bounds{Start: l.start, End: l.end, High: l.end}
}

// A world is a partition with all around it: a log, a group, a journal, a holder, a rival and a slow network.
// It keeps only the rules that the consumer keeps: commits go one at a time, and a commit follows its look at once.
type world struct {
	t   *rapid.T
	log modelLog
	cfg Config
	p   *Partition

	commit  Found
	journal *Entry
	start   int64
	until   int64

	wanted  []Fetch  // as they were read off the partition, for a request that may be sent much later
	answers []Answer // on their way, in any order
	acks    []Answer // of commits; those of earlier periods come for ever

	next    int64          // where the claim's next batch must start
	batches []span         // the claim's
	done    map[int64]bool // offsets that the holder has marked in this period
	floor   int64          // the mark may be here with nothing done
	moved   bool           // the mark was moved, and no commit has caught up with that

	turns
}

func (w *world) assign() {
	w.cfg.Period++
	w.p, w.done, w.batches, w.moved = New(w.cfg), map[int64]bool{}, nil, false
	w.turns, w.commit.Ours = turns{}, false
}

func (w *world) step(ev Event) {
	w.p.effects = nil
	before, offsets, claimed := fmt.Sprintf("%+v", *w.p), w.p.Offsets(), w.p.Claimed()
	effects := w.p.Step(ev)
	if a, ok := ev.(Answer); ok && a.For().Period != w.cfg.Period && (len(effects) > 0 || fmt.Sprintf("%+v", *w.p) != before) {
		w.t.Fatalf("%+v outlived its period, with the effects %+v", ev, effects)
	}
	ended := w.carryOut(effects)
	now := w.p.Offsets()
	switch ev.(type) {
	case Sought, Resumed, CommitFetched, StartResolved, MarkChecked, BoundsListed, EpochEnded, CommitSeen:
		if now.Mark != offsets.Mark {
			w.floor, w.moved, w.done = now.Mark, true, map[int64]bool{}
		}
	}
	w.noteMove(ev, claimed, offsets)
	switch {
	case claimed && !w.p.Claimed() != ended:
		w.t.Fatalf("%+v ended a claim without saying so, or said so without doing it", ev)
	case !claimed && w.p.Claimed():
		w.next, w.batches = now.Position, []span{{now.Mark, now.Position}} // It may still have those.
	case w.p.Refuted() || w.p.stage == Revoking && now.Position != offsets.Position:
		w.batches = nil // It gets nothing more.
	}
}

func (w *world) carryOut(effects []Effect) (claimEnded bool) {
	for _, effect := range effects {
		switch e := effect.(type) {
		case EndClaim:
			claimEnded = true
		case PutJournal:
			w.everHad("journaled", e.Mark.Offset)
			w.journal = &e.Entry
		case DropJournal:
			w.journal = nil
		case Skip:
			if !w.cfg.SkipGaps || e.To > w.log.start || e.From >= e.To {
				w.t.Fatalf("skipped %+v, and the log starts at %d", e, w.log.start)
			}
		}
	}
	return claimEnded
}

func (w *world) everHad(what string, offset int64) {
	if offset > w.log.everEnd {
		w.t.Fatalf("%s %d, and the log never went past %d", what, offset, w.log.everEnd)
	}
}

func (w *world) check() {
	at := w.p.Offsets()
	if w.moved = w.moved && (at.Committed != at.Mark || w.p.Pending()); at.Committed > at.Mark && !w.moved && !w.cfg.Unfenced && !at.AtLogStart && w.p.Claimable() {
		w.t.Fatalf("the commit is past the mark: %+v", at)
	}
	if at.Mark > at.Position || at.Position > at.Fetched || !w.p.Claimed() && at.Position != at.Mark {
		w.t.Fatalf("out of order: %+v", at)
	}
	for offset := w.floor; offset < at.Mark; offset++ {
		if !w.done[offset] {
			w.t.Fatalf("the mark %d has passed the unfinished offset %d", at.Mark, offset)
		}
	}
	_, asks := w.p.Question()
	if at.Fetched == at.Position && w.p.ahead == nil && w.p.Held() > 0 {
		w.t.Fatalf("%d bytes are held for no record", w.p.Held())
	}
	if stage := w.p.Stage(); !asks && !w.p.Fetch().Wanted && !w.p.Troubled() && !w.p.claim.paused && !w.p.hasBatch(NoUntil) && stage < Stalled {
		w.t.Fatalf("stage %d waits for nothing", stage)
	}
}

// The holder.

func (w *world) claim() {
	if !w.p.Claimed() {
		if w.p.Claim(); w.p.Claimed() {
			w.checkTurnsStart()
		}
		w.next, w.batches = w.p.Position(), nil
	}
}

func (w *world) take(limit int) {
	if !w.p.Ready(w.until) || !w.p.Claimed() && !w.p.Claimable() {
		return
	}
	w.claim()
	b, effects, err := w.p.Take(limit, w.until)
	if w.carryOut(effects); err != nil {
		return
	}
	for offset := b.Start; offset < b.Next.Offset && !w.p.mirrors; offset++ {
		w.done[offset] = w.done[offset] || offset < b.Start+b.Skipped || isHole(offset) || isMarker(offset)
	}
	var got, want []int64
	for _, r := range b.Records {
		got = append(got, r.Offset)
	}
	for offset := b.Start + b.Skipped; offset < b.Next.Offset; offset++ {
		if !isHole(offset) && !isMarker(offset) {
			want = append(want, offset)
		}
	}
	switch empty := b.Next.Offset == b.Start; {
	case empty && len(got) == 0:
	case b.Start != w.next || !slices.Equal(got, want):
		w.t.Fatalf("got %v from %d to %d, want %v from %d", got, b.Start, b.Next.Offset, want, w.next)
	case b.Next.Offset > w.until || limit > 0 && len(got) > limit || b.Skipped > 0 && b.Start+b.Skipped > w.log.start || b.Last:
		w.t.Fatalf("%+v breaks a limit", b)
	default:
		w.next, w.batches = b.Next.Offset, append(w.batches, span{b.Start, b.Next.Offset})
	}
}

func (w *world) mark(s span) {
	effects, err := w.p.Mark(s.start, s.next)
	if err != nil {
		w.t.Fatal(err)
	}
	for offset := s.start; offset < s.next; offset++ {
		w.done[offset] = true
	}
	w.carryOut(effects)
}

// The cluster.

func (w *world) fetch(t Ticket, from, size int64) Answer {
	if from < w.log.start || from > w.log.end {
		return OutOfRange{t, from}
	}
	a := Fetched{Ticket: t, From: from, FirstEpoch: w.log.epochOf(from), Next: kafka.At(from), End: w.log.end}
	for offset := from; offset < min(from+size, w.log.end); offset++ {
		switch a.Next = at(offset+1, w.log.epochOf(offset)); {
		case isMarker(offset):
			a.Markers = append(a.Markers, a.Next)
		case !isHole(offset):
			a.Records, a.Bytes = append(a.Records, &kgo.Record{Offset: offset, LeaderEpoch: a.Next.Epoch}), a.Bytes+1
		}
	}
	return a
}

func (w *world) ask() {
	q, ok := w.p.Question()
	if !ok {
		return
	}
	switch q.Kind {
	case FetchCommit:
		w.answers = append(w.answers, CommitFetched{q.Ticket, w.commit, w.journal, w.start})
	case LookAtCommit:
		w.answers = append(w.answers, CommitSeen{q.Look, w.commit})
	case ResolveStart:
		w.answers = append(w.answers, StartResolved{q.Ticket, w.log.end})
	case CommitStart:
		w.send(true, true)
	case ValidateEpoch:
		w.answers = append(w.answers, EpochEnded{q.Ticket, q.Suspect, w.log.epochEnd(q.Suspect.Epoch)})
	case CheckMark:
		w.answers = append(w.answers, MarkChecked{q.Ticket, w.log.bounds()})
	case ListBounds:
		w.answers = append(w.answers, BoundsListed{q.Ticket, w.log.bounds()})
	}
}

func (w *world) send(applied, acknowledged bool) {
	c, pending := w.p.Commit()
	switch inFlight := len(w.acks) > 0 && w.acks[len(w.acks)-1].For().Period == w.cfg.Period; {
	case !pending || inFlight:
	case c.Unverified:
		w.answers = append(w.answers, MarkChecked{c.Ticket, w.log.bounds()})
	default:
		if c.Look {
			w.step(CommitSeen{w.p.Look(), w.commit})
			if c, pending = w.p.Commit(); !pending {
				return
			}
		}
		if w.everHad("committed", c.Mark.Offset); applied {
			w.checkWhoMovesItBack(c)
			w.commit = Found{c.Mark, true, c.Output}
		}
		if applied && acknowledged {
			w.acks = append(w.acks, Committed{c.Ticket, c.Mark.Offset, c.Output})
		} else {
			w.acks = append(w.acks, CommitFailed{c.Ticket})
		}
	}
}

func (w *world) acknowledge(i int) {
	a := w.acks[i]
	if a.For().Period == w.cfg.Period {
		w.acks = slices.Delete(w.acks, i, i+1)
		w.moved = w.moved || w.p.Pending() // It may be for a mark from before a move.
	}
	w.step(a)
}

func (w *world) actions() map[string]func(*rapid.T) {
	offset := func(t *rapid.T) int64 { return rapid.Int64Range(0, w.log.end+3).Draw(t, "offset") }
	pick := func(t *rapid.T, n int) int {
		if n == 0 {
			t.Skip()
		}
		return n - 1 - rapid.IntRange(0, n-1).Draw(t, "back")
	}
	cause := errors.New("cause")
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { w.check() },
		"produce": func(t *rapid.T) {
			w.log.end += rapid.Int64Range(1, 9).Draw(t, "n")
			w.log.everEnd = max(w.log.everEnd, w.log.end)
		},
		"retain": func(t *rapid.T) { w.log.start = min(w.log.end, w.log.start+rapid.Int64Range(0, 4).Draw(t, "n")) },
		"elect": func(t *rapid.T) {
			w.log.end = max(w.log.start, w.log.end-rapid.Int64Range(0, 3).Draw(t, "lost"))
			w.log.epochStarts = append(w.log.epochStarts, w.log.end)
		},
		"take":  func(t *rapid.T) { w.take(rapid.IntRange(0, 3).Draw(t, "limit")) },
		"claim": func(*rapid.T) { w.claim() },
		"mark": func(t *rapid.T) {
			if i := pick(t, len(w.batches)); w.p.Claimed() {
				w.mark(w.batches[i])
			}
		},
		"pause": func(t *rapid.T) { w.step(Paused{rapid.Bool().Draw(t, "on")}) },
		"until": func(t *rapid.T) { w.until = rapid.SampledFrom([]int64{NoUntil, offset(t)}).Draw(t, "until") },
		"rewind": func(*rapid.T) {
			w.p.Rewind()
			w.moveClaim = false
		},
		"seek": func(t *rapid.T) { w.step(Sought{offset(t)}) },
		"resume": func(t *rapid.T) {
			read := rapid.Int64Range(0, w.log.everEnd).Draw(t, "read")
			output := rapid.SampledFrom([]string{"", "ours"}).Draw(t, "output")
			w.answers = append(w.answers, Resumed{w.p.Period(), offset(t) + LogStart, read, kafka.NoEpoch, output != "", output, false})
		},
		"hand over": func(*rapid.T) { w.handOver() },
		"rival": func(t *rapid.T) {
			w.rivalCommits(rapid.Int64Range(0, w.log.end).Draw(t, "offset"), rapid.SampledFrom([]string{"", "ours", "another"}).Draw(t, "output"))
		},
		"rebalance": func(t *rapid.T) {
			switch w.p.Stage() {
			case Revoked:
				w.assign()
			case Revoking:
				w.step(Surrendered{cause})
			default:
				w.step(rapid.SampledFrom([]Event{RevokeAnnounced{}, Surrendered{cause}}).Draw(t, "how"))
			}
		},
		"want": func(*rapid.T) {
			if f := w.p.Fetch(); f.Wanted {
				w.wanted = append(w.wanted, f)
			}
		},
		"fetch": func(t *rapid.T) {
			f := w.wanted[pick(t, len(w.wanted))]
			w.answers = append(w.answers, w.fetch(f.Ticket, f.From, rapid.Int64Range(1, 6).Draw(t, "size")))
		},
		"prefetch": func(t *rapid.T) {
			f := w.p.Fetch()
			w.step(w.fetch(f.Ticket, max(f.From, f.Also), rapid.Int64Range(1, 9).Draw(t, "size")))
		},
		"fail a fetch": func(t *rapid.T) {
			f := w.wanted[pick(t, len(w.wanted))]
			w.answers = append(w.answers, rapid.SampledFrom([]Answer{
				OutOfRange{f.Ticket, f.From}, FetchFailed{f.Ticket, f.From, cause, true, false}, FetchFailed{f.Ticket, f.From, cause, false, true},
			}).Draw(t, "failure"))
		},
		"shed":       func(*rapid.T) { w.step(Shed{}) },
		"new leader": func(*rapid.T) { w.step(LeaderChanged{}) },
		"list end":   func(*rapid.T) { w.answers = append(w.answers, EndListed{w.p.Period(), w.log.end}) },
		"ask":        func(*rapid.T) { w.ask() },
		"answer":     func(t *rapid.T) { w.step(w.answers[pick(t, len(w.answers))]) }, // It stays, to come again.
		"commit":     func(t *rapid.T) { w.send(rapid.Bool().Draw(t, "applied"), rapid.Bool().Draw(t, "acknowledged")) },
		"ack":        func(t *rapid.T) { w.acknowledge(pick(t, len(w.acks))) },
		"go well":    func(*rapid.T) { w.goWell() }, // So that runs get deep enough for the rest to matter.
	}
}

// goWell is one round of a cluster that answers at once.
func (w *world) goWell() {
	if last := len(w.acks) - 1; last >= 0 {
		w.acknowledge(last)
	}
	old := len(w.answers)
	w.ask()
	w.send(true, true)
	for _, a := range append(w.answers[old:], EndListed{w.p.Period(), w.log.end}) {
		w.step(a)
	}
	if f := w.p.Fetch(); f.Wanted {
		w.step(w.fetch(f.Ticket, f.From, 4))
	}
	w.take(3)
}

// finish shows that whatever has happened, a holder that seeks out of a stall gets to the end, and has it committed.
func (w *world) finish() {
	if w.until = NoUntil; w.p.Stage() >= Revoking {
		w.step(Surrendered{})
		w.assign()
	}
	w.handOver()
	w.log.end = w.log.everEnd + 5
	w.log.everEnd = w.log.end
	for range 4*w.log.end + 50 {
		if w.goWell(); w.p.Stage() == Stalled {
			w.claim()
			w.step(Sought{w.log.start})
		}
		if w.p.Claimed() && w.p.Unmarked() {
			w.mark(span{w.p.Offsets().Mark, w.p.Offsets().Position})
		}
		if w.check(); w.p.Offsets().Mark == w.log.end && !w.p.Pending() && (w.cfg.NoGroup || w.commit.Offset == w.log.end && w.journal == nil) {
			return
		}
	}
	w.t.Fatalf("it never got to %d: %+v, with the commit %v and the journal %v", w.log.end, *w.p, w.commit, w.journal)
}

func TestNoOrderOfEventsBreaksAPromise(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, until: NoUntil, commit: Found{Position: kafka.At(kafka.NoOffset)}, log: modelLog{end: 10, everEnd: 10}}
		w.cfg = Config{SkipGaps: rapid.Bool().Draw(t, "SkipGaps"), NoGroup: rapid.IntRange(0, 4).Draw(t, "group") == 4}
		w.cfg.Unfenced = !w.cfg.NoGroup && rapid.Bool().Draw(t, "chosen")
		w.start = rapid.SampledFrom([]int64{LogStart, Unresolved, 4}).Draw(t, "start")
		w.assign()
		t.Repeat(w.actions())
		w.finish()
	})
}
