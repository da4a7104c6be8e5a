package consumer

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	noOffset int64 = -1
	noEpoch  int32 = -1
)

// A Position is the next offset to read, with the leader epoch of the one before it, or -1.
// Given both, a broker can tell whether its log was truncated below that offset.
type Position struct {
	Offset int64
	Epoch  int32
}

type span struct{ start, next int64 }

// offsets is the bookkeeping of one partition, free of locks and I/O.
// Always marked <= delivered, and done lies between the two.
type offsets struct {
	committed int64    // the last offset known to be committed, or noOffset
	marked    Position // all below is done
	delivered Position // all below was handed to the holder
	done      []span   // finished out of order: sorted, and touching neither each other nor marked

	// epochSince is the lowest position known to share delivered's epoch.
	epochSince int64

	// pending means that the broker is not known to have marked. That is not the same as
	// marked != committed, because a commit that failed may have been applied.
	pending bool
}

// deliver records that all below to was handed out, and that positions from since on share its epoch.
func (o *offsets) deliver(to Position, since int64) {
	if to.Epoch != o.delivered.Epoch {
		o.epochSince = since
	}
	o.delivered = to
}

// mark records that [start, next) is done. It reports whether the mark moved.
func (o *offsets) mark(start, next int64) (bool, error) {
	switch {
	case start < 0 || next < start:
		return false, fmt.Errorf("%d to %d is not a range of offsets", start, next)
	case next > o.delivered.Offset:
		return false, fmt.Errorf("offset %d is beyond the delivered %d", next, o.delivered.Offset)
	case next <= o.marked.Offset || next == start:
		return false, nil
	}

	// done[from:to] touches the new range, and merges with it.
	from, _ := slices.BinarySearchFunc(o.done, start, func(s span, start int64) int { return cmp.Compare(s.next, start) })
	to := from
	for ; to < len(o.done) && o.done[to].start <= next; to++ {
		start, next = min(start, o.done[to].start), max(next, o.done[to].next)
	}
	if start > o.marked.Offset {
		o.done = slices.Replace(o.done, from, to, span{start, next})
		return false, nil
	}
	o.done = slices.Delete(o.done, 0, to)
	o.marked = Position{next, noEpoch}
	if next >= o.epochSince {
		o.marked.Epoch = o.delivered.Epoch
	}
	o.pending = true
	return true, nil
}

// restart makes at both the mark and the position, and forgets what was done out of order.
func (o *offsets) restart(at Position) {
	o.marked, o.delivered, o.epochSince, o.done = at, at, at.Offset, nil
}

// confirm records that the broker has accepted a commit of offset.
func (o *offsets) confirm(offset int64) {
	o.committed = offset
	o.pending = o.marked.Offset != offset
}

// unmarked reports whether anything was handed out that is not below the mark.
func (o *offsets) unmarked() bool { return o.delivered.Offset > o.marked.Offset }
