package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/output"
)

// These are the types of the same names in package segment.
type (
	Info  = chain.Info
	Range = chain.Range
	File  = chain.File
)

// A Store is a segment.Store, which has the rules.
type Store interface {
	Create(ctx context.Context, name string, write func(io.Writer) error) error
	Open(ctx context.Context, name string) (File, error)
	List(ctx context.Context, prefix, after string) iter.Seq2[string, error]
}

// A Format is a segment.Format, which has the rules.
type Format interface {
	Extension() string
	Write(ctx context.Context, w io.Writer, info Info, records iter.Seq2[*kgo.Record, error]) error
	Read(ctx context.Context, f File) (Info, iter.Seq2[*kgo.Record, error], error)
}

// A Stater is a Store that knows when a file was written, as a folder and S3 do.
type Stater interface {
	// Stat gives fs.ErrNotExist for a missing file.
	Stat(ctx context.Context, name string) (size int64, written time.Time, err error)
}

// A Deleter is a Store whose files can be deleted.
type Deleter interface {
	// Delete removes a file for good. One that is not there is no error.
	Delete(ctx context.Context, name string) error
}

// Create is Store.Create, where a failure of write's own is a chain.EncodeError.
func Create(ctx context.Context, store Store, name string, write func(io.Writer) error) error {
	return createIf(ctx, store, name, write, func() error { return nil })
}

// createIf runs check once the content is written, just before the file would get its name. If that fails, there is no file.
func createIf(ctx context.Context, store Store, name string, write func(io.Writer) error, check func() error) error {
	// A user's store may take one call at a time, so only klease's own are asked from within Create.
	if _, ours := store.(output.Located); !ours {
		if err := check(); err != nil {
			return err
		}
		check = func() error { return nil }
	}
	var written bool
	var writeErr, checkErr error
	err := store.Create(ctx, name, func(w io.Writer) error {
		out := &watchedWriter{Writer: w}
		err := write(out)
		if written = err == nil && out.err == nil; out.err != nil {
			return out.err
		}
		if writeErr = err; err != nil {
			return err
		}
		checkErr = check()
		written = checkErr == nil
		return checkErr
	})
	switch {
	case checkErr != nil && err != nil:
		return checkErr
	case writeErr != nil:
		return chain.EncodeError{Err: writeErr}
	case err == nil && !written:
		return chain.Permanentf("the store reported success for a file that was not written")
	}
	return err
}

// read opens a file for parse, whose failure is permanent unless the store caused it.
func read(ctx context.Context, store Store, name string, parse func(File) error) error {
	f, err := store.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	in := &watchedFile{File: f}
	if err = parse(in); err == nil {
		return nil
	}
	if storeErr := in.err.Load(); storeErr != nil {
		return *storeErr
	}
	if ctx.Err() != nil {
		return fmt.Errorf("reading %s: %w", name, ctx.Err())
	}
	return chain.Permanentf("cannot read %s: %w", name, err)
}

// Exists uses Stat where the store has one, since Open may also read a part of the file, or sync it.
func Exists(ctx context.Context, store Store, name string) (_ bool, err error) {
	if stater, ok := store.(Stater); ok {
		_, _, err = stater.Stat(ctx, name)
	} else {
		err = read(ctx, store, name, func(File) error { return nil })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		w.err = err
	}
	return n, err
}

type watchedFile struct {
	File
	err atomic.Pointer[error]
}

func (f *watchedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	if err != nil && err != io.EOF && off >= 0 { //nolint:errorlint // A wrapped EOF is a broken connection, not the file's end.
		f.err.Store(&err)
	}
	return n, err
}
