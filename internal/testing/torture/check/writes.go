package check

import (
	"strings"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// checkWrites holds what the store told the workers against what it has.
func (r *Report) checkWrites(e Evidence) {
	named, tried, created := byName(e.Segments), map[string]bool{}, map[string]bool{}
	for _, event := range e.Events {
		name := event.Text
		if !strings.HasSuffix(name, ".parquet") {
			continue
		}
		switch event.Kind {
		case history.Creating:
			tried[name] = true
		case history.Created, history.Stored:
			if _, ok := named[name]; !ok {
				r.violate(WriteOnce, "%s: the store vouched for %s, and does not have it", who(event), name)
			}
			if event.Kind == history.Created && created[name] {
				r.violate(WriteOnce, "%s: created %s, which had been created before", who(event), name)
			}
			created[name] = created[name] || event.Kind == history.Created
		default:
		}
	}
	for name := range named {
		if e.Unproxied && !tried[name] {
			r.Counts[CommandSegment]++
		}
	}
}
