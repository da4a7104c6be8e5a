package schema

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/klease-io/klease/segment/typed/internal/avroplan"
	"github.com/klease-io/klease/segment/typed/internal/jsonplan"
	"github.com/klease-io/klease/segment/typed/internal/protoplan"
)

// Load compiles a file, whose extension tells its kind. message is for Protobuf. An error starts with the file.
func Load(file, message string) (*Decoder, error) {
	dir, name := filepath.Split(file)
	d, err := (&folder{dir: dir}).load(name, message)
	switch {
	case err == nil:
		return d, nil
	case strings.HasPrefix(err.Error(), name+":"):
		return nil, fmt.Errorf("%s%w", dir, err)
	}
	return nil, fmt.Errorf("%s: %w", file, err)
}

// A folder reads a schema's file, and those beside it that it refers to.
type folder struct {
	dir  string
	size int
}

func (f *folder) load(name, message string) (*Decoder, error) {
	extension := strings.ToLower(filepath.Ext(name))
	if message != "" && (extension == ".json" || extension == ".avsc") {
		return nil, errors.New("only a Protobuf schema has messages to choose from")
	}
	switch extension {
	case ".json":
		plan, err := jsonplan.Compile(name, f.text)
		if err == nil {
			return newDecoder(JSON, plan)
		}
		if _, notAvro := f.avro(name); notAvro == nil {
			err = fmt.Errorf("%w; this looks like Avro, whose files end in .avsc", err)
		}
		return nil, err
	case ".avsc":
		return f.avro(name)
	case ".proto":
		file, err := protoplan.Parse(name, f.imported)
		if err != nil {
			return nil, err
		}
		return messageOf([]protoreflect.FileDescriptor{file}, message)
	}
	data, err := f.bytes(name)
	if err != nil {
		return nil, err
	}
	files, err := protoplan.ParseSet(data)
	if errors.Is(err, protoplan.ErrNotASet) {
		return nil, fmt.Errorf("%w, and its name does not end in .json, .avsc or .proto", err)
	}
	if err != nil {
		return nil, err
	}
	return messageOf(files, message)
}

func (f *folder) avro(name string) (*Decoder, error) {
	text, err := f.text(name)
	if err == nil {
		err = jsonplan.CheckSyntax(name, text)
	}
	if err != nil {
		return nil, err
	}
	plan, err := avroplan.Compile(text, nil)
	if err != nil {
		return nil, placed(name, text, err)
	}
	return newDecoder(Avro, plan)
}

var quoted = regexp.MustCompile(`"[^"]+"`)

// placed adds a line to an error of the Avro parser, which has none, but quotes the name that it is about.
func placed(name, text string, err error) error {
	for _, word := range slices.Backward(quoted.FindAllString(err.Error(), -1)) {
		if before, _, ok := strings.Cut(text, word); ok {
			return fmt.Errorf("%s:%d: %w", name, strings.Count(before, "\n")+1, err)
		}
	}
	return err
}

func messageOf(files []protoreflect.FileDescriptor, name string) (*Decoder, error) {
	md, err := protoplan.ByName(files, name)
	if err != nil {
		return nil, err
	}
	return newDecoder(Protobuf, protoplan.Compile(md))
}

// imported also finds shop/money.proto from within the folder shop.
func (f *folder) imported(name string) (string, error) {
	text, err := f.text(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	if dir, _ := filepath.Abs(f.dir); strings.HasSuffix(filepath.ToSlash(dir), "/"+path.Dir(name)) {
		return f.text(path.Base(name))
	}
	return "", err
}

func (f *folder) text(name string) (string, error) {
	data, err := f.bytes(name)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

func (f *folder) bytes(name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(f.dir, filepath.FromSlash(name)))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if f.size += len(data); f.size > MaxBytes {
		return nil, ErrTooLarge
	}
	return data, err
}
