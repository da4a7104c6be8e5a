package compact

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klease-io/klease/internal/storage/columns"
)

// A pair is a column of the file that is read, and the one with its ID in the file that is written.
type pair struct {
	from, to *columns.Column // from is nil if the column was added, and to if it was dropped
	children []pair
}

// pairUp takes columns that have passed shape.check.
func pairUp(from, to []*columns.Column) (pairs []pair) {
	unmatched := make(map[int]*columns.Column, len(to))
	for _, c := range to {
		unmatched[c.Field.ID] = c
	}
	for _, c := range from {
		p := pair{from: c, to: unmatched[c.Field.ID]}
		if delete(unmatched, c.Field.ID); p.to != nil {
			p.children = pairUp(c.Children, p.to.Children)
		}
		pairs = append(pairs, p)
	}
	for _, c := range unmatched {
		pairs = append(pairs, pair{to: c})
	}
	return pairs
}

// copyAll copies the next value of each column.
func copyAll(pairs []pair, rep columns.Level) error {
	for i := range pairs {
		if err := pairs[i].copy(rep); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) copy(rep columns.Level) error {
	switch {
	case p.to == nil:
		skip(p.from)
	case p.from == nil || p.from.TakeNull():
		p.to.Null(rep)
	case len(p.children) == 0:
		return p.copyLeaf(rep, p.from.Take())
	case p.from.Field.Type == columns.Group:
		return copyAll(p.children, rep)
	case p.from.TakeEmpty():
		p.to.Empty(rep)
	default:
		for more := true; more; more, rep = p.from.More(), p.to.Next() {
			if err := copyAll(p.children, rep); err != nil {
				return err
			}
		}
	}
	return nil
}

// skip passes over a value. A dropped column must keep step, since its parent's nulls and lengths may be read from it.
func skip(c *columns.Column) {
	switch repeats := c.Field.Type != columns.Group; {
	case len(c.Children) == 0:
		c.Take()
	case c.TakeNull(), repeats && c.TakeEmpty():
	default:
		for more := true; more; more = repeats && c.More() {
			for _, child := range c.Children {
				skip(child)
			}
		}
	}
}

var errDigits = errors.New("a decimal has more digits than its column")

func (p *pair) copyLeaf(rep columns.Level, v []byte) error {
	le, from, to := binary.LittleEndian, p.from.Field.Type, p.to
	switch physical := from.Physical(); {
	case from.IsDecimal():
		var room [8]byte
		if from != columns.Decimal { // Only that one is stored as Column.Decimal takes it, with the high byte first.
			for i, b := range v {
				room[len(v)-1-i] = b
			}
			v = room[:len(v)]
		}
		if !to.Decimal(rep, v) {
			return errDigits
		}
	case physical == columns.PhysicalBytes:
		to.Bytes(rep, v)
	case physical == columns.PhysicalInt64:
		to.Int64(rep, int64(le.Uint64(v)))
	case physical == columns.PhysicalInt32 && to.Field.Type == columns.Int64:
		to.Int64(rep, int64(int32(le.Uint32(v))))
	case physical == columns.PhysicalInt32:
		to.Int32(rep, int32(le.Uint32(v)))
	case from == columns.Double:
		to.Double(rep, math.Float64frombits(le.Uint64(v)))
	case from == columns.Float && to.Field.Type == columns.Double:
		to.Double(rep, float64(math.Float32frombits(le.Uint32(v))))
	case from == columns.Float:
		to.Float(rep, math.Float32frombits(le.Uint32(v)))
	case from == columns.Bool:
		to.Bool(rep, v[0] != 0)
	default:
		to.UUID(rep, [16]byte(v))
	}
	return nil
}
