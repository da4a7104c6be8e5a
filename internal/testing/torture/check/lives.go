package check

import (
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A kill counts as interrupting work if it comes within atWork of the worker's last record or file.
const atWork = time.Second

// countLives shows whether the faults left the workers time to work. It does not see inside klease run.
func (r *Report) countLives(events []history.Event) {
	working, worked := map[process]bool{}, map[int]time.Time{}
	for _, e := range events {
		switch {
		case e.Kind == history.Born:
			r.Lives++
		case e.Kind == history.Claimed:
			working[process{e.Worker, e.Life}] = true
		case e.Kind == history.Polled, e.Kind == history.Creating, e.Kind == history.Handled, e.Kind == history.Asked:
			worked[e.Worker] = e.At
		case e.Kind == history.Fault && e.Text == history.Kill:
			if e.At.Sub(worked[e.Worker]) < atWork {
				r.Counts[KillAtWork]++
			}
			delete(worked, e.Worker)
		}
	}
	r.WorkingLives = len(working)
}
