package protoplan

import (
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

func strictly(_, text string) (protocompile.SearchResult, error) {
	return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
}

// leniently takes text as Confluent's registry prints it: a map spelled out as a list of entries
// with the option map_entry, and custom options whose definitions are not imported.
func leniently(name, text string) (protocompile.SearchResult, error) {
	faults := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), faults)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	parsed, err := parser.ResultFromAST(tree, false, faults)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	file := parsed.FileDescriptorProto()
	err = protorange.Range(file.ProtoReflect(), func(path protopath.Values) error {
		if m, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			settleOptions(m)
		}
		return nil
	})
	return protocompile.SearchResult{Proto: file}, err
}

// settleOptions drops the custom options from a descriptor's options, since none changes the wire format.
func settleOptions(m protoreflect.Message) {
	field := m.Descriptor().Fields().ByName("uninterpreted_option")
	if field == nil || !m.Has(field) {
		return
	}
	options, kept := m.Mutable(field).List(), 0
	for i := range options.Len() {
		option := options.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption)
		if message, ok := m.Interface().(*descriptorpb.MessageOptions); ok && option.GetName()[0].GetNamePart() == "map_entry" {
			message.MapEntry = new(option.GetIdentifierValue() == "true")
		} else if !slices.ContainsFunc(option.GetName(), (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension) {
			options.Set(kept, options.Get(i))
			kept++
		}
	}
	options.Truncate(kept)
}
