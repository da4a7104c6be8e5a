package protoplan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// Parts holds one copy of each type, field and message that has been compiled, so that the versions of a schema
// share all that they have in common. It is for one goroutine.
//
// A part is looked up after the parts inside it, which are then equal only if they are the same. So a message
// that contains itself equals no earlier one, and shares only its other fields.
type Parts struct {
	types    map[typeKey]*datum.Type
	enums    map[digest]*datum.Type
	oneofs   map[digest][]datum.Ref
	fields   map[fieldKey]*field
	messages map[digest]*message
	decimals map[decimalKey]*datum.Type
	size     int
}

type digest = [sha256.Size]byte

type typeKey struct {
	kind      datum.Kind
	key, elem *datum.Type
}

// A fieldKey holds all that a field's other members follow from.
type fieldKey struct {
	name    string
	number  protowire.Number
	index   datum.Ref
	kind    protoreflect.Kind
	typ     *datum.Type
	message *message
	rivals  *datum.Ref
}

// About how many bytes each thing takes, with its entry in a map.
const (
	partBytes   = 300
	memberBytes = 48 // a field's place in a message, or a symbol's in an enum
)

// NewParts returns an empty Parts.
func NewParts() *Parts {
	return &Parts{
		types: map[typeKey]*datum.Type{}, enums: map[digest]*datum.Type{}, oneofs: map[digest][]datum.Ref{},
		fields: map[fieldKey]*field{}, messages: map[digest]*message{}, decimals: map[decimalKey]*datum.Type{},
	}
}

// Size estimates the bytes that the parts take.
func (p *Parts) Size() int { return p.size }

// Compiler returns a Compiler for one more file.
func (p *Parts) Compiler() *Compiler {
	return &Compiler{
		parts: p, messages: map[use]*message{},
		oneofs: map[protoreflect.FullName][]datum.Ref{}, enums: map[protoreflect.FullName]*datum.Type{},
	}
}

// share returns the part that is held under a key. If there is none it makes one, of about size bytes.
func share[K comparable, V any](p *Parts, held map[K]V, key K, size int, create func() V) V {
	part, ok := held[key]
	if !ok {
		part = create()
		held[key], p.size = part, p.size+partBytes+size
	}
	return part
}

func (p *Parts) typeOf(k typeKey) *datum.Type {
	return share(p, p.types, k, 0, func() *datum.Type { return &datum.Type{Kind: k.kind, Key: k.key, Elem: k.elem} })
}

func (p *Parts) enum(values protoreflect.EnumValueDescriptors) *datum.Type {
	var text []byte
	for i := range values.Len() {
		text = fmt.Appendf(text, "%s=%d;", values.Get(i).Name(), values.Get(i).Number())
	}
	return share(p, p.enums, sha256.Sum256(text), len(text)+values.Len()*memberBytes, func() *datum.Type {
		t := &datum.Type{Kind: datum.Enum, Symbols: map[int64]string{}}
		for i := values.Len() - 1; i >= 0; i-- { // Of aliases, the first wins.
			t.Symbols[int64(values.Get(i).Number())] = string(values.Get(i).Name())
		}
		return t
	})
}

func (p *Parts) oneof(members []datum.Ref) []datum.Ref {
	return share(p, p.oneofs, sha256.Sum256(fmt.Append(nil, members)), 4*len(members), func() []datum.Ref { return members })
}

func (p *Parts) field(f field) *field {
	key := fieldKey{name: f.name, number: f.number, index: f.index, kind: f.kind, typ: f.typ, message: f.message}
	if len(f.rivals) > 0 {
		key.rivals = &f.rivals[0]
	}
	return share(p, p.fields, key, len(f.name), func() *field {
		own := f
		own.serial = uint32(len(p.fields))
		return &own
	})
}

func (p *Parts) message(name protoreflect.FullName, m *message) *message {
	text := fmt.Appendf(nil, "%s %d %t %d;", name, m.form, m.typ.Opaque, len(m.fields))
	for _, f := range m.fields {
		text = binary.AppendUvarint(text, uint64(f.serial))
	}
	for _, index := range m.zeros {
		text = binary.AppendUvarint(text, uint64(index))
	}
	return share(p, p.messages, sha256.Sum256(text), len(m.fields)*memberBytes+8*len(m.near), func() *message { return m })
}
