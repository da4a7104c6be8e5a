package check

import (
	"maps"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// checkGaps compares the skipped ranges with the offsets to which the harness has moved the log's start.
func (r *Report) checkGaps(e Evidence) {
	told, highest := map[position]bool{}, map[int32]int64{}
	// A broker that is killed forgets the latest moves, and its log then starts at the oldest file that it has left.
	forgotten := map[int32]int64{}
	started := func(partition int32, at int64) bool {
		return told[position{partition, at}] || at <= forgotten[partition]
	}
	// A segment is judged as soon as it is known to be stored, so that no later restart excuses it.
	unjudged := byName(e.Segments)
	judge := func(name string) {
		s := unjudged[name]
		delete(unjudged, name)
		for _, gap := range s.Skipped {
			cut := e.Controlled && gap.End == s.End && gap.End <= highest[s.Partition] // A range may end inside a gap.
			if !started(s.Partition, gap.End) && !cut {
				r.violate(TrueGap, "%s skips %d to %d, where the log never started", s.Name, gap.Start, gap.End)
			}
		}
	}
	for _, event := range e.Events {
		switch {
		case event.Kind == history.Created, event.Kind == history.Stored:
			judge(event.Text)
		case event.Kind == history.Down && event.Text == "":
			forgotten = maps.Clone(highest)
		case event.Kind == history.LogStart:
			told[position{event.Partition, event.Start}] = true
			highest[event.Partition] = max(highest[event.Partition], event.Start)
		case event.Kind == history.Polled && event.Skipped > 0:
			r.Counts[BatchPastGap]++
			if to := event.Start + event.Skipped; !started(event.Partition, to) {
				r.violate(TrueGap, "%s: skipped partition %d up to %d, where its log had never started", who(event), event.Partition, to)
			}
		}
	}
	for _, s := range e.Segments { // No worker saw these stored: a command wrote them, or their writer was killed.
		judge(s.Name)
	}
}
