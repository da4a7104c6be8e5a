package table

import (
	"fmt"
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A Slot joins a schema's type to the file's column for it.
type Slot struct {
	Column *columns.Column // nil at the top, and for a field that has none
	Stored columns.Type    // the column's
	Leaves int             // at or under the column
	typ    *datum.Type
	plain  datum.Kind // typ's, if the column is of that very kind

	Parts   []Slot            // a record's fields, a list's element, or a map's key and value
	Missing []*columns.Column // of a group: those that only other schemas have
	sparse  *columns.Sparse   // of a group with many columns

	// These are only for a table's columns.
	Irregular bool    // some of the Parts have no Column
	choice    *choice // takes the place of the Column
	inner     *Slot   // takes what a value stands for, if that has to be worked out
	ofTable   bool
}

// Null gives the slot's columns, if it has any, a null.
func (s *Slot) Null(rep columns.Level) {
	switch {
	case s.Column != nil:
		s.Column.Null(rep)
	case s.choice != nil:
		s.choice.first.Null(rep)
		s.choice.other.Null(rep)
	}
}

// A Binding fills a file's columns with the values of one schema. It is for one goroutine.
type Binding struct {
	top     Slot
	wrapped bool // the value is no record, and top's only part
	lacking bool // some field at the top has no column
}

// Bind takes a schema that is part of s, and the columns that were made from s.Fields.
func (s Shape) Bind(t *datum.Type, cols []*columns.Column) *Binding {
	b := &Binding{top: Slot{Stored: columns.Group}, wrapped: !isGroup(t)}
	if b.wrapped {
		t = &datum.Type{Kind: datum.Record, Fields: []datum.Field{{Name: valueName, Type: t}}}
	}
	b.top.bindGroup(t, s.fields, cols)
	b.lacking = slices.ContainsFunc(b.top.Parts, func(s Slot) bool { return s.Column == nil })
	return b
}

// Record returns the slot of the whole value, or nil if that is no record with a column for each field.
func (b *Binding) Record() *Slot {
	if b.wrapped || b.lacking {
		return nil
	}
	return &b.top
}

func (s *Slot) bindGroup(t *datum.Type, fields []columns.Field, cols []*columns.Column) {
	s.typ, s.sparse = t, columns.NewSparse(cols)
	places, bound := placesOf(fields), make([]bool, len(fields))
	for _, f := range t.Fields {
		if i, ok := places[f.Name]; ok {
			s.Parts, bound[i] = append(s.Parts, bind(f.Type, &fields[i], cols[i])), true
		} else {
			s.Parts = append(s.Parts, Slot{typ: f.Type})
		}
	}
	for i, c := range cols {
		if !bound[i] {
			s.Missing = append(s.Missing, c)
		}
	}
}

func bind(t *datum.Type, f *columns.Field, c *columns.Column) Slot {
	s := Slot{Column: c, typ: t, Stored: c.Field.Type, Leaves: max(1, countLeaves(f.Children))}
	if plainTypes[t.Kind] == s.Stored {
		s.plain = t.Kind
	}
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

	// Conflicts has, for each part of the value that a table's column did not hold, the Conflict of its Target. They are faults too.
	Conflicts []error

	meant *Row // holds what one node stands for
	text  []byte
	given []*columns.Column
	// What the value has expanded to. A null in a list costs an entry in every column under it.
	entries, textBytes int
	overflowed         bool // a field has been given up for that
}

// Reset readies the Row for the next value.
func (w *Row) Reset() {
	w.Tree.Reset()
	w.entries, w.textBytes, w.overflowed, w.Conflicts = 0, 0, false, nil
}

// Size is the memory that the Row holds on to.
func (w *Row) Size() int { return w.Tree.Size() + cap(w.text) }

// Fill gives each of the file's columns its part of the row. A part that its column cannot hold becomes a fault in the tree.
func (b *Binding) Fill(w *Row) {
	w.entries, w.textBytes, w.overflowed, w.Conflicts = 0, 0, false, nil
	switch {
	case b.wrapped:
		_ = w.fields(&b.top, datum.Root, 0) // Only fields inside a list return errors.
	case w.Has(datum.Root):
		_ = w.fields(&b.top, w.Fields(datum.Root), 0)
	default:
		for i := range b.top.Parts {
			b.top.Parts[i].Null(0)
		}
		for _, c := range b.top.Missing {
			c.Null(0)
		}
	}
}

func (w *Row) fields(s *Slot, first datum.Ref, rep columns.Level) error {
	leftOut := s.sparse != nil && w.leaveOutNulls(s, first)
	for i := range s.Parts {
		part, node := &s.Parts[i], first+datum.Ref(i)
		switch has := w.Has(node); { // The commonest kinds cannot fail, and need no call of Put.
		case has && part.plain == datum.String:
			part.Column.Bytes(rep, w.Bytes(node))
		case has && part.plain == datum.Int64:
			part.Column.Int64(rep, w.Int(node))
		case has && part.plain == datum.Double:
			part.Column.Double(rep, w.Float(node))
		case has || !leftOut:
			if err := w.field(part, node, rep); err != nil {
				return err
			}
		}
	}
	for i := 0; i < len(s.Missing) && !leftOut; i++ {
		s.Missing[i].Null(rep)
	}
	return nil
}

// field is Put, but a field that is over a limit is given up, if it is in no list. Only a whole list can be undone.
func (w *Row) field(s *Slot, r datum.Ref, rep columns.Level) error {
	entries, textBytes := w.entries, w.textBytes
	err := w.Put(s, r, rep)
	if err == nil || s.Column == nil || s.Column.Repetition > 0 {
		return err
	}
	s.Column.Undo()
	s.Column.Null(rep)
	w.Fault(r, err)
	if !w.overflowed { // Only once, so that the work on one value stays bounded.
		w.entries, w.textBytes, w.overflowed = entries, textBytes, true
	}
	return nil
}

// leaveOutNulls gives all of a record's nulls at once, unless they are few. It reports whether it did.
func (w *Row) leaveOutNulls(s *Slot, first datum.Ref) bool {
	given := w.given[:0]
	for i := range s.Parts {
		if w.Has(first+datum.Ref(i)) && s.Parts[i].Column != nil {
			given = append(given, s.Parts[i].Column)
		}
	}
	done := s.sparse.NullExcept(given)
	clear(given) // An idle Row must not keep a file's columns alive.
	w.given = given
	return done
}

var errNoColumn = fmt.Errorf("it has no column, since the file would be %w", ErrTooWide)

// Put gives a slot's columns the value of a node. An error means that the value is over a limit, and they must be undone.
func (w *Row) Put(s *Slot, r datum.Ref, rep columns.Level) error {
	c := s.Column
	switch has := w.Has(r); {
	case !has:
		s.Null(rep)
		return nil
	case c == nil && s.ofTable:
		return w.choose(s, r, rep)
	case c == nil:
		w.Fault(r, errNoColumn)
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
	case columns.Int32, columns.TimeMillis:
		c.Int32(rep, int32(w.Int(r)))
	case columns.Int64:
		c.Int64(rep, w.Int(r))
	case columns.Float:
		c.Float(rep, float32(w.Float(r)))
	case columns.UUID:
		c.UUID(rep, [16]byte(w.Bytes(r)))
	case storedExactly:
		w.putExactly(s, r, rep)
	case storedLogically:
		return w.putLogically(s, r, rep)
	default:
		if err := w.convert(s, r, rep); err != nil {
			w.Fault(r, err)
			c.Null(rep)
		}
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
	for elem := w.First(r); elem != datum.Root; elem = w.Next(elem) {
		if w.entries += s.Leaves; w.entries > datum.MaxValues {
			return datum.ErrTooMany
		}
		for j := range s.Parts {
			if err := w.Put(&s.Parts[j], elem+datum.Ref(j), rep); err != nil {
				return err
			}
		}
		rep = s.Column.Next()
	}
	return nil
}
