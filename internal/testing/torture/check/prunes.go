package check

import (
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// checkPrunes judges each run of klease prune by the store's listings before and after it.
func (r *Report) checkPrunes(e Evidence) {
	named, left := byName(e.Segments), byPartition(e.Segments)
	var began time.Time
	deleted := 0
	for _, event := range e.Events {
		switch event.Kind {
		case history.Pruning:
			began, deleted = event.At, 0
		case history.Vanished:
			s, isSegment := named[event.Text]
			switch chain := left[s.Partition]; {
			case !isSegment:
				r.violate(PruneDue, "%s was deleted, and is no segment", event.Text)
			case chain[0].Name != s.Name:
				r.violate(PruneDue, "%s was deleted before %s, which leaves a hole", s.Name, chain[0].Name)
			case len(chain) == 1 || chain[1].Written.After(event.At):
				r.violate(PruneDue, "%s was deleted while it was its partition's newest", s.Name)
			default:
				if age := event.At.Sub(s.Written); age < e.PruneAge {
					r.violate(PruneDue, "%s was deleted at an age of %v", s.Name, age)
				}
				left[s.Partition], deleted = chain[1:], deleted+1
				r.Counts[SegmentPruned]++
			}
		case history.Pruned:
			switch due := firstDue(left, began.Add(-e.PruneAge)); {
			case event.Text == history.Whole && due != "":
				r.violate(PruneDue, "the prune that began at %s finished, and left %s", clock(began), due)
			case event.Text == history.Whole && deleted > 0:
				r.Counts[PruneFinished]++
			case event.Text == history.Kill && deleted > 0 && due != "":
				r.Counts[PruneCutShort]++
			}
		default:
		}
	}
}

// firstDue names a segment that a prune should surely have deleted. A file's time is set before the file appears in the store,
// so the next segment must be old too. The cutoff has a second of slack because S3 rounds times down to seconds.
func firstDue(chains map[int32][]Segment, cutoff time.Time) string {
	cutoff = cutoff.Add(-time.Second)
	for _, chain := range chains {
		if len(chain) > 1 && chain[0].Written.Before(cutoff) && chain[1].Written.Before(cutoff) {
			return chain[0].Name
		}
	}
	return ""
}
