package table

import (
	"fmt"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A Slot joins a schema's type to the file's column for it.
type Slot struct {
	Column *columns.Column // nil at the top
	Stored columns.Type    // the column's
	Leaves int             // at or under the column
	typ    *datum.Type

	Parts   []Slot            // a record's fields, a list's element, or a map's key and value
	Missing []*columns.Column // of a group: those that only other schemas have
}

// A Binding fills a file's columns with the values of one schema. It is for one goroutine.
type Binding struct {
	top     Slot
	wrapped bool // the value is no record, and top's only part
}

// Bind takes a schema that is part of s, and the columns that were made from s.Fields.
func (s Shape) Bind(t *datum.Type, cols []*columns.Column) *Binding {
	b := &Binding{top: Slot{Stored: columns.Group}, wrapped: !isGroup(t)}
	if b.wrapped {
		t = &datum.Type{Kind: datum.Record, Fields: []datum.Field{{Name: valueName, Type: t}}}
	}
	b.top.bindGroup(t, s.fields, cols)
	return b
}

// Record returns the slot of the whole value, or nil if that is no record.
func (b *Binding) Record() *Slot {
	if b.wrapped {
		return nil
	}
	return &b.top
}

func (s *Slot) bindGroup(t *datum.Type, fields []columns.Field, cols []*columns.Column) {
	s.typ = t
	places, bound := placesOf(fields), make([]bool, len(fields))
	for _, f := range t.Fields {
		i := places[f.Name]
		s.Parts, bound[i] = append(s.Parts, bind(f.Type, &fields[i], cols[i])), true
	}
	for i, c := range cols {
		if !bound[i] {
			s.Missing = append(s.Missing, c)
		}
	}
}

func bind(t *datum.Type, f *columns.Field, c *columns.Column) Slot {
	s := Slot{Column: c, typ: t, Stored: c.Field.Type, Leaves: max(1, countLeaves(f.Children))}
	switch {
	case t.Kind == datum.Null:
	case s.Stored == columns.Group:
		s.bindGroup(t, f.Children, c.Children)
	case s.Stored == columns.List:
		s.Parts = []Slot{bind(t.Elem, &f.Children[0], c.Children[0])}
	case s.Stored == columns.Map:
		s.Parts = []Slot{bind(t.Key, &f.Children[0], c.Children[0]), bind(t.Elem, &f.Children[1], c.Children[1])}
	}
	return s
}

// A Row is a decoded value on its way into columns. It keeps its memory for the next.
type Row struct {
	datum.Tree

	text []byte
	// What the value has expanded to. A null in a list costs an entry in every column under it.
	entries, textBytes int
}

// Reset readies the Row for the next value.
func (w *Row) Reset() {
	w.Tree.Reset()
	w.entries, w.textBytes = 0, 0
}

// Size is the memory that the Row holds on to.
func (w *Row) Size() int { return w.Tree.Size() + cap(w.text) }

// Fill gives each of the file's columns its part of the row. After an error the row must be undone.
func (b *Binding) Fill(w *Row) error {
	w.entries, w.textBytes = 0, 0
	switch {
	case b.wrapped:
		return w.fields(&b.top, datum.Root, 0)
	case w.Has(datum.Root):
		return w.fields(&b.top, w.Fields(datum.Root), 0)
	}
	for i := range b.top.Parts {
		b.top.Parts[i].Column.Null(0)
	}
	for _, c := range b.top.Missing {
		c.Null(0)
	}
	return nil
}

func (w *Row) fields(s *Slot, first datum.Ref, rep columns.Level) error {
	for i := range s.Parts {
		if err := w.Put(&s.Parts[i], first+datum.Ref(i), rep); err != nil {
			return datum.InField(s.typ.Fields[i].Name, err)
		}
	}
	for _, c := range s.Missing {
		c.Null(rep)
	}
	return nil
}

// Put gives a slot's columns the value of a node.
func (w *Row) Put(s *Slot, r datum.Ref, rep columns.Level) error {
	c := s.Column
	if !w.Has(r) {
		c.Null(rep)
		return nil
	}
	switch s.Stored {
	case columns.Group:
		return w.fields(s, w.Fields(r), rep)
	case columns.List, columns.Map:
		return w.elements(s, r, rep)
	case columns.JSON:
		return w.json(s, r, rep)
	case columns.String, columns.Bytes:
		if s.typ.Kind == datum.Enum {
			w.text = s.typ.AppendSymbol(w.text[:0], w.Int(r))
			return w.addText(c, rep)
		}
		c.Bytes(rep, w.Bytes(r))
	case columns.Bool:
		c.Bool(rep, w.Int(r) != 0)
	case columns.Int32, columns.Date, columns.TimeMillis:
		c.Int32(rep, int32(w.Int(r)))
	case columns.Float:
		c.Float(rep, float32(w.Float(r)))
	case columns.Double:
		c.Double(rep, w.Float(r))
	case columns.UUID:
		c.UUID(rep, [16]byte(w.Bytes(r)))
	case columns.Decimal:
		return w.decimal(s, r, rep)
	default:
		c.Int64(rep, w.Int(r))
	}
	return nil
}

func (w *Row) decimal(s *Slot, r datum.Ref, rep columns.Level) error {
	var fits bool
	if s.typ.Kind == datum.Uint64 {
		fits = s.Column.Uint64(rep, uint64(w.Int(r)))
	} else {
		fits = s.Column.Decimal(rep, w.Bytes(r))
	}
	if !fits {
		return fmt.Errorf("the decimal has more than %d digits", s.Column.Field.Precision)
	}
	return nil
}

func (w *Row) json(s *Slot, r datum.Ref, rep columns.Level) (err error) {
	if w.text, err = w.AppendJSON(w.text[:0], r, s.typ); err != nil {
		return err
	}
	return w.addText(s.Column, rep)
}

func (w *Row) addText(c *columns.Column, rep columns.Level) error {
	if w.textBytes += len(w.text); w.textBytes > datum.MaxText {
		return datum.ErrTooLong
	}
	c.Bytes(rep, w.text)
	return nil
}

func (w *Row) elements(s *Slot, r datum.Ref, rep columns.Level) error {
	if w.First(r) == datum.Root {
		s.Column.Empty(rep)
		return nil
	}
	if s.Stored == columns.Map {
		w.DropRepeatedKeys(r, s.typ.Key)
	}
	for i, elem := 0, w.First(r); elem != datum.Root; i, elem = i+1, w.Next(elem) {
		if w.entries += s.Leaves; w.entries > datum.MaxValues {
			return datum.ErrTooMany
		}
		for j := range s.Parts {
			if err := w.Put(&s.Parts[j], elem+datum.Ref(j), rep); err != nil {
				return datum.InElem(i, err)
			}
		}
		rep = s.Column.Next()
	}
	return nil
}
