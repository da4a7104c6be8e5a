package jsonplan

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A decoder reads one value. Its depth is the plan's, which is limited.
type decoder struct {
	scanner
	tree *datum.Tree

	lists   int  // the arrays and maps that it is inside of
	connect bool // the schema is one of Kafka Connect's

	// Most values are ASCII with no escapes, and their strings need no second look.
	badUTF8, mayReplace bool
}

var idleDecoders = sync.Pool{New: func() any { return new(decoder) }}

// Decode implements datum.Plan.
func (p *Plan) Decode(tree *datum.Tree, value []byte) error {
	return decode(p.root, false, tree, value)
}

func decode(root *step, connect bool, tree *datum.Tree, value []byte) error {
	tree.Reset()
	d := idleDecoders.Get().(*decoder)
	d.begin(tree, value)
	d.connect = connect
	d.take("\ufeff")
	err := d.value(root, datum.Root)
	if d.peek(); err == nil && d.at < len(value) {
		err = errors.New("more follows the JSON value")
		if root.typ.Kind == datum.Record && tree.Has(datum.Root) { // An object's end is not in doubt, as a number's is.
			tree.Leftover(err)
			err = nil
		}
	}
	d.in, d.tree = nil, nil
	d.slow.ResetBytes(nil)
	idleDecoders.Put(d)
	return err
}

func (d *decoder) begin(tree *datum.Tree, value []byte) {
	d.in, d.at, d.tree = value, 0, tree
	d.badUTF8, d.mayReplace = !utf8.Valid(value), bytes.IndexByte(value, '\\') >= 0
}

// value reads what comes next. It returns an error only if it cannot find where that ends.
func (d *decoder) value(s *step, r datum.Ref) error {
	c := d.peek()
	start := d.at
	err := d.fitting(s, r, c)
	if err == nil {
		return nil
	}
	if kind := s.typ.Kind; c == '{' && (kind == datum.Record || kind == datum.Map) || c == '[' && (kind == datum.List || d.connect && kind == datum.Map) {
		// Its members have had their own chance. If it is broken between them, nothing says which text belongs where.
		limit := datum.LimitOf(err, d.lists)
		if limit == nil {
			return err
		}
		err = limit
	}
	if d.at = start; r == datum.Root || !d.skipLoosely() {
		return err
	}
	d.tree.Fault(r, err)
	return nil
}

// fitting reads a value that starts with c, and returns an error if it does not fit.
func (d *decoder) fitting(s *step, r datum.Ref, c byte) (err error) {
	switch kind := s.typ.Kind; {
	case c == '"' && (kind == datum.String || kind == datum.Timestamp || kind == datum.Date):
		return d.text(s.typ, r)
	case c != 'n' && d.tree.KeepsText(s.typ):
		return d.untyped(r)
	case (c-'0' <= 9 || c == '-') && (kind == datum.Int64 || kind == datum.Double):
		return d.numeric(kind, r)
	case c == '{' && kind == datum.Record:
		return d.record(s, r)
	case c == '{' && kind == datum.Map && s.typ.Key.Kind == datum.String:
		return d.collection(s, r, '}', (*decoder).entry)
	case c == '[' && kind == datum.List:
		return d.collection(s, r, ']', (*decoder).element)
	case kind == datum.Bool && (d.take("true") || d.take("false")):
		d.tree.SetBool(r, c == 't')
	case d.take("null"):
		d.tree.SetNull(r)
	case kind == datum.JSON:
		return d.untyped(r)
	case d.connect:
		return d.connectValue(s, r, c)
	default:
		return d.misfit(kind)
	}
	return nil
}

func (d *decoder) untyped(r datum.Ref) error {
	raw, err := d.raw()
	switch {
	case err != nil:
		return err
	case d.badUTF8 && !utf8.Valid(raw):
		return datum.ErrNotUTF8
	}
	d.tree.SetBytes(r, raw)
	if d.mayReplace && mendSurrogates(d.tree.Bytes(r)) {
		d.tree.Partial = true
	}
	return nil
}

// misfit is the error for a value of another type.
func (d *decoder) misfit(kind datum.Kind) error {
	raw, err := d.raw()
	if err != nil {
		return err
	}
	return fmt.Errorf("it is %s, and the schema says %s", found[jx.Raw(raw).Type()], wanted[kind])
}

var (
	found  = map[jx.Type]string{jx.String: "a string", jx.Number: "a number", jx.Bool: "a boolean", jx.Array: "an array", jx.Object: "an object"}
	wanted = map[datum.Kind]string{
		datum.String: "string", datum.Timestamp: "date-time", datum.Date: "date", datum.Int64: "integer", datum.Double: "number",
		datum.Bool: "boolean", datum.List: "array", datum.Record: "object", datum.Map: "object",
		datum.Int32: "int32", datum.Float: "float", datum.Bytes: "bytes", datum.Decimal: "decimal", datum.Time: "time",
	}
)

func (d *decoder) text(typ *datum.Type, r datum.Ref) error {
	kind := typ.Kind
	text, err := d.str()
	var v int64
	switch {
	case err != nil:
	case kind == datum.String:
		return d.setString(r, text)
	case kind == datum.Date:
		v, err = datum.ParseDate(text)
	case typ.Local || typ.Unit != datum.Micros: // One of Connect's, which counts units.
		return errors.New("it is a string, and the schema says a count since 1970")
	default:
		var rounded bool
		d.unescaped = append(d.unescaped[:0], text...) // The record's own bytes must not change.
		v, rounded, err = datum.ParseDateTime(d.unescaped)
		d.tree.Rounded = d.tree.Rounded || rounded
	}
	d.tree.SetInt(r, v)
	return err
}

func (d *decoder) setString(r datum.Ref, s []byte) error {
	if d.badUTF8 && !utf8.Valid(s) {
		return datum.ErrNotUTF8
	}
	// It may stand for half of a surrogate pair, which JSON can escape and UTF-8 cannot hold.
	if d.mayReplace && bytes.Contains(s, []byte("\ufffd")) {
		d.tree.Partial = true
	}
	d.tree.SetBytes(r, s)
	return nil
}

func (d *decoder) numeric(kind datum.Kind, r datum.Ref) error {
	text, err := d.number()
	if err != nil {
		return err
	}
	if kind == datum.Int64 {
		v, err := wholeNumber(text)
		d.tree.SetInt(r, v)
		return err
	}
	v, rounded, err := double(text)
	d.tree.SetFloat(r, v)
	d.tree.Rounded = d.tree.Rounded || rounded
	return err
}

func (d *decoder) record(s *step, r datum.Ref) error {
	d.at++
	first, err := d.tree.SetRecord(r, len(s.parts))
	if err != nil {
		return err
	}
	for n, previous := 0, -1; ; n++ {
		if more, err := d.more(n, '}'); !more {
			return err
		}
		i, err := d.member(s, previous)
		if err != nil {
			return err
		}
		if i < 0 {
			if d.tree.Extra = true; !d.skipLoosely() {
				return d.fault()
			}
			continue
		}
		if !d.tree.Absent(first + datum.Ref(i)) { // The last one wins.
			d.tree.Partial = true
		}
		if err := d.value(s.parts[i], first+datum.Ref(i)); err != nil {
			return datum.InField(s.typ.Fields[i].Name, err)
		}
		previous = i
	}
}

// member reads a name, and returns its field, or -1. A producer keeps to one order, which need not be the schema's.
func (d *decoder) member(s *step, previous int) (int, error) {
	guess := &s.follows[previous+1]
	if i := int(guess.Load()); d.peek() == '"' && d.take(s.labels[i]) {
		return i, nil
	}
	name, err := d.name()
	i, known := s.byName[string(name)]
	if !known {
		if err == nil {
			d.tree.Unknown.Note(s.typ, name)
		}
		return -1, err
	}
	if guess.Load() != int32(i) {
		guess.Store(int32(i))
	}
	return i, err
}

// collection reads a list or a map, whose items end at the byte end.
func (d *decoder) collection(s *step, r datum.Ref, end byte, item func(*decoder, *step, datum.Ref) error) (err error) {
	d.at++
	d.tree.SetZero(r)
	d.lists++
	for n, more := 0, true; more && err == nil; n++ {
		if more, err = d.more(n, end); more {
			if err = item(d, s, r); err != nil {
				err = datum.InElem(n, err)
			}
		}
	}
	if d.lists--; err == nil && s.typ.Kind == datum.Map {
		d.tree.CheckKeys(r)
	}
	return err
}

func (d *decoder) entry(s *step, r datum.Ref) error {
	name, err := d.name()
	if err != nil {
		return err
	}
	key, err := d.tree.AddEntry(r)
	if err != nil {
		return err
	}
	if err := d.setString(key, name); err != nil {
		d.tree.Fault(key, err)
	}
	return d.value(s.parts[0], key+1)
}

func (d *decoder) element(s *step, r datum.Ref) error {
	elem, err := d.tree.AddElem(r)
	if err != nil {
		return err
	}
	return d.value(s.parts[0], elem)
}
