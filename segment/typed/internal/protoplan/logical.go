package protoplan

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// Kafka Connect's converter writes its dates, times and decimals as messages. This file tells them from others.

// logicalOf returns what a message stands for, or nil.
func logicalOf(md protoreflect.MessageDescriptor) *datum.Type {
	const int32Kind = protoreflect.Int32Kind
	switch {
	case is(md, "google.type.Date", int32Kind, int32Kind, int32Kind):
		return &datum.Type{Kind: datum.Date}
	case is(md, "google.type.TimeOfDay", int32Kind, int32Kind, int32Kind, int32Kind):
		return &datum.Type{Kind: datum.Time, Unit: datum.Nanos}
	}
	return nil
}

func isDecimal(md protoreflect.MessageDescriptor) bool {
	return is(md, "confluent.type.Decimal", protoreflect.BytesKind, protoreflect.Uint32Kind, protoreflect.Int32Kind)
}

// is reports whether a message has a name, and single fields of these kinds that are numbered from 1.
func is(md protoreflect.MessageDescriptor, name protoreflect.FullName, kinds ...protoreflect.Kind) bool {
	if md.FullName() != name || md.Fields().Len() != len(kinds) {
		return false
	}
	for i, kind := range kinds {
		if fd := md.Fields().Get(i); int(fd.Number()) != i+1 || fd.Kind() != kind || fd.IsList() {
			return false
		}
	}
	return true
}

type decimalKey struct {
	message          *datum.Type
	precision, scale string
}

// decimal returns the type of a field whose message is Confluent's decimal. Only the field's option gives one scale for all its values.
func (p *Parts) decimal(message *datum.Type, fd protoreflect.FieldDescriptor) *datum.Type {
	options, _ := fd.Options().(*descriptorpb.FieldOptions)
	i := slices.IndexFunc(options.GetUninterpretedOption(), isFieldMeta)
	if i < 0 {
		return message
	}
	params := paramsOf(options.GetUninterpretedOption()[i].GetAggregateValue())
	key := decimalKey{message, params["precision"], params["scale"]}
	return share(p, p.decimals, key, 0, func() *datum.Type {
		own := *message
		own.Logical = datum.DecimalOf(key.precision, key.scale)
		return &own
	})
}

func isFieldMeta(option *descriptorpb.UninterpretedOption) bool {
	name := option.GetName()
	return len(name) == 1 && strings.TrimPrefix(name[0].GetNamePart(), ".") == "confluent.field_meta"
}

// paramsOf reads the entries of a map in an option's text, such as params: [{key: "scale", value: "2"}].
func paramsOf(text string) map[string]string {
	params, entry, label := map[string]string{}, map[string]string{}, ""
	for _, token := range tokens(text) {
		switch token[0] {
		case ':':
		case '"', '\'':
			entry[label] = strings.Trim(token, token[:1])
		case '}', '>':
			params[entry["key"]] = entry["value"]
			clear(entry)
		default:
			label = token
		}
	}
	return params
}
