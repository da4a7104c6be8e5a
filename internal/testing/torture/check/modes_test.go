package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	h "github.com/klease-io/klease/internal/testing/torture/history"
)

// A mode extends the run that sound returns, and still breaks no rule. Each of its faults breaks one rule and no other.
type mode struct {
	sound  change
	counts []string
	faults map[Rule]map[string]change
}

func (m mode) test(t *testing.T) {
	e := sound()
	m.sound(&e)
	r := Run(e)
	if len(r.Broken) > 0 {
		t.Fatalf("the sound run broke %v", r.Examples)
	}
	for _, name := range m.counts {
		if r.Counts[name] != 1 {
			t.Errorf("%q was counted %d times, want once", name, r.Counts[name])
		}
	}
	for rule, faults := range m.faults {
		for name, fault := range faults {
			e := sound()
			m.sound(&e)
			fault(&e)
			if got := slices.Sorted(maps.Keys(Run(e).Broken)); !slices.Equal(got, []Rule{rule}) {
				t.Errorf("%s broke %v, want %v", name, got, rule)
			}
		}
	}
}

func add(events ...h.Event) change {
	return func(e *Evidence) { e.Events = append(e.Events, events...) }
}

// edit changes the last event of a kind.
func edit(kind h.Kind, how func(*h.Event)) change {
	return func(e *Evidence) {
		for i, event := range slices.Backward(e.Events) {
			if event.Kind == kind {
				how(&e.Events[i])
				return
			}
		}
	}
}

func remove(kind h.Kind) change { return edit(kind, func(e *h.Event) { *e = h.Event{} }) }

func second(n int) time.Time { return time.Time{}.Add(time.Duration(n) * time.Second) }

func TestRetentionExcusesOnlyWhatTheLogHadLost(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.Segments[0].Skipped, e.Segments[0].Records = []Range{{0, 1}}, e.Segments[0].Records[1:]
			edit(h.Polled, func(p *h.Event) { p.Skipped, p.Rows, p.Digest = 1, 2, h.Digest(0).Then(11).Then(13) })(e)
			insert(acquired, h.Event{Kind: h.LogStart, Start: 1})(e)
		},
		counts: []string{RecordExpired, BatchPastGap},
		faults: map[Rule]map[string]change{
			TrueGap: {
				"a segment that skips too much": func(e *Evidence) { e.Segments[0].Skipped[0].End, e.Segments[0].Records = 2, nil },
				"a batch that skips too much":   edit(h.Polled, func(p *h.Event) { p.Skipped, p.Rows, p.Digest = 2, 1, h.Digest(0).Then(13) }),
			},
			ExactlyOnce: {"a gap that is not listed": func(e *Evidence) { e.Segments[0].Skipped = nil }},
			NoSkip:      {"a gap that is not reported": edit(h.Polled, func(p *h.Event) { p.Skipped = 0 })},
			Chain:       {"a row inside a gap": func(e *Evidence) { e.Segments[0].Records = []Record{{0, 10}, {1, 11}} }},
		},
	}.test(t)
}

func TestARestartedBrokerMayStartItsLogLowerButNoHigher(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.Segments[0].Skipped, e.Segments[0].Records = []Range{{0, 1}}, e.Segments[0].Records[1:]
			add(h.Event{Kind: h.LogStart, Start: 2}, h.Event{Kind: h.Down})(e)
		},
		faults: map[Rule]map[string]change{TrueGap: {
			"no restart":                             remove(h.Down),
			"a restart of MinIO":                     edit(h.Down, func(e *h.Event) { e.Text = h.MinIO }),
			"a restart after the segment was stored": insert(stored, h.Event{Kind: h.Stored, Text: "first"}),
			"a skip past the move":                   edit(h.LogStart, func(e *h.Event) { e.Start = 0 }),
		}},
	}.test(t)
}

func TestCompactionExcusesOnlyARecordWhoseKeyCameAgain(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.Compacted, e.Segments[0].Records = Records{0: {{0, 10}}}, e.Segments[0].Records[1:]
			edit(h.Polled, func(p *h.Event) { p.Offsets, p.Rows, p.Digest = []int64{1, 3}, 2, h.Digest(0).Then(11).Then(13) })(e)
		},
		counts: []string{RecordCompacted, BatchCompacted},
		faults: map[Rule]map[string]change{
			ExactlyOnce: {"a segment without a key's last record": func(e *Evidence) { e.Segments[0].Records = nil }},
			NoSkip:      {"a batch without one": edit(h.Polled, func(p *h.Event) { p.Offsets, p.Rows, p.Digest = []int64{3}, 1, h.Digest(0).Then(13) })},
		},
	}.test(t)
}

func TestEveryRecordIsHandledOrDiesAfterItsAttempts(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.Attempts, e.DeadLetters = 2, Records{0: {{3, 13}}}
			add(h.Event{Kind: h.Handled, Digest: 10},
				h.Event{Kind: h.Refused, Start: 1, Digest: 11}, h.Event{Kind: h.Handled, Start: 1, Digest: 11},
				h.Event{Kind: h.Refused, Start: 3, Digest: 13}, h.Event{Kind: h.Refused, Start: 3, Digest: 13})(e)
		},
		counts: []string{HandledAtOnce, HandledLast, DeadLetter},
		faults: map[Rule]map[string]change{HandledOrDead: {
			"a retry that never comes":       remove(h.Handled),
			"a lost dead letter":             func(e *Evidence) { e.DeadLetters = nil },
			"a dead letter too soon":         remove(h.Refused),
			"a dead letter with other bytes": func(e *Evidence) { e.DeadLetters.Add(0, Record{3, 14}) },
			"an aborted record handled":      add(h.Event{Kind: h.Handled, Start: 2, Digest: 12}),
		}},
	}.test(t)
}

func TestTheWorkerOwesOneTrueResult(t *testing.T) {
	mode{
		sound: add(h.Event{Kind: h.Asked, ID: 1}, h.Event{Kind: h.Answered, ID: 1},
			h.Event{Kind: h.Reported, Text: "first", Next: 2, Rows: 2}, h.Event{Kind: h.Stopped}),
		counts: []string{ResultGiven},
		faults: map[Rule]map[string]change{OneResult: {
			"an exit with no result":   remove(h.Answered),
			"two results":              add(h.Event{Kind: h.Answered, ID: 1}),
			"a segment with more rows": edit(h.Reported, func(e *h.Event) { e.Rows++ }),
			"a segment that is not":    edit(h.Reported, func(e *h.Event) { e.Text = "third" }),
		}},
	}.test(t)
}

func TestPruneTakesAllThatIsDueAndNothingElse(t *testing.T) {
	vanish := func(name string) change { return edit(h.Vanished, func(e *h.Event) { e.Text = name }) }
	mode{
		sound: func(e *Evidence) {
			e.PruneAge = 20 * time.Second
			add(h.Event{Kind: h.Pruning, At: second(30)}, h.Event{Kind: h.Vanished, At: second(31), Text: "first"},
				h.Event{Kind: h.Pruned, At: second(31), Text: h.Whole})(e)
		},
		counts: []string{SegmentPruned, PruneFinished},
		faults: map[Rule]map[string]change{PruneDue: {
			"a hole":              vanish("second"),
			"the manifest":        add(h.Event{Kind: h.Vanished, Text: "manifest.json"}),
			"the newest":          add(h.Event{Kind: h.Vanished, At: second(31), Text: "second"}),
			"a young segment":     func(e *Evidence) { e.Segments[0].Written = second(12) },
			"an old segment left": remove(h.Vanished),
		}},
	}.test(t)
}

func TestALateCommitMustBeMended(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.LateCommits = true
			sent, accepted := olderSent, olderAccepted
			sent.Late, accepted.Late = true, true
			add(sent, accepted, h.Event{Kind: h.CommitSent, ID: 4, Group: h.Leases, Next: 5},
				h.Event{Kind: h.CommitAccepted, ID: 4, Group: h.Leases, Next: 5}, h.Event{Kind: h.MendDue, Group: h.Leases, Next: 5})(e)
		},
		counts: []string{CommitLowered, MendedQuietly},
		faults: map[Rule]map[string]change{
			CommitMended: {"no mend": func(e *Evidence) {
				remove(h.CommitAccepted)(e)
				edit(h.MendDue, func(e *h.Event) { e.Next = 1 })(e)
			}},
			CommitRises: {"a low commit that was not held back": add(olderSent, olderAccepted)},
		},
	}.test(t)
}

func TestTheStoreKeepsWhatItVouchedFor(t *testing.T) {
	created := h.Event{Kind: h.Created, Text: "first.parquet"}
	mode{
		sound: func(e *Evidence) {
			e.Segments[0].Name = created.Text
			add(created)(e)
		},
		faults: map[Rule]map[string]change{WriteOnce: {
			"two winners":          add(created),
			"a file that has gone": add(h.Event{Kind: h.Created, Text: "third.parquet"}),
		}},
	}.test(t)
}

func TestCommitsThatPassNoProxyAreJudgedAsObserved(t *testing.T) {
	observed := func(at int64) change { return add(h.Event{Kind: h.Observed, Group: h.Builders, Next: at}) }
	mode{
		sound: func(e *Evidence) {
			e.Unproxied = true
			observed(5)(e)
		},
		faults: map[Rule]map[string]change{
			CommitRises:  {"a commit that moves back": observed(2)},
			CommitStored: {"a commit past the files": observed(6)},
		},
	}.test(t)
}

func TestARunMustHaveWhatItWasAskedFor(t *testing.T) {
	mode{
		sound: func(e *Evidence) {
			e.Wanted = map[string]int{h.Kill: 1}
			add(h.Event{Kind: h.Fault, Text: h.Kill})(e)
		},
		counts: []string{h.Kill},
		faults: map[Rule]map[string]change{Exercised: {"no kill": remove(h.Fault)}},
	}.test(t)
}
