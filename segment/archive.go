package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/internal/layout"
)

// An archive is a Store and a Format together, with the retries and the checks that the chains need.
type archive struct {
	env      *env.Env
	store    Store
	format   Format
	patience time.Duration // with a store that keeps failing, in real time

	exclusive atomic.Bool // the store has been seen to refuse a second Create

	mu     sync.Mutex
	newest map[chainID]Info
}

func newArchive(e *env.Env, store Store, format Format) *archive {
	return &archive{env: e, store: store, format: format, patience: 2 * time.Minute, newest: map[chainID]Info{}}
}

// lasting marks an error that trying again would not mend.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// persist repeats op, with backoff, until it succeeds or patience runs out.
func (a *archive) persist(ctx context.Context, doing string, op func() error) error {
	var giveUpAt time.Time
	for failures := 1; ; failures++ {
		err := op()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("segment: %s: %w", doing, ctx.Err())
		}
		a.env.Add(env.StoreFailed, 1)
		if failures == 1 {
			giveUpAt = time.Now().Add(a.patience)
		}
		if _, hopeless := errors.AsType[lasting](err); hopeless || errors.Is(err, fs.ErrPermission) || time.Now().After(giveUpAt) {
			return fmt.Errorf("segment: %s: %w", doing, err)
		}
		a.env.Log.Warn("the store failed; will try again", "doing", doing, "error", err)
		if done := backoff.Sleep(ctx, backoff.Delay(50*time.Millisecond, 5*time.Second, failures)); done != nil {
			return fmt.Errorf("segment: %s: %w (last error: %w)", doing, done, err)
		}
	}
}

// create is Store.Create, where a failure of write's own is lasting and one of the store's is not.
func (a *archive) create(ctx context.Context, name string, write func(io.Writer) error) error {
	var written bool
	var writeErr error
	err := a.store.Create(ctx, name, func(w io.Writer) error {
		out := &watchedWriter{Writer: w}
		err := write(out)
		if written = err == nil && out.err == nil; out.err != nil {
			return out.err
		}
		writeErr = err
		return err
	})
	switch {
	case writeErr != nil:
		return lasting{writeErr}
	case err == nil && !written:
		return lasting{errors.New("the store reported success for a file that was not written")}
	}
	return err
}

// read opens a file for parse, whose failure is lasting unless the store caused it.
func (a *archive) read(ctx context.Context, name string, parse func(File) error) error {
	f, err := a.store.Open(ctx, name)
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
	return lasting{fmt.Errorf("cannot read %s: %w", name, err)}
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

// adopt ties the topic's folder to this log and format, or checks that it already is.
func (a *archive) adopt(ctx context.Context, source layout.Manifest) error {
	name := layout.ManifestName(source.Topic)
	return a.persist(ctx, "checking the topic's folder", func() error {
		err := a.checkManifest(ctx, name, source)
		if errors.Is(err, fs.ErrNotExist) {
			if err = a.create(ctx, name, source.Write); errors.Is(err, fs.ErrExist) {
				err = a.checkManifest(ctx, name, source)
			}
		}
		if err != nil || a.exclusive.Load() {
			return err
		}
		// Writing the same bytes again is a harmless way to learn whether the store would let a rival overwrite.
		switch err := a.create(ctx, name, source.Write); {
		case err == nil:
			return lasting{fmt.Errorf("the store let %s be created twice, so it cannot keep rival writers apart; use one that honours create-if-absent", name)}
		case !errors.Is(err, fs.ErrExist):
			return err
		}
		a.exclusive.Store(true)
		return nil
	})
}

func (a *archive) checkManifest(ctx context.Context, name string, source layout.Manifest) error {
	var stored layout.Manifest
	err := a.read(ctx, name, func(f File) (err error) {
		stored, err = layout.ReadManifest(f, f.Size())
		return err
	})
	if err != nil {
		return err
	}
	if err := source.Differs(stored); err != nil {
		return lasting{fmt.Errorf("%s says that the folder %w; write to a new folder", name, err)}
	}
	return nil
}
