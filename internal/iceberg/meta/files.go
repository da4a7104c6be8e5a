package meta

import (
	"context"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/files"
)

// A Store holds a table's files. Those of a folder and of S3 are such.
type Store interface {
	files.Store
	files.Stater
	files.Deleter
}

// Files reaches a table's files by the paths that its metadata has for them.
// It reaches nothing outside the table's location, whatever a manifest says.
type Files struct {
	Store    Store
	Location string // the table's, as its metadata gives it
	Prefix   string // what stands for it in the Store: empty, or a name and a slash
}

var (
	hadoopS3 = regexp.MustCompile(`^s3[an]://`)
	fileURL  = regexp.MustCompile(`^file:/+`)
)

// Canonical gives a path one spelling: s3://BUCKET/KEY, or that of the file system. Other writers use several.
func Canonical(path string) string {
	if strings.HasPrefix(path, "s3://") || strings.HasPrefix(path, "/") {
		return path
	}
	return fileURL.ReplaceAllString(hadoopS3.ReplaceAllString(path, "s3://"), "/")
}

// Holds reports whether a path is inside the table's location.
func (f Files) Holds(path string) bool {
	return strings.HasPrefix(Canonical(path), Canonical(f.Location)+"/")
}

func (f Files) name(path string) (string, error) {
	inside, ok := strings.CutPrefix(Canonical(path), Canonical(f.Location)+"/")
	if !ok {
		return "", chain.Permanentf("%q is outside the table's location, %q, and klease reaches no further", path, f.Location)
	}
	return f.Prefix + inside, nil
}

// Create stores what write writes, and returns its size.
func (f Files) Create(ctx context.Context, path string, write func(io.Writer) error) (size int64, _ error) {
	name, err := f.name(path)
	if err != nil {
		return 0, err
	}
	var counted countingWriter
	err = files.Create(ctx, f.Store, name, func(w io.Writer) error {
		counted = countingWriter{to: w}
		return write(&counted)
	})
	return counted.size, err
}

type countingWriter struct {
	to   io.Writer
	size int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.size += int64(n)
	return n, err
}

// Open opens a file. A missing one gives fs.ErrNotExist.
func (f Files) Open(ctx context.Context, path string) (chain.File, error) {
	name, err := f.name(path)
	if err != nil {
		return nil, err
	}
	return f.Store.Open(ctx, name)
}

// Read returns the whole of a metadata file, a manifest or a list of them.
func (f Files) Read(ctx context.Context, path string) ([]byte, error) {
	file, err := f.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	if file.Size() > MaxBytes {
		return nil, chain.Permanentf("%q has %d bytes, over the limit of %d", path, file.Size(), MaxBytes)
	}
	data := make([]byte, file.Size())
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("reading %q: %w", path, err)
	}
	return data, nil
}

// Stat returns a file's size, and when it was written. A missing one gives fs.ErrNotExist.
func (f Files) Stat(ctx context.Context, path string) (size int64, written time.Time, _ error) {
	name, err := f.name(path)
	if err != nil {
		return 0, written, err
	}
	return f.Store.Stat(ctx, name)
}

// Delete removes a file, if it is there.
func (f Files) Delete(ctx context.Context, path string) error {
	name, err := f.name(path)
	if err != nil {
		return err
	}
	return f.Store.Delete(ctx, name)
}

// List yields, in order, the Canonical paths that start with prefix.
func (f Files) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		start, err := f.name(prefix)
		if err != nil {
			yield("", err)
			return
		}
		for name, err := range f.Store.List(ctx, start, "") {
			if !yield(Canonical(f.Location)+"/"+strings.TrimPrefix(name, f.Prefix), err) {
				return
			}
		}
	}
}
