package jsonplan

import (
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

// A Shortcut takes JSON straight into a file's columns, at less than half the cost of [Plan.Decode] and
// [table.Binding.Fill], and with the same outcome. It reads only objects, arrays and the usual scalars itself.
// Any other part makes a detour through the decoder and the tree, so the rules are written once.
// It is for one goroutine.
type Shortcut struct {
	root    *target
	longest int // A longer value may be over the limits, which are not counted here.

	row     *table.Row
	decoder decoder // begun at a value's first detour
}

// failed stands in for the position at which a part ends.
const failed = -1

// A target is where one of the plan's steps leads in the file.
type target struct {
	column *columns.Column
	stored columns.Type
	slot   *table.Slot
	step   *step
	parts  []*target // a record's fields, or a list's element

	// Of a record.
	objects uint64  // counts those that were read
	first   gap     // after the opening brace
	unknown *target // stands for every member that the schema lacks

	// Of a record with many columns.
	sparse *columns.Sparse
	given  []*columns.Column // by the latest object

	// Of a record's field.
	givenIn uint64 // the latest of the record's objects that had it
	next    gap    // after its value
}

// Shortcut returns nil if the plan's values are no records.
func (p *Plan) Shortcut(b *table.Binding) *Shortcut {
	if b.Record() == nil {
		return nil
	}
	root := newTarget(p.root, b.Record())
	return &Shortcut{root: root, longest: (datum.MaxValues - p.root.size()) / root.valuesPerByte()}
}

// storedPlainly has the columns that a Shortcut fills itself. With a second schema in the file, a kind may have another.
var storedPlainly = map[datum.Kind]columns.Type{
	datum.Record: columns.Group, datum.List: columns.List,
	datum.String: columns.String, datum.Int64: columns.Int64, datum.Double: columns.Double, datum.Bool: columns.Bool,
}

func newTarget(s *step, slot *table.Slot) *target {
	t := &target{column: slot.Column, slot: slot, step: s}
	if plain, ok := storedPlainly[s.typ.Kind]; !ok || plain != slot.Stored {
		return t
	}
	fields := slices.Clone(slot.Missing)
	for i, part := range s.parts {
		t.parts, fields = append(t.parts, newTarget(part, &slot.Parts[i])), append(fields, slot.Parts[i].Column)
	}
	if t.stored = slot.Stored; t.stored == columns.Group {
		if t.unknown = new(target); !slot.Irregular {
			t.sparse = columns.NewSparse(fields)
		}
	}
	return t
}

// size counts the steps at and under s.
func (s *step) size() int {
	size := 1
	for _, part := range s.parts {
		size += part.size()
	}
	return size
}

// valuesPerByte is the most nodes in a tree, or entries in columns, that a byte of a list or a map can stand for.
func (t *target) valuesPerByte() (most int) {
	if t.stored != columns.Group {
		return max(t.step.size(), t.slot.Leaves)
	}
	for _, part := range t.parts {
		most = max(most, part.valuesPerByte())
	}
	return most
}

// Fill gives each column its part of the value, and sets the row's Partial and Rounded. If it returns
// false, the row must be undone, and decoded in full: it may have a fault, a repeated member, or a great size.
func (s *Shortcut) Fill(row *table.Row, value []byte) bool {
	row.Reset()
	s.row, s.decoder.tree = row, nil
	whole := scanner{in: value}
	if whole.take("\ufeff"); whole.peek() != '{' || len(value) > s.longest {
		return false
	}
	if whole.at = s.record(s.root, value, whole.at+1, 0); whole.at == failed {
		return false
	}
	whole.peek()
	return whole.at == len(value)
}

// value reads what starts at in[at], and returns its end. Positions are arguments, so that they stay in registers.
func (s *Shortcut) value(t *target, in []byte, at int, rep columns.Level) (end int) {
	if at >= len(in) {
		return failed
	}
	switch c := in[at]; {
	case t.stored == columns.String && c == '"':
		if end = plainEnd(in, at+1, onlyASCII); end < len(in) && in[end] == '"' {
			t.column.Bytes(rep, in[at+1:end])
			return end + 1
		}
	case t.stored == columns.Int64 && c != 'n':
		if d, end := decimalAt(in, at); end != failed && d.scale == 0 {
			t.column.Int64(rep, d.whole)
			return end
		}
	case t.stored == columns.Double && c != 'n':
		if d, end := decimalAt(in, at); end != failed {
			if v, ok := d.double(); ok {
				t.column.Double(rep, v)
				return end
			}
		}
	case t.stored == columns.Group && c == '{':
		return s.record(t, in, at+1, rep)
	case t.stored == columns.List && c == '[':
		return s.list(t, in, at+1, rep)
	case t.stored == columns.Bool && stands(in, at, "true"):
		t.column.Bool(rep, true)
		return at + len("true")
	case t.stored == columns.Bool && stands(in, at, "false"):
		t.column.Bool(rep, false)
		return at + len("false")
	case stands(in, at, "null"):
		t.slot.Null(rep)
		return at + len("null")
	}
	return s.detour(t, in, at, rep)
}

func (s *Shortcut) record(t *target, in []byte, at int, rep columns.Level) (end int) {
	t.objects++
	t.given = t.given[:0]
	given := 0
	for g := &t.first; ; g = &g.field.next {
		if g.standsAt(in, at) {
			at += len(g.text)
		} else {
			at = s.readGap(t, g, in, at)
		}
		switch field := g.field; {
		case at == failed:
			return failed
		case field == nil:
			t.fillAbsent(given, rep)
			return at
		case field == t.unknown:
			at = s.skip(in, at)
		case field.givenIn == t.objects:
			return failed
		default:
			field.givenIn, given = t.objects, given+1
			if t.sparse != nil {
				t.given = append(t.given, field.column)
			}
			at = s.value(field, in, at, rep)
		}
		if at == failed {
			return failed
		}
	}
}

func (t *target) fillAbsent(given int, rep columns.Level) {
	if t.sparse != nil && given < len(t.parts)+len(t.slot.Missing) && t.sparse.NullExcept(t.given) {
		return
	}
	for i := 0; given < len(t.parts); i++ {
		if field := t.parts[i]; field.givenIn != t.objects {
			field.slot.Null(rep)
			given++
		}
	}
	for _, c := range t.slot.Missing {
		c.Null(rep)
	}
}

func (s *Shortcut) list(t *target, in []byte, at int, rep columns.Level) (end int) {
	if at = pastSpace(in, at); stands(in, at, "]") {
		t.column.Empty(rep)
		return at + 1
	}
	for {
		if at = s.value(t.parts[0], in, at, rep); at == failed {
			return failed
		}
		switch at = pastSpace(in, at); {
		case stands(in, at, "]"):
			return at + 1
		case !stands(in, at, ","):
			return failed
		}
		at, rep = pastSpace(in, at+1), t.column.Next()
	}
}

// decoderAt returns the decoder, or nil if the value is not UTF-8. What the Shortcut reads without it is known to be.
func (s *Shortcut) decoderAt(in []byte, at int) *decoder {
	d := &s.decoder
	if d.tree == nil {
		d.begin(&s.row.Tree, in)
	}
	if d.at = at; d.badUTF8 {
		return nil
	}
	return d
}

func (s *Shortcut) detour(t *target, in []byte, at int, rep columns.Level) (end int) {
	d := s.decoderAt(in, at)
	node, err := s.row.SetRecord(datum.Root, 1)
	if d == nil || err != nil || d.value(t.step, node) != nil || s.row.Put(t.slot, node, rep) != nil {
		return failed
	}
	return d.at
}

// skip passes over the value of a member that the schema lacks.
func (s *Shortcut) skip(in []byte, at int) (end int) {
	d := s.decoderAt(in, at)
	if d == nil {
		return failed
	}
	if _, err := d.raw(); err != nil {
		return failed
	}
	s.row.Extra = true
	return d.at
}
