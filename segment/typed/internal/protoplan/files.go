package protoplan

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Parse compiles the file of a name. read gives a file's text, or its descriptor in base64 as a
// registry may, or fs.ErrNotExist. The files that registries take for granted need not be there.
func Parse(name string, read func(name string) (string, error)) (protoreflect.FileDescriptor, error) {
	file, err := parse(name, read, strictly)
	if err != nil && strings.Contains(err.Error(), "option") {
		if file, err := parse(name, read, leniently); err == nil {
			return file, nil
		}
	}
	return file, err
}

func parse(name string, read func(string) (string, error), source func(name, text string) (protocompile.SearchResult, error)) (protoreflect.FileDescriptor, error) {
	files, err := link(func(name string) (protocompile.SearchResult, error) {
		text, err := read(name)
		if err != nil {
			return protocompile.SearchResult{}, err
		}
		// Text that defines anything has a brace or a semicolon, which base64 does not.
		var file descriptorpb.FileDescriptorProto
		if binary, err := base64.StdEncoding.DecodeString(text); err == nil && len(binary) > 0 && proto.Unmarshal(binary, &file) == nil {
			file.Name = &name
			return protocompile.SearchResult{Proto: &file}, nil
		}
		return source(name, text)
	}, name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// ErrNotASet is the error of ParseSet for any other kind of file.
var ErrNotASet = errors.New("it is not a Protobuf descriptor set")

// ParseSet returns the files of a descriptor set, as protoc -o writes it, that no other file in it imports.
func ParseSet(data []byte) ([]protoreflect.FileDescriptor, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil || len(set.GetFile()) == 0 {
		return nil, ErrNotASet
	}
	byName, imported := map[string]*descriptorpb.FileDescriptorProto{}, map[string]bool{}
	for _, file := range set.GetFile() {
		byName[file.GetName()] = file
		for _, name := range file.GetDependency() {
			imported[name] = true
		}
	}
	var names []string
	for _, file := range set.GetFile() {
		if !imported[file.GetName()] {
			names = append(names, file.GetName())
		}
	}
	return link(func(name string) (protocompile.SearchResult, error) {
		if file, ok := byName[name]; ok {
			return protocompile.SearchResult{Proto: file}, nil
		}
		return protocompile.SearchResult{}, fmt.Errorf("the set lacks %s; make it with --include_imports: %w", name, fs.ErrNotExist)
	}, names...)
}

func link(find protocompile.ResolverFunc, names ...string) ([]protoreflect.FileDescriptor, error) {
	withBuiltin := protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		found, err := find(name)
		if text, ok := builtin(name); ok && errors.Is(err, fs.ErrNotExist) {
			return strictly(name, text)
		}
		nameForJSON(found.Proto.GetMessageType())
		return found, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(withBuiltin), MaxParallelism: 1}
	linked, err := compiler.Compile(context.Background(), names...)
	if err != nil {
		return nil, err
	}
	files := make([]protoreflect.FileDescriptor, len(linked))
	for i, file := range linked {
		files[i] = file
	}
	return files, nil
}

// nameForJSON fills in what Python's descriptors leave out. The compiler would take the empty names for a conflict.
func nameForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.GetField() {
			if f.JsonName == nil {
				f.JsonName = f.Name
			}
		}
		nameForJSON(m.GetNestedType())
	}
}
