package protoplan

import (
	"fmt"
	"slices"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// maxNameBytes limits the sum of all full names. The linker spells each out, so one long name would count for all that is inside it.
const maxNameBytes = 64 << 20

// An essentials cuts one file down to what decides the wire format, and checks that. The rest is
// where registries differ from protoc: they take options that nothing defines, and names that clash in JSON.
type essentials struct {
	*loader
	parsed parser.Result

	// spelledOut holds the entries of maps that the text has as messages, as Confluent's registry
	// prints them. The linker forbids that, so they get their option map_entry after it has run.
	spelledOut []*descriptorpb.DescriptorProto

	// metas are the fields' options confluent.field_meta, which are put back unread after the linker has run.
	metas map[*descriptorpb.FieldOptions]*descriptorpb.UninterpretedOption
}

func (e *essentials) file() error {
	file := e.parsed.FileDescriptorProto()
	file.Service, file.Extension = nil, nil
	if file.GetEdition() == descriptorpb.Edition_EDITION_2024 {
		file.Edition = descriptorpb.Edition_EDITION_2023.Enum() // See prepare.
	}
	if file.Options != nil {
		file.Options.UninterpretedOption = slices.DeleteFunc(file.Options.UninterpretedOption, isIdle)
	}
	return e.scope(protoreflect.FullName(file.GetPackage()), file.GetMessageType(), file.GetEnumType())
}

func (e *essentials) scope(name protoreflect.FullName, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) error {
	e.nameBytes += len(name) * (len(messages) + len(enums))
	for _, enum := range enums {
		enum.Options = nil
		for _, value := range enum.GetValue() {
			value.Options = nil
		}
		e.nameBytes += (len(name) + len(enum.GetName())) * len(enum.GetValue())
	}
	if e.nameBytes > maxNameBytes {
		return fmt.Errorf("%s: its full names are together over the limit of %d MiB", e.parsed.FileNode().Name(), maxNameBytes>>20)
	}
	for _, m := range messages {
		if err := e.message(name.Append(protoreflect.Name(m.GetName())), m); err != nil {
			return err
		}
	}
	return nil
}

func (e *essentials) message(name protoreflect.FullName, m *descriptorpb.DescriptorProto) error {
	if _, written := e.parsed.MessageNode(m).(*ast.MessageNode); !written && e.parsed.AST() != nil {
		e.implied[name] = true
	}
	m.Extension, m.ExtensionRange = nil, nil
	if m.Options != nil {
		if slices.ContainsFunc(m.Options.UninterpretedOption, saysMapEntry) {
			e.spelledOut = append(e.spelledOut, m)
		}
		m.Options.UninterpretedOption = slices.DeleteFunc(m.Options.UninterpretedOption, isIdle)
	}
	for _, oneof := range m.GetOneofDecl() {
		oneof.Options = nil
	}
	taken := map[int32]bool{}
	for _, f := range m.GetField() {
		if f.Options != nil {
			if i := slices.IndexFunc(f.Options.UninterpretedOption, isFieldMeta); i >= 0 {
				e.metas[f.Options] = f.Options.UninterpretedOption[i]
			}
			f.Options.UninterpretedOption = slices.DeleteFunc(f.Options.UninterpretedOption, isIdle)
		}
		switch {
		case taken[f.GetNumber()] || f.GetNumber() < 1:
			return e.fault(name, f, fmt.Sprintf("its number %d is taken, or is below 1", f.GetNumber()))
		case f.OneofIndex != nil && (f.GetOneofIndex() < 0 || int(f.GetOneofIndex()) >= len(m.GetOneofDecl())):
			return e.fault(name, f, "its oneof is not declared")
		}
		taken[f.GetNumber()] = true
	}
	e.nameBytes += len(name) * (len(m.GetField()) + len(m.GetOneofDecl()))
	return e.scope(name, m.GetNestedType(), m.GetEnumType())
}

func (e *essentials) fault(message protoreflect.FullName, f *descriptorpb.FieldDescriptorProto, what string) error {
	return fmt.Errorf("%s: field %s.%s: %s", e.parsed.FileNode().NodeInfo(e.parsed.FieldNode(f)).Start(), message, f.GetName(), what)
}

// nameOf returns an option's name, or "" for a custom one.
func nameOf(option *descriptorpb.UninterpretedOption) (name string) {
	for _, part := range option.GetName() {
		if part.GetIsExtension() || len(option.GetName()) > 2 {
			return ""
		}
		name += "." + part.GetNamePart()
	}
	return name
}

func saysMapEntry(option *descriptorpb.UninterpretedOption) bool {
	return nameOf(option) == ".map_entry" && option.GetIdentifierValue() == "true"
}

// isIdle reports whether an option has no bearing on how values are encoded.
func isIdle(option *descriptorpb.UninterpretedOption) bool {
	switch nameOf(option) {
	case ".packed", ".features", ".features.field_presence", ".features.message_encoding", ".features.repeated_field_encoding":
		return false
	}
	return true
}
