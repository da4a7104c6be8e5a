package partition

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// A move does one thing to a partition, with its present ticket.
type move func(*Partition) []Effect

func on(ev Event) move { return func(p *Partition) []Effect { return p.Step(ev) } }

func rewind(p *Partition) []Effect {
	p.Rewind()
	return nil
}

func answer(build func(Ticket) Answer) move {
	return func(p *Partition) []Effect { return p.Step(build(p.Ticket())) }
}

func commitIs(offset int64, journal *Entry, start int64) move {
	return answer(func(t Ticket) Answer { return CommitFetched{t, Found{Position: kafka.At(offset)}, journal, start} })
}

func begunAt(offset int64) move { return commitIs(offset, nil, LogStart) }

func records(from, to int64, epoch int32) move {
	return answer(func(t Ticket) Answer {
		a := Fetched{Ticket: t, From: from, FirstEpoch: epoch, Next: at(to, epoch), End: to, Bytes: to - from}
		for offset := from; offset < to; offset++ {
			a.Records = append(a.Records, &kgo.Record{Offset: offset, LeaderEpoch: epoch})
		}
		return a
	})
}

func take(n int) move {
	return func(p *Partition) []Effect {
		if p.Claim(); p.Ready(NoUntil) {
			_, _, _ = p.Take(n, NoUntil)
		}
		return nil
	}
}

func mark(next int64) move {
	return func(p *Partition) []Effect {
		effects, _ := p.Mark(0, next)
		return effects
	}
}

func logIs(start, end int64) move {
	return answer(func(t Ticket) Answer { return BoundsListed{t, kafka.Bounds{Start: start, End: end, High: end}} })
}

func checked(start, end int64) move {
	return answer(func(t Ticket) Answer { return MarkChecked{t, kafka.Bounds{Start: start, End: end, High: end}} })
}

func epochEndedAt(end int64) move {
	return func(p *Partition) []Effect { return p.Step(EpochEnded{p.Ticket(), p.suspect, end}) }
}

func resumed(mark, read int64) move {
	return answer(func(t Ticket) Answer { return Resumed{Ticket: t, Mark: mark, Read: read, Epoch: kafka.NoEpoch} })
}

func committed(offset int64) move {
	return answer(func(t Ticket) Answer { return Committed{Ticket: t, Offset: offset} })
}

func strayed(offset int64) move {
	return answer(func(t Ticket) Answer { return CommitStrayed{t, offset} })
}

// seen answers a look that began when one commit had been confirmed.
func seen(offset int64) move {
	return func(p *Partition) []Effect {
		return p.Step(CommitSeen{Look{p.Period(), 1, p.leases}, Found{Position: kafka.At(offset)}})
	}
}

func TestEachEventLeadsWhereTheDiagramSays(t *testing.T) {
	refused := func(p *Partition) []Effect { return p.Step(OutOfRange{p.Ticket(), p.Fetch().From}) }
	failed := answer(func(t Ticket) Answer { return CommitFailed{t} })
	tooLarge := answer(func(t Ticket) Answer {
		return FetchFailed{Ticket: t, From: 10, Err: errors.New("too large"), Stuck: true}
	})
	expired := answer(func(t Ticket) Answer { return StraysExpired{t} })
	carried := &Entry{Base: 20, Mark: kafka.At(50)}
	// then goes on from a claim that was given 0 to 8 of 10 records, and has marked 5.
	then := func(moves ...move) []move {
		return append([]move{begunAt(0), records(0, 10, 0), take(8), mark(5)}, moves...)
	}

	for name, c := range map[string]struct {
		skipGaps bool
		moves    []move
		stage    Stage
		offsets  [4]int64 // committed, mark, position and fetched
		sends    string   // the commit, if any: "5", or "5?" if it must be checked first
		effects  string   // of the last move
	}{
		"a commit is where reading begins":      {false, []move{begunAt(7)}, Reading, [4]int64{7, 7, 7, 7}, "", "DropJournal"},
		"the journal's mark is the next step":   {false, []move{commitIs(30, carried, LogStart)}, Reading, [4]int64{30, 50, 50, 50}, "50", "ScheduleCommit PutJournal"},
		"but not below its base":                {false, []move{commitIs(19, carried, LogStart)}, Reading, [4]int64{19, 19, 19, 19}, "", "DropJournal"},
		"nor once the commit has reached it":    {false, []move{commitIs(50, carried, LogStart)}, Reading, [4]int64{50, 50, 50, 50}, "", "DropJournal"},
		"a start is committed before it's read": {false, []move{commitIs(-1, nil, 9), records(9, 12, 0), take(0)}, CommittingStart, [4]int64{-1, 9, 9, 9}, "9", ""},
		"and then read":                         {false, []move{commitIs(-1, nil, 9), committed(9)}, Reading, [4]int64{9, 9, 9, 9}, "", ""},
		"a start that is not known waits":       {false, []move{commitIs(-1, nil, Unresolved), take(0)}, ResolvingStart, [4]int64{-1, 0, 0, 0}, "", ""},

		"a mark is pending":                      {false, then(), Reading, [4]int64{0, 5, 8, 10}, "5", "ScheduleCommit"},
		"a failed commit is journaled":           {false, then(failed), Reading, [4]int64{0, 5, 8, 10}, "5", "PutJournal"},
		"until one reaches it":                   {false, then(failed, mark(8), committed(5)), Reading, [4]int64{5, 8, 8, 10}, "8", "DropJournal"},
		"a rewind fetches what is unmarked":      {false, then(rewind, take(0)), Reading, [4]int64{0, 5, 5, 5}, "5", ""},
		"and keeps the queue if nothing is":      {false, then(mark(8), rewind), Reading, [4]int64{0, 8, 8, 10}, "8", ""},
		"a resume at the mark keeps it too":      {false, then(mark(8), rewind, resumed(8, 0)), Reading, [4]int64{0, 8, 8, 10}, "8", "ScheduleCommit"},
		"open work is not read again":            {false, then(rewind, resumed(-1, 8)), Reading, [4]int64{0, 5, 8, 8}, "5", ""},
		"a seek back drops the journal's entry":  {false, then(failed, on(Sought{2})), Reading, [4]int64{0, 2, 2, 2}, "2", "EndClaim DropJournal ScheduleCommit"},
		"a seek past the known end is checked":   {false, then(on(Sought{50}), failed), Reading, [4]int64{0, 50, 50, 50}, "50?", ""},
		"and committed if the log has it":        {false, then(on(Sought{50}), checked(0, 50)), Reading, [4]int64{0, 50, 50, 50}, "50", ""},
		"or else the old mark is":                {false, then(on(Sought{50}), take(0), checked(0, 10)), Stalled, [4]int64{0, 5, 5, 5}, "5", "Warn ScheduleCommit DropJournal"},
		"and the next claim reads on from there": {false, then(on(Sought{50}), take(0), checked(0, 10), rewind), Reading, [4]int64{0, 5, 5, 5}, "5", ""},
		"a resume below the log is not sent":     {false, []move{begunAt(70), resumed(20, 0), refused, logIs(60, 100)}, Stalled, [4]int64{70, 70, 70, 70}, "", "Warn DropJournal"},

		"a commit that may have been applied is not forgotten by way of the log's start": {
			false, then(failed, rewind, resumed(LogStart, 0), on(Sought{0})), Reading, [4]int64{0, 0, 0, 0}, "0", "EndClaim ScheduleCommit",
		},

		"a stray that lands late is mended":   {false, then(strayed(5), mark(8), committed(8), seen(5)), Reading, [4]int64{5, 8, 8, 10}, "8", "ScheduleCommit"},
		"also if it undoes a seek":            {false, then(strayed(5), on(Sought{2}), committed(2), seen(5)), Reading, [4]int64{5, 2, 2, 2}, "2", "ScheduleCommit"},
		"and whichever of several it is":      {false, then(strayed(5), strayed(7), mark(8), committed(8), seen(5)), Reading, [4]int64{5, 8, 8, 10}, "8", "ScheduleCommit"},
		"one of the mark does no harm":        {false, then(strayed(5), committed(5), seen(5)), Reading, [4]int64{5, 5, 8, 10}, "", ""},
		"another's commit is left alone":      {false, then(strayed(5), mark(8), committed(8), seen(9)), Reading, [4]int64{8, 8, 8, 10}, "", ""},
		"as is any, once strays have expired": {false, then(strayed(5), mark(8), committed(8), expired, seen(5)), Reading, [4]int64{8, 8, 8, 10}, "", ""},
		"a look that was overtaken is void":   {false, then(strayed(5), committed(5), mark(8), committed(8), seen(5)), Reading, [4]int64{8, 8, 8, 10}, "", ""},

		"what is read again joins the queue":    {false, then(rewind, records(10, 12, 0), records(5, 9, 0), take(0)), Reading, [4]int64{0, 5, 12, 12}, "5", ""},
		"also if it comes in parts":             {false, then(rewind, records(5, 7, 0), records(7, 8, 0)), Reading, [4]int64{0, 5, 5, 10}, "5", ""},
		"but not if it is of another epoch":     {false, then(rewind, records(5, 8, 1)), ValidatingEpoch, [4]int64{0, 5, 5, 8}, "5", ""},
		"nor does a fetch meanwhile that is":    {false, then(rewind, records(10, 12, 1), records(5, 8, 0)), Reading, [4]int64{0, 5, 5, 10}, "5", ""},
		"a long rewind drops the queue at once": {false, []move{begunAt(0), records(0, shortRewind+2, 0), take(shortRewind + 1), rewind, records(0, shortRewind+1, 0)}, Reading, [4]int64{0, 0, 0, shortRewind + 1}, "", ""},
		"a fetch from further on is not taken":  {false, then(records(20, 30, 0)), Reading, [4]int64{0, 5, 8, 10}, "5", ""},
		"nor one from further back":             {false, then(records(9, 30, 0)), Reading, [4]int64{0, 5, 8, 10}, "5", ""},
		"what is shed is fetched again":         {false, then(on(Shed{})), Reading, [4]int64{0, 5, 8, 8}, "5", ""},
		"a new leader is asked about the epoch": {false, then(on(LeaderChanged{})), ValidatingEpoch, [4]int64{0, 5, 8, 10}, "5", ""},

		"out of range, the queue goes out first": {false, then(refused, logIs(60, 100)), CheckingBounds, [4]int64{0, 5, 8, 10}, "5", ""},
		"retention stalls":                       {false, []move{begunAt(20), refused, logIs(60, 100)}, Stalled, [4]int64{20, 20, 20, 20}, "", "Warn"},
		"unless gaps are skipped":                {true, []move{begunAt(20), refused, logIs(60, 100)}, Reading, [4]int64{20, 20, 20, 60}, "", "Skip"},
		"or there was no commit":                 {false, []move{begunAt(-1), refused, logIs(60, 100)}, Reading, [4]int64{-1, 0, 0, 60}, "", ""},
		"a commit past the log always stalls":    {true, []move{begunAt(500), refused, logIs(0, 100)}, Stalled, [4]int64{500, 500, 500, 500}, "", "Warn"},
		"a refusal inside the log is overruled":  {false, []move{begunAt(10), refused, logIs(0, 20)}, Reading, [4]int64{10, 10, 10, 10}, "", ""},
		"a batch that is too large stalls":       {false, then(tooLarge, on(Paused{})), Stalled, [4]int64{0, 5, 8, 10}, "5", ""},
		"a seek ends a stall":                    {false, then(tooLarge, on(Sought{8})), Reading, [4]int64{0, 8, 8, 8}, "8", "EndClaim ScheduleCommit"},

		"another epoch stops the records": {false, then(records(10, 12, 1), take(0)), ValidatingEpoch, [4]int64{0, 5, 8, 12}, "5", ""},
		"until the old one is seen whole": {false, then(records(10, 12, 1), epochEndedAt(10)), Reading, [4]int64{0, 5, 8, 12}, "5", ""},
		"a cut above the mark rewinds":    {false, then(records(10, 12, 1), epochEndedAt(7)), Reading, [4]int64{0, 5, 5, 5}, "5", "EndClaim Warn"},
		"a cut below it moves it":         {false, then(committed(5), records(10, 12, 1), epochEndedAt(3)), Reading, [4]int64{5, 3, 3, 3}, "3", "EndClaim ScheduleCommit Warn"},

		"a grace takes marks and no records": {false, then(on(RevokeAnnounced{}), take(0), take(0), mark(8)), Revoking, [4]int64{0, 8, 8, 10}, "8", "ScheduleCommit"},
		"a revoke leaves a final mark":       {false, then(on(Surrendered{}), on(Sought{1}), resumed(1, 0), records(5, 9, 0)), Revoked, [4]int64{0, 5, 5, 5}, "5", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(Config{Period: 1, SkipGaps: c.skipGaps})
			var effects []string
			for _, m := range c.moves {
				effects = nil
				for _, e := range m(p) {
					effects = append(effects, filepath.Ext(fmt.Sprintf("%T", e))[1:])
				}
			}
			var sends string
			if commit, ok := p.Commit(); ok {
				sends = fmt.Sprint(commit.Mark.Offset) + map[bool]string{true: "?"}[commit.Unverified]
			}
			o := p.Offsets()
			got := fmt.Sprintf("stage %d, %v, sends %q, effects %q", p.Stage(), [4]int64{o.Committed, o.Mark, o.Position, o.Fetched}, sends, strings.Join(effects, " "))
			if want := fmt.Sprintf("stage %d, %v, sends %q, effects %q", c.stage, c.offsets, c.sends, c.effects); got != want {
				t.Errorf("\n got %s\nwant %s", got, want)
			}
		})
	}
}

func TestABrokerThatKeepsRefusingAnOffsetThatItHasIsReported(t *testing.T) {
	p := New(Config{Period: 1})
	begunAt(10)(p)
	for refusals := 1; refusals <= believedRefusals; refusals++ {
		p.Step(OutOfRange{p.Ticket(), 10})
		if logIs(0, 20)(p); p.Troubled() != (refusals == believedRefusals) {
			t.Fatalf("after %d refusals, the error is %v", refusals, p.TakeError())
		}
	}
}

func TestABatchIsCutAtUntilWithTheSameEpochHoweverItWasFetched(t *testing.T) {
	for until, want := range map[int64]kafka.Position{3: at(3, 0), 4: at(4, 0), 7: at(7, kafka.NoEpoch)} { // after a record, a marker and a hole
		for _, size := range []int64{until + 1, 20} {
			w := &world{log: modelLog{end: 20}}
			p := New(Config{Period: 1})
			begunAt(0)(p)
			p.Step(w.fetch(p.Ticket(), 0, size))
			p.Claim()
			if b, _, _ := p.Take(0, until); b.Next != want || p.Ready(until) || !p.Ready(NoUntil) {
				t.Errorf("until %d, with fetches of %d: the batch ends at %v, want %v and the rest queued", until, size, b.Next, want)
			}
		}
	}
}
