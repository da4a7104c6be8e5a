// Package avroplan compiles an Avro schema into a plan that decodes its binary encoding.
package avroplan

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// maxPrecision bounds the arithmetic that a schema can ask for.
const maxPrecision = 1000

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

// Compile takes a schema, and those that it refers to, each after the ones that it needs.
func Compile(text string, references []string) (*Plan, error) {
	var cache avro.SchemaCache
	for _, reference := range references {
		if _, err := cache.Parse(reference, laxNames()); err != nil {
			return nil, fmt.Errorf("a schema that it refers to: %w", err)
		}
	}
	parsed, err := cache.Parse(text, laxNames())
	if err != nil {
		return nil, err
	}
	root, err := compiler{}.compile(parsed.Root(), "")
	if err != nil {
		return nil, err
	}
	return &Plan{root}, nil
}

// laxNames takes the names that registries hold, such as Debezium's with a hyphen.
func laxNames() avro.SchemaOpt { return avro.WithLaxNames(func(string) error { return nil }) }

// A compiler holds the named types by their full names.
type compiler map[string]*step

var primitives = map[string]struct {
	op   op
	kind datum.Kind
}{
	"null": {opNull, datum.Null}, "boolean": {opBool, datum.Bool},
	"int": {opInt, datum.Int32}, "long": {opLong, datum.Int64},
	"float": {opFloat, datum.Float}, "double": {opDouble, datum.Double},
	"bytes": {opBytes, datum.Bytes}, "string": {opBytes, datum.String},
}

func (c compiler) compile(n *avro.SchemaNode, namespace string) (*step, error) {
	if p, ok := primitives[n.Type]; ok {
		s := &step{op: p.op, typ: &datum.Type{Kind: p.kind}}
		return s, s.annotate(n)
	}
	switch {
	case n.Type == "fixed" && n.Name != "":
		s := c.define(n, opFixed, datum.Bytes)
		s.size = n.Size
		return s, s.annotate(n)
	case n.Type == "enum" && n.Name != "":
		s := c.define(n, opEnum, datum.Enum)
		s.typ.Symbols = map[int64]string{}
		for i, symbol := range n.Symbols {
			s.typ.Symbols[int64(i)] = symbol
		}
		return s, nil
	case (n.Type == "record" || n.Type == "error") && n.Name != "":
		return c.record(n)
	case n.Type == "array" && n.Items != nil:
		return c.collection(opArray, &datum.Type{Kind: datum.List}, n.Items, namespace)
	case n.Type == "map" && n.Values != nil:
		return c.collection(opMap, &datum.Type{Kind: datum.Map, Key: &datum.Type{Kind: datum.String}}, n.Values, namespace)
	case n.Type == "union" && n.Branches != nil:
		return c.union(n, namespace)
	}
	for _, name := range []string{fullName(namespace, n.Type), fullName("", n.Type)} {
		if s, ok := c[name]; ok {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the type %q is not defined", n.Type)
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (c compiler) define(n *avro.SchemaNode, op op, kind datum.Kind) *step {
	s := &step{op: op, typ: &datum.Type{Kind: kind}}
	c[fullName(n.Namespace, n.Name)] = s
	return s
}

func (c compiler) record(n *avro.SchemaNode) (*step, error) {
	s := c.define(n, opRecord, datum.Record)
	name := fullName(n.Namespace, n.Name)
	namespace := name[:max(0, strings.LastIndexByte(name, '.'))]
	for i := range n.Fields {
		f := &n.Fields[i]
		part, err := c.compile(&f.Type, namespace)
		if err != nil {
			return nil, datum.InField(f.Name, err)
		}
		s.parts = append(s.parts, part)
		s.typ.Fields = append(s.typ.Fields, datum.Field{Name: f.Name, Type: part.typ})
	}
	return s, nil
}

func (c compiler) collection(op op, typ *datum.Type, items *avro.SchemaNode, namespace string) (*step, error) {
	part, err := c.compile(items, namespace)
	if err != nil {
		return nil, err
	}
	typ.Elem = part.typ
	return &step{op: op, typ: typ, parts: []*step{part}}, nil
}

func (c compiler) union(n *avro.SchemaNode, namespace string) (*step, error) {
	s := &step{op: opUnion, typ: &datum.Type{Kind: datum.Union}}
	alike := map[look]int{}
	for i := range n.Branches {
		part, err := c.compile(&n.Branches[i], namespace)
		if err != nil {
			return nil, err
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
			branch.Name = c.nameOf(part, n.Branches[i].Type)
		}
		s.typ.Fields = append(s.typ.Fields, branch)
	}
	return s, nil
}

func (c compiler) nameOf(s *step, unnamed string) string {
	for name, named := range c {
		if named == s {
			return name
		}
	}
	return unnamed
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

var logicalTypes = map[string]datum.Type{
	"uuid":                   {Kind: datum.UUID},
	"date":                   {Kind: datum.Date},
	"time-millis":            {Kind: datum.Time, Unit: datum.Millis},
	"time-micros":            {Kind: datum.Time, Unit: datum.Micros},
	"timestamp-millis":       {Kind: datum.Timestamp, Unit: datum.Millis},
	"timestamp-micros":       {Kind: datum.Timestamp, Unit: datum.Micros},
	"timestamp-nanos":        {Kind: datum.Timestamp, Unit: datum.Nanos},
	"local-timestamp-millis": {Kind: datum.Timestamp, Unit: datum.Millis, Local: true},
	"local-timestamp-micros": {Kind: datum.Timestamp, Unit: datum.Micros, Local: true},
	"local-timestamp-nanos":  {Kind: datum.Timestamp, Unit: datum.Nanos, Local: true},
}

// annotate applies a logical type. As the specification says, one that is unknown or misplaced leaves the plain type.
func (s *step) annotate(n *avro.SchemaNode) error {
	switch logical, known := logicalTypes[n.LogicalType]; {
	case !n.OkLogicalType():
	case known:
		*s.typ = logical
	case n.LogicalType == "decimal" && n.Precision > maxPrecision:
		return fmt.Errorf("a decimal's precision of %d is over the limit of %d", n.Precision, maxPrecision)
	case n.LogicalType == "decimal":
		*s.typ = datum.Type{Kind: datum.Decimal, Precision: n.Precision, Scale: n.Scale}
		limit := datum.Pow10(n.Precision)
		size := limit.BitLen()/8 + 1
		s.highest = limit.FillBytes(make([]byte, size))
		s.lowest = limit.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*size)), limit).FillBytes(make([]byte, size))
	}
	return nil
}
