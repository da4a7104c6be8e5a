package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/env"
)

// An archive is a Store and a Format together, with the retries and the checks that the chains need.
type archive struct {
	env      *env.Env
	store    Store
	format   Format
	patience time.Duration // with a store that keeps failing, in real time

	// encoders limits the segments that are written at once. There are more than cores, because
	// some are always waiting for the store.
	encoders    *semaphore.Weighted
	maxEncoders int

	exclusive atomic.Bool // the store has been seen to refuse a second Create

	mu     sync.Mutex
	newest map[chainID]Info
}

func newArchive(e *env.Env, store Store, format Format) *archive {
	n := runtime.GOMAXPROCS(0) + 4
	return &archive{
		env: e, store: store, format: format, patience: 2 * time.Minute,
		encoders: semaphore.NewWeighted(int64(n)), maxEncoders: n, newest: map[chainID]Info{},
	}
}

// lasting marks an error that trying again would not mend.
type lasting struct{ err error }

func (l lasting) Error() string { return l.err.Error() }
func (l lasting) Unwrap() error { return l.err }

// unresolved is a store's failure that was still being retried when the context ended.
type unresolved struct{ cancelled, last error }

func (u unresolved) Error() string   { return fmt.Sprintf("%v (last error: %v)", u.cancelled, u.last) }
func (u unresolved) Unwrap() []error { return []error{u.cancelled, u.last} }

// persist repeats op, with backoff, until it succeeds or patience runs out.
func (a *archive) persist(ctx context.Context, doing string, op func() error) error {
	var giveUpAt time.Time
	var last error
	for failures := 1; ; failures++ {
		err := op()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && last == nil:
			return fmt.Errorf("segment: %s: %w", doing, ctx.Err())
		case ctx.Err() != nil:
			return unresolved{ctx.Err(), last}
		case failures == 1:
			giveUpAt = time.Now().Add(a.patience)
		}
		a.env.Add(env.StoreFailed, 1)
		last = fmt.Errorf("segment: %s: %w", doing, err)
		_, hopeless := errors.AsType[lasting](err)
		if hopeless || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG) || time.Now().After(giveUpAt) {
			return last
		}
		a.env.Log.Warn("the store failed; will try again", "doing", doing, "error", err)
		if cancelled := backoff.Sleep(ctx, backoff.Delay(50*time.Millisecond, 5*time.Second, failures)); cancelled != nil {
			return unresolved{cancelled, last}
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
