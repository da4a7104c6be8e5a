// Package protoplan compiles a Protobuf message's descriptor into a plan that decodes its wire format.
package protoplan

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A form is how a message's fields become a node.
type form uint8

const (
	asRecord    form = iota
	asEntry          // of a map: the key and the value are the node and the next
	asItsField       // a wrapper, Struct or ListValue: the node is its one field
	asUnion          // Value: the node is whichever field is set
	asTimestamp      // the node is microseconds
)

// A message decodes the messages of one type.
type message struct {
	form   form
	typ    *datum.Type
	fields []*field
	near   []*field                    // by number, for the usual small ones
	far    map[protowire.Number]*field // the rest
	zeros  []datum.Ref                 // the fields that are zero, not null, when they are absent
}

const nearNumbers = 2048

type field struct {
	name   string
	number protowire.Number
	serial uint32 // among its [Parts]
	index  datum.Ref
	kind   protoreflect.Kind
	wire   protowire.Type
	typ    *datum.Type

	list, isMap bool
	message     *message    // of a message, a group or a map's entry
	rivals      []datum.Ref // the other fields of its oneof
}

// A Plan is a [datum.Plan].
type Plan struct {
	root  *message
	Place Place // set only by [Compile]
}

// Type implements datum.Plan.
func (p *Plan) Type() *datum.Type { return p.root.typ }

// Compile makes the plan for one type of message.
func Compile(md protoreflect.MessageDescriptor) *Plan {
	p := NewParts().Compiler().Compile(md)
	p.Place = placeOf(md)
	return p
}

// A Compiler makes plans for the messages of one file and its imports. They keep no descriptor.
type Compiler struct {
	parts    *Parts
	messages map[use]*message
	oneofs   map[protoreflect.FullName][]datum.Ref
	enums    map[protoreflect.FullName]*datum.Type
}

type use struct {
	name protoreflect.FullName
	form form
}

// Compile makes the plan for one type of message.
func (c *Compiler) Compile(md protoreflect.MessageDescriptor) *Plan {
	return &Plan{root: c.message(md, false)}
}

func (c *Compiler) message(md protoreflect.MessageDescriptor, inMap bool) *message {
	u := use{md.FullName(), formOf(md)}
	if inMap {
		u.form = asEntry
	}
	if m, ok := c.messages[u]; ok {
		return m
	}
	count := md.Fields().Len()
	m := &message{form: u.form, typ: &datum.Type{Kind: datum.Record}, fields: make([]*field, 0, count)}
	c.messages[u] = m
	fields, numbers := make([]datum.Field, count), make([]int32, count)
	for i := range count {
		fd := md.Fields().Get(i)
		f := c.field(fd)
		m.add(f)
		if !fd.HasPresence() || m.form != asRecord && f.message == nil {
			m.zeros = append(m.zeros, f.index)
		}
		fields[i], numbers[i] = datum.Field{Name: f.name, Type: f.typ}, int32(f.number)
	}
	switch m.form {
	case asItsField:
		*m.typ = *fields[0].Type
	case asTimestamp:
		*m.typ = datum.Type{Kind: datum.Timestamp, Unit: datum.Micros}
	case asUnion:
		for i := range fields {
			fields[i].Name = ""
		}
		fields[0].Type = &datum.Type{Kind: datum.Null}
		*m.typ = datum.Type{Kind: datum.Union, Fields: fields}
	default:
		m.typ.Fields, m.typ.Numbers, m.typ.Message, m.typ.Logical = fields, numbers, string(md.FullName()), logicalOf(md)
	}
	m.typ.Opaque = isOpaque(md)
	c.messages[u] = c.parts.message(md.FullName(), m)
	return c.messages[u]
}

func (m *message) add(f *field) {
	// A few fields with high numbers must not cost a long table.
	if m.fields = append(m.fields, f); int(f.number) >= min(nearNumbers, 256+16*cap(m.fields)) {
		if m.far == nil {
			m.far = map[protowire.Number]*field{}
		}
		m.far[f.number] = f
		return
	}
	if missing := int(f.number) + 1 - len(m.near); missing > 0 {
		m.near = append(m.near, make([]*field, missing)...)
	}
	m.near[f.number] = f
}

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.near) {
		return m.near[number]
	}
	return m.far[number]
}

func (c *Compiler) field(fd protoreflect.FieldDescriptor) *field {
	f := field{name: string(fd.Name()), number: fd.Number(), index: datum.Ref(fd.Index()), kind: fd.Kind(), wire: scalars[fd.Kind()].wire}
	switch md := fd.Message(); {
	case md != nil:
		f.isMap = fd.Cardinality() == protoreflect.Repeated && isEntry(md)
		f.message = c.message(md, f.isMap)
		if f.typ = f.message.typ; isDecimal(md) {
			f.typ = c.parts.decimal(f.typ, fd)
		}
	case fd.Enum() != nil:
		f.typ = c.enum(fd.Enum())
	default:
		f.typ = c.parts.typeOf(typeKey{kind: scalars[fd.Kind()].kind})
	}
	switch f.list = fd.Cardinality() == protoreflect.Repeated && !f.isMap; {
	case f.isMap:
		// Not from the entry's fields, which are not all there yet if its value contains this map.
		entry := fd.Message().Fields()
		f.typ = c.parts.typeOf(typeKey{datum.Map, c.field(entry.Get(0)).typ, c.field(entry.Get(1)).typ})
	case f.list:
		f.typ = c.parts.typeOf(typeKey{kind: datum.List, elem: f.typ})
	}
	if oneof := fd.ContainingOneof(); oneof != nil && oneof.Fields().Len() > 1 {
		f.rivals = c.rivals(oneof, f.index)
	}
	return c.parts.field(f)
}

func (c *Compiler) enum(ed protoreflect.EnumDescriptor) *datum.Type {
	if _, ok := c.enums[ed.FullName()]; !ok {
		c.enums[ed.FullName()] = c.parts.enum(ed.Values())
	}
	return c.enums[ed.FullName()]
}

// rivals returns the other fields of a oneof. All its fields are listed twice over, so each one's rivals are a stretch of one list.
func (c *Compiler) rivals(oneof protoreflect.OneofDescriptor, own datum.Ref) []datum.Ref {
	count := oneof.Fields().Len()
	twice, ok := c.oneofs[oneof.FullName()]
	if !ok {
		for i := range count {
			twice = append(twice, datum.Ref(oneof.Fields().Get(i).Index()))
		}
		slices.Sort(twice)
		twice = c.parts.oneof(append(twice, twice...))
		c.oneofs[oneof.FullName()] = twice
	}
	i, _ := slices.BinarySearch(twice[:count], own)
	return twice[i+1 : i+count]
}

var scalars = map[protoreflect.Kind]struct {
	wire protowire.Type
	kind datum.Kind
}{
	protoreflect.BoolKind:     {protowire.VarintType, datum.Bool},
	protoreflect.EnumKind:     {protowire.VarintType, datum.Enum},
	protoreflect.Int32Kind:    {protowire.VarintType, datum.Int32},
	protoreflect.Sint32Kind:   {protowire.VarintType, datum.Int32},
	protoreflect.Uint32Kind:   {protowire.VarintType, datum.Int64},
	protoreflect.Int64Kind:    {protowire.VarintType, datum.Int64},
	protoreflect.Sint64Kind:   {protowire.VarintType, datum.Int64},
	protoreflect.Uint64Kind:   {protowire.VarintType, datum.Uint64},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, datum.Int32},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, datum.Int64},
	protoreflect.FloatKind:    {protowire.Fixed32Type, datum.Float},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, datum.Int64},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, datum.Uint64},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, datum.Double},
	protoreflect.StringKind:   {protowire.BytesType, datum.String},
	protoreflect.BytesKind:    {protowire.BytesType, datum.Bytes},
	protoreflect.MessageKind:  {protowire.BytesType, datum.Record},
	protoreflect.GroupKind:    {protowire.StartGroupType, datum.Record},
}
