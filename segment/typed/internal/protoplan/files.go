package protoplan

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// A parsedFile is what Parse returns.
type parsedFile struct {
	protoreflect.FileDescriptor
	implied map[protoreflect.FullName]bool // see loader
}

// Parse compiles the file of a name. read gives a file's text, or its descriptor in base64 as a registry may, or fs.ErrNotExist.
// The files that registries take for granted need not be there, nor those that no field takes its type from.
func Parse(name string, read func(name string) (string, error)) (protoreflect.FileDescriptor, error) {
	l := newLoader()
	l.find = func(name string) (parser.Result, error) {
		text, err := read(name)
		if err != nil {
			return nil, err
		}
		return l.parseEither(name, text)
	}
	files, err := l.loadAll([]string{name})
	if err != nil {
		return nil, err
	}
	return &parsedFile{files[0], l.implied}, nil
}

// ErrNotASet is the error of ParseSet for any other kind of file.
var ErrNotASet = errors.New("it is not a Protobuf descriptor set")

// ParseSet returns the files of a descriptor set, as protoc -o writes it, that no other file in it imports.
func ParseSet(data []byte) ([]protoreflect.FileDescriptor, error) {
	l := newLoader()
	var set descriptorpb.FileDescriptorSet
	switch err := l.unmarshal(data, &set); {
	case err != nil && !errors.Is(err, errNoDescriptor):
		return nil, err
	case err != nil || len(set.GetFile()) == 0:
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
	l.find = func(name string) (parser.Result, error) {
		if file, ok := byName[name]; ok {
			return parser.ResultWithoutAST(file), nil
		}
		return nil, fmt.Errorf("the set lacks %s; make it with --include_imports: %w", name, fs.ErrNotExist)
	}
	return l.loadAll(names)
}

// A loader links files, each after its imports.
type loader struct {
	find    func(name string) (parser.Result, error)
	files   map[string]linker.File // nil while a file's imports are being loaded
	symbols linker.Symbols

	// An import that is not at hand is taken to be empty, since many only define options.
	absent    []string
	whyAbsent error // of the first

	// implied holds the messages that a text does not declare with the word message: groups, and the entries of map<> fields.
	implied map[protoreflect.FullName]bool

	tokens, parts, nameBytes int // of all files, for their limits
}

func newLoader() *loader {
	return &loader{files: map[string]linker.File{}, implied: map[protoreflect.FullName]bool{}}
}

func (l *loader) parseEither(name, text string) (parser.Result, error) {
	// Text that defines anything has a brace or a semicolon, which base64 does not.
	if binary, err := base64.StdEncoding.DecodeString(text); err == nil && len(binary) > 0 {
		var file descriptorpb.FileDescriptorProto
		if err := l.unmarshal(binary, &file); !errors.Is(err, errNoDescriptor) {
			file.Name = &name
			return parser.ResultWithoutAST(&file), err
		}
	}
	return l.parse(name, text)
}

func (l *loader) parse(name, text string) (parser.Result, error) {
	source, err := l.prepare(name, text)
	if err != nil {
		return nil, err
	}
	faults := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, bytes.NewReader(source), faults)
	if err != nil {
		return nil, err
	}
	return parser.ResultFromAST(tree, false, faults)
}

func (l *loader) loadAll(names []string) (files []protoreflect.FileDescriptor, err error) {
	defer func() {
		if cause := recover(); cause != nil { // The linker trusts a descriptor to be well formed.
			files, err = nil, fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	for _, name := range names {
		file, err := l.load(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if l.absent != nil && len(allMessages(files)) == 0 {
		return nil, l.withAbsent(errNoMessage)
	}
	return files, nil
}

var standardFiles = protocompile.WithStandardImports(protocompile.CompositeResolver{})

func (l *loader) load(name string) (file linker.File, err error) {
	if file, seen := l.files[name]; seen && file == nil {
		return nil, fmt.Errorf("%s imports itself, directly or through others", name)
	} else if seen {
		return file, nil
	}
	isImport := len(l.files) > 0
	l.files[name] = nil
	defer func() { l.files[name] = file }()

	parsed, err := l.find(name)
	if errors.Is(err, fs.ErrNotExist) {
		if standard, unknown := standardFiles.FindFileByPath(name); unknown == nil {
			return linker.NewFileRecursive(standard.Desc)
		}
		if text, ok := builtin(name); ok {
			parsed, err = l.parse(name, text)
		} else if isImport {
			l.absent, l.whyAbsent = append(l.absent, name), cmp.Or(l.whyAbsent, err)
			parsed, err = l.parse(name, "")
		}
	}
	if err != nil {
		return nil, err
	}
	return l.link(parsed)
}

func (l *loader) link(parsed parser.Result) (linker.File, error) {
	kept := essentials{loader: l, parsed: parsed, metas: map[*descriptorpb.FieldOptions]*descriptorpb.UninterpretedOption{}}
	if err := kept.file(); err != nil {
		return nil, err
	}
	var imports linker.Files
	for _, name := range parsed.FileDescriptorProto().GetDependency() {
		file, err := l.load(name)
		if err != nil {
			return nil, err
		}
		imports = append(imports, file)
	}
	faults := reporter.NewHandler(nil)
	file, err := linker.Link(parsed, imports, &l.symbols, faults)
	if err != nil {
		return nil, l.withAbsent(err)
	}
	if _, err := options.InterpretOptions(file, faults); err != nil {
		return nil, err
	}
	for _, entry := range kept.spelledOut {
		entry.Options = &descriptorpb.MessageOptions{MapEntry: new(true)}
	}
	for of, meta := range kept.metas {
		of.UninterpretedOption = append(of.UninterpretedOption, meta)
	}
	file.RemoveAST() // It is most of the memory, and was only for the places of errors.
	return file, nil
}

// withAbsent adds the imports that were not found to an error that they may have caused.
func (l *loader) withAbsent(err error) error {
	const most = 5
	switch len(l.absent) {
	case 0:
		return err
	case 1:
		return fmt.Errorf("%w; an import is missing: %w", err, l.whyAbsent)
	}
	return fmt.Errorf("%w; %d imports are missing, such as %q: %w", err, len(l.absent), l.absent[:min(len(l.absent), most)], l.whyAbsent)
}
