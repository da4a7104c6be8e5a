// Package jsonplan compiles a JSON Schema into a plan that decodes JSON. Only the schema's types
// count: a value that breaks a rule such as required or minimum still has its columns.
package jsonplan

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-faster/jx"

	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/jsondoc"
)

// These bound the work of compiling: definitions that each use the next twice double it at every level.
const (
	maxVisits   = 200_000
	maxGathered = 1000
	maxTangled  = 4000 // fields of a schema with recursion, past which less of it is nested
)

var errTangled = errors.New("too many fields")

// A part is a JSON value in a schema.
type part = jsondoc.Value

// A step decodes the values of one type.
type step struct {
	typ   *datum.Type
	parts []*step // fields, or the one type of the items

	// Of a record's fields.
	byName  map[string]int
	labels  []string       // "name":
	follows []atomic.Int32 // which came first in the latest record, and then which after each
}

// A Plan is a [datum.Plan].
type Plan struct{ root *step }

// Type implements datum.Plan.
func (p *Plan) Type() *datum.Type { return p.root.typ }

// Compile takes the schema of a name. read gives its text, and that of any other that it refers to.
func Compile(name string, read func(name string) (string, error)) (*Plan, error) {
	return CompileFrom(jsondoc.Shelf{Read: read}, name)
}

// CompileFrom takes the schema of a name on a shelf.
func CompileFrom(shelf jsondoc.Shelf, name string) (*Plan, error) {
	c := compiler{library: newLibrary(shelf), types: map[*part][]string{}}
	text, err := shelf.Read(name)
	if err != nil {
		return nil, err
	}
	doc, err := c.add(name, text)
	if err != nil {
		return nil, err
	}
	// By the standard any object is a schema, but one with no keyword is a sample record given by mistake.
	if len(doc.Names) > 0 && !slices.ContainsFunc(doc.Names, isKeyword) {
		return nil, doc.Errorf("this is no JSON Schema: it has neither a type nor properties")
	}
	// Schemas that each hold the others have a field for every order in which they can nest.
	for c.nesting = datum.MaxDepth; ; c.nesting /= 2 {
		c.visits, c.fields = 0, 0
		root, err := c.compile(doc)
		if !errors.Is(err, errTangled) {
			return &Plan{root}, err
		}
	}
}

func isKeyword(name string) bool {
	return strings.HasPrefix(name, "$") || slices.Contains(strings.Fields(
		"type properties additionalProperties patternProperties items enum const allOf anyOf oneOf not if required definitions title description"), name)
}

type compiler struct {
	library
	types                   map[*part][]string // what typesOf has returned, since a long enum may be used many times
	within                  [][]*part          // the members of each schema that the one at hand is inside of
	visits, fields, nesting int
	recursive               bool // some schema is inside itself
}

// An outline is what a schema says about its type, together with all that it refers to.
type outline struct {
	types      []string // without null
	format     string
	names      []string // of the properties
	properties map[string]*part
	values     *part // additionalProperties
	items      *part
	patterned  bool // it has patternProperties
	gathered   []*part
}

// jsonText returns the step for a value of any type.
func jsonText() *step { return &step{typ: &datum.Type{Kind: datum.JSON}} }

func (c *compiler) compile(p *part) (*step, error) {
	if p == nil {
		return jsonText(), nil
	}
	o := outline{properties: map[string]*part{}}
	if err := c.gather(&o, p); err != nil {
		return nil, err
	}
	// Two schemas that only share a base differ in their members, so that is no recursion.
	members := o.members()
	recursive := slices.ContainsFunc(c.within, func(outer []*part) bool { return slices.Equal(outer, members) })
	c.within = append(c.within, members)
	defer func() { c.within = c.within[:len(c.within)-1] }()

	recursive = recursive && len(members) > 0
	c.recursive = c.recursive || recursive
	if c.fields++; c.recursive && c.fields > maxTangled && c.nesting > 1 {
		return nil, errTangled
	}
	switch kind := o.kind(); {
	case recursive || len(members) > 0 && len(c.within) > c.nesting:
		return jsonText(), nil
	case kind == datum.Record:
		return c.record(&o)
	case kind == datum.List:
		return c.collection(&datum.Type{Kind: kind}, o.items)
	case kind == datum.Map:
		return c.collection(&datum.Type{Kind: kind, Key: &datum.Type{Kind: datum.String}}, o.values)
	case kind == datum.Timestamp:
		return &step{typ: &datum.Type{Kind: kind, Unit: datum.Micros}}, nil
	default:
		return &step{typ: &datum.Type{Kind: kind, Logical: o.logical(kind), OnlyNull: o.types != nil && len(o.types) == 0}}, nil
	}
}

// logical returns what a value stands for, if the schema is from Kafka Connect's converter. That puts the type's name in the title.
func (o *outline) logical(kind datum.Kind) *datum.Type {
	for _, p := range o.gathered {
		name, parameters := p.Get("title").Text(), p.Get("connect.parameters")
		if name == datum.ConnectDecimal && (kind == datum.Double || kind == datum.String) {
			return datum.DecimalOf(parameters.Get("connect.decimal.precision").Text(), parameters.Get("scale").Text())
		}
		if typ := datum.ConnectType(name, kind); typ != nil {
			return typ
		}
		if typ := datum.ConnectType(name, datum.Int32); typ != nil && kind == datum.Int64 { // JSON has one kind of integer.
			return typ
		}
	}
	return nil
}

// members returns the schemas of what a value holds.
func (o *outline) members() (members []*part) {
	for _, name := range o.names {
		members = append(members, o.properties[name])
	}
	return slices.DeleteFunc(append(members, o.values, o.items), func(p *part) bool { return p == nil })
}

func (o *outline) kind() datum.Kind {
	var only string
	switch {
	case len(o.types) == 1:
		only = o.types[0]
	case slices.Equal(o.types, []string{"integer", "number"}):
		only = "number"
	case o.types == nil && len(o.names) > 0:
		only = "object"
	}
	switch {
	case only == "object" && len(o.names) > 0:
		return datum.Record
	case only == "object" && o.values.IsObject() && !o.patterned:
		return datum.Map
	case only == "string" && o.format == "date-time":
		return datum.Timestamp
	case only == "string" && o.format == "date":
		return datum.Date
	case only == "":
		return datum.JSON
	}
	return kinds[only]
}

var kinds = map[string]datum.Kind{
	"null": datum.JSON, "object": datum.JSON, "array": datum.List,
	"boolean": datum.Bool, "integer": datum.Int64, "number": datum.Double, "string": datum.String,
}

// newRecord returns the step for a record that is to have n fields.
func newRecord(n int) *step {
	return &step{typ: &datum.Type{Kind: datum.Record}, byName: map[string]int{}, follows: make([]atomic.Int32, n+1)}
}

func (s *step) addField(name string, part *step) {
	var label jx.Writer
	label.FieldStart(name)
	s.byName[name] = len(s.parts)
	s.parts, s.labels = append(s.parts, part), append(s.labels, label.String())
	s.typ.Fields = append(s.typ.Fields, datum.Field{Name: name, Type: part.typ})
}

func (c *compiler) record(o *outline) (*step, error) {
	s := newRecord(len(o.names))
	for _, name := range o.names {
		part, err := c.compile(o.properties[name])
		if err != nil {
			return nil, err
		}
		s.addField(name, part)
	}
	return s, nil
}

func (c *compiler) collection(typ *datum.Type, items *part) (*step, error) {
	part, err := c.compile(items)
	if err != nil {
		return nil, err
	}
	typ.Elem = part.typ
	return &step{typ: typ, parts: []*step{part}}, nil
}

// gather adds to o what p says, and what the schemas say that p must also match. The first word on each matter stands.
func (c *compiler) gather(o *outline, p *part) error {
	if c.visits++; c.visits > maxVisits {
		return p.Errorf("the schema expands to more than %d parts", maxVisits)
	}
	if _, isBool := p.Token.(bool); !isBool && !p.IsObject() {
		return p.Errorf(`a schema must be an object, such as {"type": "string"}`)
	}
	if slices.Contains(o.gathered, p) {
		return nil
	}
	if o.gathered = append(o.gathered, p); len(o.gathered) > maxGathered {
		return p.Errorf("the schema is made of more than %d others", maxGathered)
	}

	others, err := c.alsoMatched(p)
	if err == nil {
		err = c.readType(o, p)
	}
	for _, other := range others {
		if err == nil {
			err = c.gather(o, other)
		}
	}
	if err != nil {
		return err
	}
	return o.readMembers(p)
}

// alsoMatched returns the target of $ref, the schemas of allOf, and that of an anyOf or oneOf whose only other choice is null.
func (c *compiler) alsoMatched(p *part) (others []*part, err error) {
	if ref := p.Get("$ref"); ref != nil {
		target, err := c.resolve(ref)
		if err != nil {
			return nil, err
		}
		others = append(others, target)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		list := p.Get(keyword)
		if list == nil {
			continue
		}
		if !list.IsArray() {
			return nil, list.Errorf("%s must be a list of schemas", keyword)
		}
		choices := slices.DeleteFunc(slices.Clone(list.Children), func(choice *part) bool { return choice.Get("type").Text() == "null" })
		if keyword == "allOf" || len(choices) == 1 {
			others = append(others, choices...)
		}
	}
	return others, nil
}

func (c *compiler) readType(o *outline, p *part) (err error) {
	types, known := c.types[p]
	if !known {
		if types, err = typesOf(p); err != nil {
			return err
		}
		c.types[p] = types
	}
	if o.types == nil {
		o.types = types
	}
	if o.format == "" {
		o.format = p.Get("format").Text()
	}
	return nil
}

// typesOf returns the types other than null that p itself allows, or nil if it does not say.
func typesOf(p *part) (types []string, _ error) {
	if t := p.Get("type"); t != nil {
		names := []*part{t}
		if t.IsArray() {
			names = t.Children
		}
		for _, name := range names {
			if _, ok := kinds[name.Text()]; !ok {
				return nil, name.Errorf("a type must be object, array, string, integer, number, boolean or null")
			}
			types = append(types, name.Text())
		}
	} else if values := p.Get("enum"); values.IsArray() {
		for _, value := range values.Children {
			types = append(types, typeOf(value))
		}
	} else if value := p.Get("const"); value != nil {
		types = append(types, typeOf(value))
	}
	slices.Sort(types)
	return slices.DeleteFunc(slices.Compact(types), func(t string) bool { return t == "null" }), nil
}

func typeOf(value *part) string {
	switch token := value.Token.(type) {
	case nil:
		return "null"
	case string:
		return "string"
	case bool:
		return "boolean"
	case json.Number:
		if _, err := wholeNumber([]byte(token)); err == nil {
			return "integer"
		}
		return "number"
	}
	if value.IsArray() {
		return "array"
	}
	return "object"
}

func (o *outline) readMembers(p *part) error {
	if properties := p.Get("properties"); properties != nil {
		if !properties.IsObject() {
			return properties.Errorf("properties must be an object, with a schema for each name")
		}
		for i, name := range properties.Names {
			if len(name) > datum.MaxPath {
				return properties.Children[i].Errorf("its name is over the limit of %d bytes", datum.MaxPath)
			}
			if err := properties.Children[i].CheckEncoding(name); err != nil {
				return err
			}
			if o.properties[name] == nil {
				o.names, o.properties[name] = append(o.names, name), properties.Children[i]
			}
		}
	}
	if o.values == nil {
		o.values = p.Get("additionalProperties")
	}
	// A tuple's elements differ in type.
	if items := p.Get("items"); o.items == nil && !items.IsArray() && p.Get("prefixItems") == nil {
		o.items = items
	}
	o.patterned = o.patterned || p.Get("patternProperties") != nil
	return nil
}
