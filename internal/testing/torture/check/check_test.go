package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	h "github.com/klease-io/klease/internal/testing/torture/history"
)

// Indexes into the history of the run that sound returns.
const (
	acquired = iota + 1
	claimed
	polled
	markedTop
	markedBottom
	leaseSent
	leaseAccepted
	releasing
	stored
	builderSent
	builderAccepted
	healed
)

// sound returns a run that breaks no rule. Offset 2 was aborted, and 4 is a transaction's marker.
func sound() Evidence {
	a, b, c := Record{0, 10}, Record{1, 11}, Record{3, 13}
	return Evidence{
		Acknowledged: Records{0: {a, b, c}},
		Aborted:      Records{0: {{2, 12}}},
		Segments:     []Segment{{Name: "first", End: 2, Records: []Record{a, b}}, {Name: "second", Start: 2, End: 5, Records: []Record{c}}},
		Events: []h.Event{
			{Kind: h.Began},
			acquired:        {Kind: h.Acquired, ID: 1},
			claimed:         {Kind: h.Claimed, ID: 2},
			polled:          {Kind: h.Polled, ID: 2, Next: 5, Rows: 3, Digest: a.Digest.Then(b.Digest).Then(c.Digest)},
			markedTop:       {Kind: h.Marking, ID: 2, Start: 1, Next: 5},
			markedBottom:    {Kind: h.Marking, ID: 2, Next: 1},
			leaseSent:       {Kind: h.CommitSent, ID: 1, Group: h.Leases, Next: 5},
			leaseAccepted:   {Kind: h.CommitAccepted, ID: 1, Group: h.Leases, Next: 5},
			releasing:       {Kind: h.Releasing, ID: 1},
			stored:          {Kind: h.Stored, Text: "second"},
			builderSent:     {Kind: h.CommitSent, ID: 2, Group: h.Builders, Next: 5},
			builderAccepted: {Kind: h.CommitAccepted, ID: 2, Group: h.Builders, Next: 5},
			healed:          {Kind: h.Healed},
		},
	}
}

type change func(*Evidence)

func insert(before int, events ...h.Event) change {
	return func(e *Evidence) { e.Events = slices.Insert(e.Events, before, events...) }
}

func swap(i, j int) change {
	return func(e *Evidence) { e.Events[i], e.Events[j] = e.Events[j], e.Events[i] }
}

func brokenAfter(c change) []Rule {
	e := sound()
	c(&e)
	return slices.Sorted(maps.Keys(Run(e).Broken))
}

var (
	olderSent     = h.Event{Kind: h.CommitSent, ID: 3, Group: h.Leases, Next: 1}
	olderAccepted = h.Event{Kind: h.CommitAccepted, ID: 3, Group: h.Leases, Next: 1}
	lastBatch     = h.Event{Kind: h.Revoking, ID: 2, Start: 5, Next: 5}
	tooLate       = time.Time{}.Add(MaxStall + time.Second)
)

func shown(commit int64) h.Event { return h.Event{Kind: h.Shown, Group: h.Leases, Next: commit} }

func inTurns(events ...h.Event) change {
	return func(e *Evidence) {
		e.Turns = true
		insert(healed, events...)(e)
	}
}

func assigned(until int64) h.Event { return h.Event{Kind: h.Assigned, Next: until} }

// finished is a result whose chain ends at 5.
func finished(until, listed int64) h.Event {
	return h.Event{Kind: h.Finished, Until: until, Next: 5, Listed: listed}
}

func TestWhatKleaseMayDoBreaksNoRule(t *testing.T) {
	for name, c := range map[string]change{
		"nothing more":                        func(*Evidence) {},
		"a lease after the release":           insert(healed, h.Event{Kind: h.Acquired, ID: 3}),
		"a lease in the life after a kill":    insert(releasing, h.Event{Kind: h.Acquired, Life: 1, ID: 1}),
		"a claim that repeats marked records": insert(healed, h.Event{Kind: h.Claimed, Worker: 2, ID: 1, Start: 1}),
		"an old commit that is refused":       insert(healed, olderSent),
		"marks after the last batch":          insert(markedTop, lastBatch),
		"a range that a later one overtook":   insert(healed, assigned(2), assigned(5), finished(2, 2)),
		"an unfenced commit that a rival's passes after its look": func(e *Evidence) {
			e.Turns = true
			insert(healed, olderSent, olderAccepted, h.Event{Kind: h.TurnBegins}, h.Event{Kind: h.Claimed, ID: 3, Start: 1})(e)
			insert(leaseSent, shown(0))(e)
		},
		"commits answered out of order": func(e *Evidence) {
			insert(releasing, olderAccepted)(e)
			insert(leaseSent, olderSent)(e)
		},
		"a stall while a broker is down": func(e *Evidence) {
			e.Events[healed].At = tooLate
			insert(healed, h.Event{Kind: h.Down}, h.Event{Kind: h.Up, At: tooLate})(e)
		},
	} {
		if got := brokenAfter(c); len(got) > 0 {
			t.Errorf("%s broke %v", name, got)
		}
	}
}

func TestEachFaultBreaksItsOwnRuleAndNoOther(t *testing.T) {
	for rule, changes := range map[Rule]map[string]change{
		ExactlyOnce: {
			"a lost record":     func(e *Evidence) { e.Segments[1].Records = nil },
			"an altered record": func(e *Evidence) { e.Segments[1].Records[0].Digest++ },
		},
		NoAborted: {
			"an aborted record": func(e *Evidence) { e.Segments[1].Records = []Record{{2, 12}, {3, 13}} },
			"a stored marker":   func(e *Evidence) { e.Segments[1].Records = []Record{{3, 13}, {4, 0}} },
		},
		Chain: {
			"a hole":            func(e *Evidence) { e.Segments[1].Start++ },
			"an overlap":        func(e *Evidence) { e.Segments[0].End++ },
			"rows out of order": func(e *Evidence) { slices.Reverse(e.Segments[0].Records) },
		},
		ExactRange: {
			"a range that ends short":            insert(healed, assigned(6), finished(6, 6)),
			"a range that ends late":             insert(healed, assigned(4), finished(4, 5)),
			"a result before its file":           insert(stored, assigned(5), finished(5, 5)),
			"a result that leaves a segment out": insert(healed, assigned(5), finished(5, 2)),
		},
		OneHolder: {"a second holder": insert(releasing, h.Event{Kind: h.Acquired, ID: 3})},
		NoSkip: {
			"a batch without a record":   func(e *Evidence) { e.Events[polled].Rows-- },
			"a batch with other bytes":   func(e *Evidence) { e.Events[polled].Digest++ },
			"a hole between batches":     insert(markedTop, h.Event{Kind: h.Polled, ID: 2, Start: 6, Next: 7}),
			"a claim past unmarked work": insert(markedBottom, h.Event{Kind: h.Claimed, ID: 3, Start: 5}),
		},
		LastBatch: {
			"a batch after the last":     insert(polled, h.Event{Kind: h.Revoking, ID: 2}),
			"two last batches":           insert(markedTop, lastBatch, lastBatch),
			"a last batch that moves on": insert(markedTop, h.Event{Kind: h.Revoking, ID: 2, Start: 5, Next: 6}),
		},
		AtLeastOnce: {"a record never marked": func(e *Evidence) { e.Events = e.Events[:markedBottom] }},
		CommitMarked: {
			"a commit past a hole":       swap(markedBottom, leaseSent),
			"a commit of another's mark": func(e *Evidence) { e.Events[leaseSent].Worker = 2 },
		},
		CommitStored: {
			"a commit before the file":  swap(stored, builderSent),
			"a commit inside a segment": func(e *Evidence) { e.Events[builderSent].Next = 4 },
		},
		CommitRises: {
			"a commit that moves back":           insert(healed, olderSent, olderAccepted),
			"an unfenced one, with no look":      inTurns(olderSent, olderAccepted),
			"an unfenced one, against its look":  inTurns(shown(5), olderSent, olderAccepted),
			"an unfenced one, after an old look": inTurns(shown(0), h.Event{Kind: h.CommitSent, ID: 3, Group: h.Leases, Next: 1, At: time.Time{}.Add(lookLasts)}, olderAccepted),
		},
		TurnStart: {"a turn below the commit": inTurns(h.Event{Kind: h.TurnBegins}, h.Event{Kind: h.Claimed, ID: 3, Start: 1})},
		Progress: {
			"a stall":                 func(e *Evidence) { e.Events[healed].At = tooLate },
			"a partition left behind": func(e *Evidence) { e.Behind = []string{"partition 0"} },
		},
		NoSurprise: {"a crash": insert(healed, h.Event{Kind: h.Broke})},
	} {
		for name, c := range changes {
			if got := brokenAfter(c); !slices.Equal(got, []Rule{rule}) {
				t.Errorf("%s broke %v, want %v", name, got, rule)
			}
		}
	}
}

func TestARepeatDoesNotMakeUpForALoss(t *testing.T) {
	e := sound()
	e.Segments[1].Records[0] = e.Segments[0].Records[1]
	if r := Run(e); r.Stored != 3 || r.Lost != 1 || r.Repeated != 1 || r.Broken[ExactlyOnce] != 2 {
		t.Errorf("got %+v, want 3 stored, 1 lost and 1 repeated", r)
	}
}
