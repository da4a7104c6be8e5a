package partition

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/klease-io/klease/internal/kafka"
)

type span struct{ start, next int64 }

func (s span) has(offset int64) bool { return s.start <= offset && offset < s.next }

func (s span) with(offset int64) span {
	if s == (span{}) {
		return span{offset, offset + 1}
	}
	return span{min(s.start, offset), max(s.next, offset+1)}
}

// marks adds up what the holder has finished. Always mark <= position, and done lies between the two.
type marks struct {
	mark     kafka.Position // all below is done
	position kafka.Position // all below was handed to the holder
	done     []span         // finished out of order, or with no record: sorted, and not touching each other

	// epochSince is the lowest offset known to share the position's epoch.
	epochSince int64
}

// deliver records that all below to was handed out, and that positions from since on share its epoch.
func (m *marks) deliver(to kafka.Position, since int64) {
	if to.Epoch != m.position.Epoch {
		m.epochSince = since
	}
	m.position = to
}

// maxSpans bounds the memory of a reader that never marks. Past it, a gap must be marked like a record.
const maxSpans = 1 << 20

// excuse records that the offsets of a batch that have no record need no mark.
func (m *marks) excuse(b Batch) {
	if int64(len(b.Records)) == b.Next.Offset-b.Start || len(m.done) >= maxSpans {
		return
	}
	from := b.Start
	upTo := func(next int64) {
		switch last := len(m.done) - 1; {
		case from == next:
		case last >= 0 && m.done[last].next == from:
			m.done[last].next = next
		default:
			m.done = append(m.done, span{from, next})
		}
	}
	for _, r := range b.Records {
		upTo(r.Offset)
		from = r.Offset + 1
	}
	upTo(b.Next.Offset)
}

// excused returns the offsets from the mark on that need no mark. It may be empty.
func (m *marks) excused() span {
	if len(m.done) > 0 && m.done[0].start == m.mark.Offset {
		return m.done[0]
	}
	return span{m.mark.Offset, m.mark.Offset}
}

// finish records that [start, next) is done. It reports whether the mark moved.
func (m *marks) finish(start, next int64) (bool, error) {
	switch {
	case start < 0 || next < start:
		return false, fmt.Errorf("%d to %d is not a range of offsets", start, next)
	case next > m.position.Offset:
		return false, fmt.Errorf("offset %d is beyond the delivered %d", next, m.position.Offset)
	case next <= m.mark.Offset || next == start:
		return false, nil
	}

	// done[from:to] touches the new range, and merges with it.
	from, _ := slices.BinarySearchFunc(m.done, start, func(s span, start int64) int { return cmp.Compare(s.next, start) })
	to := from
	for ; to < len(m.done) && m.done[to].start <= next; to++ {
		start, next = min(start, m.done[to].start), max(next, m.done[to].next)
	}
	if start > m.mark.Offset {
		m.done = slices.Replace(m.done, from, to, span{start, next})
		return false, nil
	}
	m.done = m.done[to:]
	m.mark = kafka.At(next)
	if next >= m.epochSince {
		m.mark.Epoch = m.position.Epoch
	}
	return true, nil
}

// restart sets the mark and the position, and forgets what was done out of order.
func (m *marks) restart(mark, position kafka.Position) {
	*m = marks{mark: mark, position: position, epochSince: position.Offset}
}

// Mark records that the claim is done with the offsets from start up to next. Like Take, it is not
// an Event, since it has a result and never changes the stage.
func (p *Partition) Mark(start, next int64) ([]Effect, error) {
	p.effects = p.effects[:0]
	moved, err := p.finish(start, next)
	if moved {
		p.consent = true
		p.pend()
	}
	return p.effects, err
}
