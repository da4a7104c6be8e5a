// Package avroplan compiles an Avro schema into a plan that decodes its binary encoding.
//
// It reads only what decides the encoding, or a table's columns. Defaults, aliases, orders and the spelling of names are
// not checked, since parsers differ on them and registries hold schemas that break each rule.
package avroplan

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/jsondoc"
)

// An op is how a value lies on the wire.
type op uint8

const (
	opNull op = iota
	opBool
	opInt
	opLong
	opFloat
	opDouble
	opBytes
	opFixed
	opRest // all that is left, with no length
	opEnum
	opRecord
	opArray
	opMap
	opOptional // a union of one type and at most null
	opUnion
)

// A step decodes the values of one type.
type step struct {
	op    op
	typ   *datum.Type
	parts []*step // fields, branches, or the one type of the items

	size            int    // of a fixed
	highest, lowest []byte // of a decimal: the first numbers out of range, in two's complement
}

// A Plan is a [datum.Plan].
type Plan struct{ root *step }

// Type implements datum.Plan.
func (p *Plan) Type() *datum.Type { return p.root.typ }

// CompileFrom takes the schema of a name on a shelf. A named type that it does not define is looked for in the other documents.
func CompileFrom(shelf jsondoc.Shelf, name string) (*Plan, error) {
	c := compiler{catalog: newCatalog(shelf), named: map[*jsondoc.Value]*step{}, names: map[*step]string{}}
	schema, err := c.open(name)
	if err != nil {
		return nil, err
	}
	c.main = name
	root, err := c.compile(schema, "", nil)
	if err != nil {
		return nil, err
	}
	return &Plan{root}, nil
}

type compiler struct {
	catalog
	named map[*jsondoc.Value]*step // by definition
	names map[*step]string         // the full names of the same
}

var primitives = map[string]struct {
	op   op
	kind datum.Kind
}{
	"null": {opNull, datum.Null}, "boolean": {opBool, datum.Bool},
	"int": {opInt, datum.Int32}, "long": {opLong, datum.Int64},
	"float": {opFloat, datum.Float}, "double": {opDouble, datum.Double},
	"bytes": {opBytes, datum.Bytes}, "string": {opBytes, datum.String},
}

// compile takes a type that stands in a namespace. field is the record's field whose logical type it gets, or nil.
func (c *compiler) compile(v *jsondoc.Value, namespace string, field *jsondoc.Value) (*step, error) {
	if p, ok := primitives[typeName(v)]; ok {
		s := &step{op: p.op, typ: &datum.Type{Kind: p.kind}}
		return s, s.annotate(v, field)
	}
	switch kind := kindOf(v); {
	case v.IsArray():
		return c.union(v, namespace, field)
	case kind == "array":
		return c.collection(opArray, &datum.Type{Kind: datum.List}, v.Last("items"), namespace)
	case kind == "map":
		return c.collection(opMap, &datum.Type{Kind: datum.Map, Key: &datum.Type{Kind: datum.String}}, v.Last("values"), namespace)
	case kind != "":
		return c.define(definitionOf(v, namespace), field)
	case typeName(v) == "":
		return nil, v.Errorf(`a type must be a name such as "null", a list of types, or an object whose "type" is a name`)
	}
	d, err := c.find(v, namespace)
	if err != nil {
		return nil, err
	}
	return c.define(d, nil)
}

// define returns the step of a named type, the same one every time.
func (c *compiler) define(d definition, field *jsondoc.Value) (*step, error) {
	if s, ok := c.named[d.Value]; ok {
		return s, nil
	}
	if name := d.Last("name").Text(); name == "" || len(d.name) > datum.MaxPath {
		return nil, d.Errorf("this %s needs a name, which with its namespace is not over the limit of %d bytes", kindOf(d.Value), datum.MaxPath)
	}
	s := &step{typ: new(datum.Type)}
	c.named[d.Value], c.names[s] = s, d.name
	switch kindOf(d.Value) {
	case "fixed":
		return s, s.fixed(d.Value, field)
	case "enum":
		return s, s.enum(d.Last("symbols"))
	}
	return s, c.record(s, d)
}

func (s *step) fixed(v, field *jsondoc.Value) error {
	size, ok := whole(v.Last("size"))
	if quoted, err := strconv.ParseInt(v.Last("size").Text(), 10, 32); err == nil {
		size, ok = int(quoted), true
	}
	if !ok || size < 0 {
		return v.Last("size").Errorf("a size must be a number of bytes")
	}
	s.op, s.typ.Kind, s.size = opFixed, datum.Bytes, size
	return s.annotate(v, field)
}

// whole returns a whole number, however it is written. Tools that hold numbers as doubles write 2 as 2.0.
func whole(v *jsondoc.Value) (n int, ok bool) {
	if v == nil {
		return 0, false
	}
	number, _ := v.Token.(json.Number)
	f, err := number.Float64()
	if err != nil || f != math.Trunc(f) || math.Abs(f) > math.MaxInt32 {
		return 0, false
	}
	return int(f), true
}

func (s *step) enum(symbols *jsondoc.Value) error {
	if !symbols.IsArray() {
		return symbols.Errorf("symbols must be a list of strings")
	}
	s.op, s.typ.Kind, s.typ.Symbols = opEnum, datum.Enum, map[int64]string{}
	for i, symbol := range symbols.Children {
		text, ok := symbol.Token.(string)
		if !ok {
			return symbol.Errorf("a symbol must be a string")
		}
		if err := symbol.CheckEncoding(text); err != nil {
			return err
		}
		s.typ.Symbols[int64(i)] = text
	}
	return nil
}

func (c *compiler) record(s *step, d definition) error {
	fields := d.Last("fields")
	if !fields.IsArray() {
		return fields.Errorf("fields must be a list")
	}
	s.op, s.typ.Kind = opRecord, datum.Record
	for _, name := range append([]string{d.name}, aliasesIn(d.Last("aliases"))...) {
		s.typ.Names = append(s.typ.Names, name[strings.LastIndexByte(name, '.')+1:])
	}
	taken := map[string]bool{}
	for _, field := range fields.Children {
		if field.Last("name") == nil || field.Last("type") == nil {
			return field.Errorf("a field needs a name and a type")
		}
		name, isText := field.Last("name").Token.(string)
		if !isText || taken[name] {
			return field.Errorf("a field's name must be a string that no other field of the record has")
		}
		taken[name] = true
		if err := field.CheckEncoding(name); err != nil {
			return err
		}
		part, err := c.compile(typeOf(field), d.namespace(), field)
		if err != nil {
			return err
		}
		s.readAliases(field.Last("aliases"))
		s.parts = append(s.parts, part)
		s.typ.Fields = append(s.typ.Fields, datum.Field{Name: name, Type: part.typ})
	}
	return nil
}

// maxAliases limits how many of a field's aliases count, since a table remembers them. The last are most likely the newest.
const maxAliases = 100

// readAliases takes those of a record's next field.
func (s *step) readAliases(aliases *jsondoc.Value) {
	if names := aliasesIn(aliases); names != nil {
		if s.typ.Aliases == nil {
			s.typ.Aliases = map[int][]string{}
		}
		s.typ.Aliases[len(s.parts)] = names
	}
}

// aliasesIn passes over any that nothing can have as its name.
func aliasesIn(aliases *jsondoc.Value) (names []string) {
	if !aliases.IsArray() {
		return nil
	}
	for _, alias := range aliases.Children[max(0, len(aliases.Children)-maxAliases):] {
		if name := alias.Text(); name != "" && len(name) <= datum.MaxPath {
			names = append(names, name)
		}
	}
	return names
}

func (c *compiler) collection(op op, typ *datum.Type, items *jsondoc.Value, namespace string) (*step, error) {
	part, err := c.compile(items, namespace, nil)
	if err != nil {
		return nil, err
	}
	typ.Elem = part.typ
	return &step{op: op, typ: typ, parts: []*step{part}}, nil
}

func (c *compiler) union(v *jsondoc.Value, namespace string, field *jsondoc.Value) (*step, error) {
	s := &step{op: opUnion, typ: &datum.Type{Kind: datum.Union}}
	alike := map[look]int{}
	for _, branch := range v.Children {
		if branch.IsArray() {
			return nil, branch.Errorf("a union cannot be a branch of a union")
		}
		part, err := c.compile(branch, namespace, field)
		if err != nil {
			return nil, err
		}
		if part.op != opNull {
			field = nil // Its logical type is for the first branch that has values.
		}
		s.parts = append(s.parts, part)
		alike[lookOf(part.typ)]++
	}
	if others := slices.DeleteFunc(slices.Clone(s.parts), func(p *step) bool { return p.op == opNull }); len(others) == 1 {
		s.op, s.typ = opOptional, others[0].typ
		return s, nil
	}
	for i, part := range s.parts {
		branch := datum.Field{Type: part.typ}
		if l := lookOf(part.typ); l != distinct && alike[l] > 1 {
			branch.Name = cmp.Or(c.names[part], typeName(v.Children[i]))
		}
		s.typ.Fields = append(s.typ.Fields, branch)
	}
	return s, nil
}

// A look is what a value is in JSON text. Branches that look alike are wrapped in their names, as in Avro's own JSON.
type look int

const (
	distinct look = iota
	anObject
	aString
)

func lookOf(t *datum.Type) look {
	switch t.Kind {
	case datum.Record, datum.Map:
		return anObject
	case datum.String, datum.Bytes, datum.Enum, datum.UUID, datum.Date, datum.Time, datum.Timestamp:
		return aString
	default:
		return distinct
	}
}
