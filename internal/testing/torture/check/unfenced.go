package check

import (
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// lookLasts is how long after an OffsetFetch a commit may still rely on it: the 4 s of one attempt, and some slack.
const lookLasts = 5 * time.Second

// An unfenced follows the committed offset of one chosen partition, which Kafka lets anybody replace. Kafka has no
// compare-and-set, so the most that a client can do is to fetch the offset just before it commits.
type unfenced struct {
	accepted []int64       // in the order of their answers
	before   map[int64]int // by request, how many had been accepted when it was sent
	least    int64         // the lowest that the commit can be now; of requests that overlap, any may have been applied last

	shown map[int]history.Event // by worker, the answer to its last OffsetFetch
	floor map[int64]int64       // by request, the lowest offset that it may commit
	turns map[process]int64     // the lowest offset at which a turn that is under way may begin
}

func newUnfenced() *unfenced {
	return &unfenced{before: map[int64]int{}, shown: map[int]history.Event{}, floor: map[int64]int64{}, turns: map[process]int64{}}
}

// see is given the events of its group and partition. frozen is when the worker was last stopped.
func (u *unfenced) see(r *Report, e history.Event, frozen time.Time) {
	by := process{e.Worker, e.Life}
	switch e.Kind {
	case history.Shown:
		u.shown[e.Worker] = e
	case history.CommitSent:
		u.before[e.ID], u.floor[e.ID] = len(u.accepted), u.least
		if look, ok := u.shown[e.Worker]; ok && (e.At.Sub(look.At) < lookLasts || !frozen.IsZero() && frozen.Sub(look.At).Abs() < lookLasts) {
			u.floor[e.ID] = look.Next
		}
		for by, least := range u.turns {
			u.turns[by] = min(least, e.Next)
		}
	case history.CommitAccepted:
		if e.Next < u.floor[e.ID] {
			r.violate(CommitRises, "%s: moved the commit of group %s for chosen partition %d back from %d to %d", who(e), e.Group, e.Partition, u.floor[e.ID], e.Next)
		} else if e.Next < u.least {
			r.Counts[CommitRaced]++
		}
		u.accepted = append(u.accepted, e.Next)
		u.least = slices.Min(u.accepted[u.before[e.ID]:])
		for by, least := range u.turns {
			u.turns[by] = min(least, u.least)
		}
	case history.TurnBegins:
		u.turns[by] = u.least
	case history.Claimed:
		if least, ok := u.turns[by]; ok && e.Start < least {
			r.violate(TurnStart, "%s: a turn at partition %d began at %d, though %d had been committed", who(e), e.Partition, e.Start, least)
		}
	case history.Releasing:
		delete(u.turns, by)
	default:
	}
}
