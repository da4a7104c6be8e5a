package check

import "github.com/klease-io/klease/internal/testing/torture/history"

// checkResults judges the lines of klease worker.
func (r *Report) checkResults(e Evidence) {
	named, asked, answered := byName(e.Segments), map[process][]int64{}, map[int64]bool{}
	for _, event := range e.Events {
		by := process{event.Worker, event.Life}
		switch event.Kind {
		case history.Asked:
			asked[by] = append(asked[by], event.ID)
		case history.Answered:
			if r.Counts[ResultGiven]++; answered[event.ID] {
				r.violate(OneResult, "%s: gave a second result for assignment %d", who(event), event.ID)
			}
			answered[event.ID] = true
		case history.Reported:
			if s, ok := named[event.Text]; !ok || s.Start != event.Start || s.End != event.Next || len(s.Records) != event.Rows {
				r.violate(OneResult, "%s: reported %s with %d rows from %d to %d, and the store has no such file", who(event), event.Text, event.Rows, event.Start, event.Next)
			}
		case history.Stopped:
			for _, id := range asked[by] {
				if !answered[id] {
					r.violate(OneResult, "%s: exited with no result for assignment %d", who(event), id)
				}
			}
		default:
		}
	}
}
