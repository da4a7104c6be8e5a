package table

import (
	"errors"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// These are a Slot's Stored where a table's column needs more work than any of a folder's.
const (
	storedExactly   columns.Type = 254 + iota // the value is converted, and is known to fit
	storedLogically                           // the inner slot takes what the value stands for
)

// A choice is a field's column that does not hold all of its values.
type choice struct {
	first, other Slot
	conflict     error // if there is no other
}

// BindTarget takes a schema, its description, and the columns that a table has chosen for it, which are among cols.
func BindTarget(t *datum.Type, root *decoding.Field, to *decoding.Target, cols []*columns.Column) *Binding {
	b := &Binding{top: Slot{Stored: columns.Group}, wrapped: isWrapped(t)}
	if b.wrapped {
		t = &datum.Type{Kind: datum.Record, Fields: []datum.Field{{Name: valueName, Type: t}}}
	}
	b.top.aimFields(t, root, to, cols)
	return b
}

func (s *Slot) aimFields(t *datum.Type, group *decoding.Field, to *decoding.Target, cols []*columns.Column) {
	free := make(map[int]*columns.Column, len(cols))
	for _, c := range cols {
		free[c.Field.ID] = c
	}
	take := func(f *decoding.Field, to *decoding.Target) Slot {
		defer delete(free, to.ID)
		return aim(t.Fields[f.Place].Type, f, to, free[to.ID])
	}
	s.typ, s.Parts, s.Irregular = t, make([]Slot, len(t.Fields)), len(to.Parts) < len(t.Fields)
	for i, f := range t.Fields {
		s.Parts[i] = Slot{typ: f.Type, ofTable: true}
	}
	sparse := true
	for i := range to.Parts {
		f, to := &group.Children[i], &to.Parts[i]
		switch part := &s.Parts[f.Place]; {
		case to.Other != nil:
			part.choice = &choice{first: take(f, to), other: take(f, to.Other)}
		case to.Conflict != nil:
			part.choice = &choice{first: take(f, to), conflict: to.Conflict}
		default:
			*part = take(f, to)
			continue
		}
		part := &s.Parts[f.Place]
		part.Leaves, s.Irregular, sparse = part.choice.first.Leaves+part.choice.other.Leaves, true, false
	}
	for _, c := range cols {
		if free[c.Field.ID] != nil {
			s.Missing = append(s.Missing, c)
		}
	}
	if sparse {
		s.sparse = columns.NewSparse(cols)
	}
}

func aim(t *datum.Type, f *decoding.Field, to *decoding.Target, c *columns.Column) Slot {
	s := Slot{Column: c, typ: t, Stored: c.Field.Type, Leaves: max(1, countLeaves(c.Field.Children))}
	switch logical := t.Logical != nil && f.Type != columns.Group; {
	case logical && (t.Kind == datum.Int32 || t.Kind == datum.Int64 || t.Kind == datum.Decimal): // The node holds it as it is.
		return aim(t.Logical, f, to, c)
	case logical:
		s.Stored, s.inner = storedLogically, new(aim(t.Logical, f, to, c))
	case to.JSON:
		s.Stored = columns.JSON
	case s.Stored == columns.Group:
		s.aimFields(t, f, to, c.Children)
	case s.Stored == columns.List:
		s.Parts = []Slot{aim(t.Elem, &f.Children[0], &to.Parts[0], c.Children[0])}
	case s.Stored == columns.Map:
		key := *t.Key
		key.Logical = nil // A key cannot be null, so it must not be one that can fail.
		s.Parts = []Slot{aim(&key, &f.Children[0], &to.Parts[0], c.Children[0]), aim(t.Elem, &f.Children[1], &to.Parts[1], c.Children[1])}
	case to.Exact || t.Kind == datum.UUID && s.Stored == columns.String:
		s.Stored = storedExactly
	case t.Kind == datum.Time:
		s.Stored = columns.TimeMicros
	case s.Stored.IsDecimal():
		s.Stored = columns.Decimal
	case plainTypes[t.Kind] == s.Stored:
		s.plain = t.Kind
	}
	return s
}

var errOnlyNull = errors.New("it has a value, and the schema says null")

// choose is Put for a value whose field has two columns in a table, or one that may not hold it, or none.
func (w *Row) choose(s *Slot, r datum.Ref, rep columns.Level) error {
	switch c := s.choice; {
	case c == nil && s.typ.OnlyNull:
		w.Fault(r, errOnlyNull)
	case c == nil: // It is a record or a list of nulls.
		w.Partial = true
	case w.holds(&c.first, r):
		c.other.Null(rep)
		return w.field(&c.first, r, rep)
	case c.conflict == nil:
		c.first.Null(rep)
		return w.field(&c.other, r, rep)
	default:
		c.first.Null(rep)
		w.Fault(r, c.conflict)
		w.Conflicts = append(w.Conflicts, c.conflict)
	}
	return nil
}

// holds reports whether a slot's columns can take a node. The fields of a record each have their own say.
func (w *Row) holds(s *Slot, r datum.Ref) bool {
	if !w.Has(r) {
		return true
	}
	switch s.Stored {
	case storedExactly:
		_, ok := w.exactly(&s.Column.Field, s.typ, r)
		return ok
	case storedLogically:
		return w.interpret(s.typ, r) != nil || w.meant.holds(s.inner, datum.Root) // One that means nothing is null in any column.
	case columns.List, columns.Map:
		for elem := w.First(r); elem != datum.Root; elem = w.Next(elem) {
			for i := range s.Parts {
				if !w.holds(&s.Parts[i], elem+datum.Ref(i)) {
					return false
				}
			}
		}
	default:
	}
	return true
}
