// Package turns decides which partitions of a backlog are read, when their segments would not all
// fit in memory. Read side by side, they would fill at once and be spilled; a few at a time, each is
// published before the next needs its room. It has no lock, reads no clock and does no I/O.
//
//   - A partition that has no backlog is never held, and while any is held, another is read.
//   - Those furthest behind go first, and after that they take turns.
//   - None is held for longer than its [Config.MaxWait].
package turns

import (
	"cmp"
	"slices"
	"time"
)

// Config sets up a Scheduler.
type Config struct {
	Room    int64         // for the segments of the partitions that are read
	Turn    int64         // a turn ends at the first seal after this many bytes
	MaxWait time.Duration // after that a partition is read, room or not

	Hold func(partition int32, on bool) // stops or restarts its batches
}

// A Batch is what came from a partition, and what it shows of the rest. All sizes are in bytes.
type Batch struct {
	Bytes   int64
	Sealed  bool  // it filled a segment
	Behind  int64 // what is left to read
	Segment int64 // the size at which that will seal the open segment, or zero if it will not
}

// A Scheduler holds and releases one assignment's partitions.
type Scheduler struct {
	cfg     Config
	reading []*backlog
	waiting []*backlog // in the order in which they will be read
	turns   int        // that have ended
	width   int        // this many are read, room or not
}

// A backlog is a partition with a backlog.
type backlog struct {
	partition       int32
	behind, segment int64
	lastTurn        int       // zero if it has had none
	read            int64     // in this turn
	since           time.Time // when it was held
}

// New returns a Scheduler that holds nothing.
func New(cfg Config) *Scheduler { return &Scheduler{cfg: cfg, width: 1} }

// Holding reports whether any partition waits for its turn.
func (r *Scheduler) Holding() bool { return len(r.waiting) > 0 }

// Read takes in a batch.
func (r *Scheduler) Read(partition int32, b Batch, now time.Time) {
	s := r.remove(partition)
	switch {
	case b.Segment < 2*b.Bytes || b.Segment == 0: // A segment that one batch fills is not open for long.
	case s == nil:
		r.arrive(&backlog{partition: partition, behind: b.Behind, segment: b.Segment}, now)
	case b.Sealed && s.read+b.Bytes >= r.cfg.Turn:
		r.turns, r.width = r.turns+1, max(1, r.width-1)
		r.hold(&backlog{partition: partition, segment: b.Segment, lastTurn: r.turns}, now)
	default:
		s.segment, s.read = b.Segment, s.read+b.Bytes
		r.reading = append(r.reading, s)
	}
	r.admit(now)
}

// Leave forgets a partition whose claim has ended.
func (r *Scheduler) Leave(partition int32, now time.Time) {
	r.remove(partition)
	r.admit(now)
}

// Widen has twice as many partitions read. It is for when those that are bring too little: their leader is far, or away.
func (r *Scheduler) Widen(now time.Time) {
	r.width = max(1, min(2*len(r.reading), len(r.reading)+len(r.waiting)))
	r.admit(now)
}

// Tick releases those that have waited out their MaxWait. It is for when no batch comes.
func (r *Scheduler) Tick(now time.Time) { r.admit(now) }

// arrive lets s take the place of one that has only just come and is less far behind. Or else short
// assignments would each favour the same partitions: those whose batches come first.
func (r *Scheduler) arrive(s *backlog, now time.Time) {
	var rival *backlog
	for _, other := range r.reading {
		if other.read == 0 && other.lastTurn == 0 && other.behind < cmp.Or(rival, s).behind {
			rival = other
		}
	}
	if rival != nil {
		r.hold(r.remove(rival.partition), rival.since)
	}
	r.hold(s, now)
}

func (r *Scheduler) hold(s *backlog, since time.Time) {
	at, _ := slices.BinarySearchFunc(r.waiting, s, func(a, b *backlog) int {
		return cmp.Or(cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(b.behind, a.behind), -1)
	})
	s.since, r.waiting = since, slices.Insert(r.waiting, at, s)
	r.cfg.Hold(s.partition, true)
}

func (r *Scheduler) admit(now time.Time) {
	room, first := r.cfg.Room, true
	for _, s := range r.reading {
		room -= s.segment
	}
	r.waiting = slices.DeleteFunc(r.waiting, func(s *backlog) bool {
		if first = first && (s.segment <= room || len(r.reading) < r.width); !first && now.Sub(s.since) < r.cfg.MaxWait {
			return false
		}
		room, r.reading = room-s.segment, append(r.reading, s)
		r.cfg.Hold(s.partition, false)
		return true
	})
}

// remove returns the partition's backlog, or nil. It is no longer held.
func (r *Scheduler) remove(partition int32) *backlog {
	for _, list := range []*[]*backlog{&r.reading, &r.waiting} {
		if i := slices.IndexFunc(*list, func(s *backlog) bool { return s.partition == partition }); i >= 0 {
			s := (*list)[i]
			if *list = slices.Delete(*list, i, i+1); list == &r.waiting {
				r.cfg.Hold(partition, false)
			}
			return s
		}
	}
	return nil
}
