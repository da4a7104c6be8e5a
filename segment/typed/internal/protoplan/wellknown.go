package protoplan

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	_ "google.golang.org/protobuf/types/known/structpb" // The forms' own descriptors, for formOf.
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

const wellKnown protoreflect.FullName = "google.protobuf"

var forms = map[protoreflect.Name]form{
	"Timestamp": asTimestamp, "Value": asUnion, "Struct": asItsField, "ListValue": asItsField,
	"BoolValue": asItsField, "StringValue": asItsField, "BytesValue": asItsField,
	"Int32Value": asItsField, "Int64Value": asItsField, "UInt32Value": asItsField, "UInt64Value": asItsField,
	"FloatValue": asItsField, "DoubleValue": asItsField,
}

// formOf does not go by the name alone, since any schema can define a google.protobuf.Timestamp of its own.
func formOf(md protoreflect.MessageDescriptor) form {
	form, special := forms[md.Name()]
	if !special || md.FullName().Parent() != wellKnown {
		return asRecord
	}
	known, err := protoregistry.GlobalTypes.FindMessageByName(md.FullName())
	if err != nil || !sameFields(md.Fields(), known.Descriptor().Fields()) {
		return asRecord
	}
	return form
}

// isEntry checks the option's word, which a schema can give to any message.
func isEntry(md protoreflect.MessageDescriptor) bool {
	fields := md.Fields()
	if !md.IsMapEntry() || fields.Len() != 2 {
		return false
	}
	key, value := fields.Get(0), fields.Get(1)
	keyKinds := []datum.Kind{datum.Bool, datum.Int32, datum.Int64, datum.Uint64, datum.String}
	return key.Number() == 1 && value.Number() == 2 && slices.Contains(keyKinds, scalars[key.Kind()].kind) &&
		key.Cardinality() != protoreflect.Repeated && value.Cardinality() != protoreflect.Repeated &&
		key.ContainingOneof() == nil && value.ContainingOneof() == nil && (value.Message() == nil || !value.Message().IsMapEntry())
}

func sameFields(a, b protoreflect.FieldDescriptors) bool {
	if a.Len() != b.Len() {
		return false
	}
	for i := range a.Len() {
		x, y := a.Get(i), b.Get(i)
		if x.Number() != y.Number() || x.Kind() != y.Kind() || x.IsList() != y.IsList() || x.IsMap() != y.IsMap() {
			return false
		}
	}
	return true
}

func isOpaque(md protoreflect.MessageDescriptor) bool {
	name := md.Name()
	return md.FullName().Parent() == wellKnown && (name == "Any" || name == "Struct" || name == "ListValue")
}
