package check

import (
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// pace measures how long each group stands still while the faults last.
type pace struct {
	report  *Report
	running bool
	down    int                      // brokers and stores
	since   time.Time                // the last event that was counted
	stalls  map[string]time.Duration // by group
}

func newPace(r *Report, e Evidence) *pace {
	p := &pace{report: r, stalls: map[string]time.Duration{history.Builders: 0, history.Leases: 0}}
	if e.Attempts > 0 {
		p.stalls[history.Retries] = 0
	}
	return p
}

func (p *pace) see(e history.Event, advanced bool) {
	if p.running && p.down == 0 {
		for group, before := range p.stalls {
			stall := before + e.At.Sub(p.since)
			if before <= MaxStall && stall > MaxStall {
				p.report.violate(Progress, "at %s, group %s had committed nothing new for %v", e.At.Format(time.TimeOnly), group, MaxStall)
			}
			p.stalls[group], p.report.LongestStall = stall, max(p.report.LongestStall, stall)
		}
	}
	p.since = e.At
	if _, judged := p.stalls[e.Group]; judged && advanced {
		p.stalls[e.Group] = 0
	}
	switch e.Kind {
	case history.Began, history.Healed:
		p.running = e.Kind == history.Began
	case history.Down:
		p.down++
	case history.Up:
		p.down--
	default:
	}
}
