// Package protoplan compiles a Protobuf message's descriptor into a plan that decodes its wire format.
package protoplan

import (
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
	name  string
	index datum.Ref
	kind  protoreflect.Kind
	wire  protowire.Type
	typ   *datum.Type

	list, isMap bool
	message     *message    // of a message, a group or a map's entry
	rivals      []datum.Ref // the other fields of its oneof
}

// A Plan is a [datum.Plan].
type Plan struct{ root *message }

// Type implements datum.Plan.
func (p *Plan) Type() *datum.Type { return p.root.typ }

// Compile makes the plan for one type of message.
func Compile(md protoreflect.MessageDescriptor) *Plan { return &Plan{compiler{}.message(md, false)} }

type compiler map[use]*message

type use struct {
	name protoreflect.FullName
	form form
}

func (c compiler) message(md protoreflect.MessageDescriptor, inMap bool) *message {
	u := use{md.FullName(), formOf(md)}
	if inMap {
		u.form = asEntry
	}
	if m, ok := c[u]; ok {
		return m
	}
	m := &message{form: u.form, typ: &datum.Type{Kind: datum.Record}, far: map[protowire.Number]*field{}}
	c[u] = m
	var fields []datum.Field
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		f := c.field(fd)
		m.add(fd.Number(), f)
		if !fd.HasPresence() || m.form != asRecord && f.message == nil {
			m.zeros = append(m.zeros, f.index)
		}
		fields = append(fields, datum.Field{Name: f.name, Type: f.typ})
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
		m.typ.Fields = fields
	}
	m.typ.Opaque = isOpaque(md)
	return m
}

func (m *message) add(number protowire.Number, f *field) {
	m.fields = append(m.fields, f)
	if number >= nearNumbers {
		m.far[number] = f
		return
	}
	if missing := int(number) + 1 - len(m.near); missing > 0 {
		m.near = append(m.near, make([]*field, missing)...)
	}
	m.near[number] = f
}

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.near) {
		return m.near[number]
	}
	return m.far[number]
}

func (c compiler) field(fd protoreflect.FieldDescriptor) *field {
	scalar := scalars[fd.Kind()]
	f := &field{
		name: string(fd.Name()), index: datum.Ref(fd.Index()), kind: fd.Kind(), wire: scalar.wire,
		typ: &datum.Type{Kind: scalar.kind},
	}
	if md := fd.Message(); md != nil {
		f.isMap = fd.Cardinality() == protoreflect.Repeated && isEntry(md)
		f.message = c.message(md, f.isMap)
		f.typ = f.message.typ
	}
	f.list = fd.Cardinality() == protoreflect.Repeated && !f.isMap
	if ed := fd.Enum(); ed != nil {
		f.typ.Symbols = map[int64]string{}
		for i := ed.Values().Len() - 1; i >= 0; i-- { // Of aliases, the first wins.
			v := ed.Values().Get(i)
			f.typ.Symbols[int64(v.Number())] = string(v.Name())
		}
	}
	switch {
	case f.isMap:
		// Not from the entry's fields, which are not all there yet if its value contains this map.
		entry := fd.Message().Fields()
		f.typ = &datum.Type{Kind: datum.Map, Key: c.field(entry.Get(0)).typ, Elem: c.field(entry.Get(1)).typ}
	case f.list:
		f.typ = &datum.Type{Kind: datum.List, Elem: f.typ}
	}
	if oneof := fd.ContainingOneof(); oneof != nil {
		for i := range oneof.Fields().Len() {
			if rival := oneof.Fields().Get(i).Index(); rival != fd.Index() {
				f.rivals = append(f.rivals, datum.Ref(rival))
			}
		}
	}
	return f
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
