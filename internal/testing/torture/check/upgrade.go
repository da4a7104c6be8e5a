package check

import (
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// Stages returns the versions of n commands as they are upgraded one at a time, and then taken back.
func Stages(n int) (stages []string) {
	for i := range n {
		stages = append(stages, strings.Repeat(history.New, i)+strings.Repeat(history.Old, n-i))
	}
	for i := range n + 1 {
		stages = append(stages, strings.Repeat(history.Old, i)+strings.Repeat(history.New, n-i))
	}
	return stages
}

// Writers returns which versions wrote the segments of a time, as a stage would have them: each letter once, in order.
func Writers(segments []Segment, from, until time.Time) string {
	var letters []string
	for _, s := range segments {
		if !s.Written.Before(from) && s.Written.Before(until) {
			letters = append(letters, map[bool]string{true: history.Old, false: history.New}[s.Released])
		}
	}
	return Versions(strings.Join(letters, ""))
}

// Versions returns a stage's letters, each once and in order.
func Versions(stage string) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(stage, ""))), "")
}

// checkUpgrade takes the files' own bytes as the proof of which versions worked in each stage.
func (r *Report) checkUpgrade(e Evidence) {
	if e.Upgraded == 0 {
		return
	}
	var stages []string
	var times []time.Time
	for _, event := range e.Events {
		if event.Kind == history.Stage {
			stages, times = append(stages, event.Text), append(times, event.At)
		}
	}
	if want := Stages(e.Upgraded); !slices.Equal(stages, want) {
		r.violate(Upgrade, "the stages were %v, and not %v", stages, want)
	}
	times = append(times, time.Now())
	for i, stage := range stages {
		if got := Writers(e.Segments, times[i], times[i+1]); got != Versions(stage) {
			r.violate(Upgrade, "in stage %s, from %s, the files were written by %q", stage, clock(times[i]), got)
		}
	}
	for i, s := range e.Segments {
		if i > 0 && e.Segments[i-1].Partition == s.Partition && e.Segments[i-1].Released != s.Released {
			r.Counts[map[bool]string{true: NewToOld, false: OldToNew}[s.Released]]++
		}
	}
}
