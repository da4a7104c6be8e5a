package parquetfile

import (
	"encoding/binary"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Totals are a whole file's statistics, which a table keeps in its manifests.
type Totals struct {
	Rows    int64
	Offsets []int64     // of the row groups
	Leaves  []LeafTotal // depth first
}

// A LeafTotal sums up a column's chunks.
type LeafTotal struct {
	Column              *columns.Column // good until the Writer's Release
	Size, Values, Nulls int64

	// The bounds are plain values, a text's without its length. They are nil if the type has no order,
	// all entries are null, one is NaN, or a bound would be too long.
	Low, High []byte
}

// Totals is called after Close.
func (w *Writer) Totals() Totals {
	t := Totals{Leaves: make([]LeafTotal, len(w.batch.Leaves))}
	for _, g := range w.groups {
		t.Rows, t.Offsets = t.Rows+g.Rows, append(t.Offsets, g.Offset)
	}
	for i, c := range w.batch.Leaves {
		leaf := &t.Leaves[i]
		var all bounds
		for _, g := range w.groups {
			m := &g.Chunks[i].Metadata
			leaf.Size, leaf.Values, leaf.Nulls = leaf.Size+m.Size, leaf.Values+m.Values, leaf.Nulls+m.Statistics.Nulls
			if m.Statistics.Low != nil {
				all.include(c, appendPlain(appendPlain(nil, c, m.Statistics.Low), c, m.Statistics.High))
			} else if m.Values > m.Statistics.Nulls {
				all.unusable = true
			}
		}
		if leaf.Column = c; all.known && !all.unusable {
			leaf.Low, leaf.High = append([]byte{}, all.low...), append([]byte{}, all.high...)
		}
	}
	return t
}

// appendPlain adds a bound as a page would have it.
func appendPlain(values []byte, c *columns.Column, bound []byte) []byte {
	if c.Field.Type.Physical() == columns.PhysicalBytes {
		values = binary.LittleEndian.AppendUint32(values, uint32(len(bound)))
	}
	return append(values, bound...)
}
