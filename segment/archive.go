package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/seam"
)

// An archive is a Store and a Format together, with the retries and the checks that the chains need.
// Its copies differ only in their observers.
type archive struct {
	events   *events.Recorder
	log      *slog.Logger
	store    Store
	format   Format
	patience time.Duration // with a store that keeps failing, in real time

	// encoders limits the segments that are written at once. There are more than cores, because
	// some are always waiting for the store.
	encoders    *semaphore.Weighted
	maxEncoders int

	exclusive *atomic.Bool // the store has been seen to refuse a second Create
	chains    *chains

	// observe hears of each failure at doing something, and then of nil if it is got over.
	observe func(doing string, err error)
}

func newArchive(shared *seam.Pool, store Store, format Format) archive {
	n := runtime.GOMAXPROCS(0) + 4
	return archive{
		events: shared.Events, log: shared.Log, store: store, format: format, patience: 2 * time.Minute,
		encoders: semaphore.NewWeighted(int64(n)), maxEncoders: n, exclusive: new(atomic.Bool), chains: newChains(),
	}
}

func (a *archive) observedBy(observe func(doing string, err error)) archive {
	observed := *a
	observed.observe = observe
	return observed
}

// lasting marks an error that trying again would not mend.
type lasting struct{ err error }

func (l lasting) Error() string { return l.err.Error() }
func (l lasting) Unwrap() error { return l.err }

// slowAfter is how long, in real time, a small request may take before it counts as trouble.
const slowAfter = 3 * time.Second

var errSlow = errors.New("the store has not answered")

// persist is retry for small requests, of which it also reports one that hangs.
func (a *archive) persist(ctx context.Context, doing string, op func() error) error {
	return a.retry(ctx, doing, func() error { return a.reportIfSlow(doing, slowAfter, op) })
}

// reportIfSlow does not give op up: a large file or a long listing may rightly take any time.
func (a *archive) reportIfSlow(doing string, after time.Duration, op func() error) error {
	reported := make(chan struct{})
	slow := time.AfterFunc(after, func() {
		defer close(reported)
		a.log.Warn("waiting for the store", "doing", doing)
		a.observe(doing, fmt.Errorf("segment: %s: %w for %v", doing, errSlow, after))
	})
	err := op()
	if !slow.Stop() {
		<-reported
	}
	return err
}

// retry repeats op, with backoff, until it succeeds or patience runs out.
func (a *archive) retry(ctx context.Context, doing string, op func() error) error {
	var giveUpAt time.Time
	err := backoff.Policy{First: 50 * time.Millisecond, Limit: 5 * time.Second}.Retry(ctx, op, func(err error, failures int) bool {
		if ctx.Err() != nil {
			return false
		}
		if failures == 1 {
			giveUpAt = time.Now().Add(a.patience)
		}
		warning := "a segment cannot be encoded yet; will try again"
		if _, ofFormat := errors.AsType[writeError](err); !ofFormat {
			warning = "the store failed; will try again"
			a.events.Add(events.StoreFailed, 1)
		}
		a.observe(doing, fmt.Errorf("segment: %s: %w", doing, err))
		if hopeless(err) || time.Now().After(giveUpAt) {
			return false
		}
		a.log.Warn(warning, "doing", doing, "error", err)
		return true
	})
	if err != nil {
		return fmt.Errorf("segment: %s: %w", doing, err)
	}
	a.observe(doing, nil)
	return nil
}

func hopeless(err error) bool {
	if _, ofFormat := errors.AsType[writeError](err); ofFormat {
		return !errors.Is(err, ErrUnavailable)
	}
	return errors.As(err, new(lasting)) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG)
}

// A writeError is a failure to produce a file's content, for which the store is not to blame.
type writeError struct{ err error }

func (w writeError) Error() string { return w.err.Error() }
func (w writeError) Unwrap() error { return w.err }

// create is Store.Create, where a failure of write's own is a writeError.
func (a *archive) create(ctx context.Context, name string, write func(io.Writer) error) error {
	return a.createIf(ctx, name, write, func() error { return nil })
}

// createIf runs check once the content is written, just before the file would get its name. If that fails, there is no file.
func (a *archive) createIf(ctx context.Context, name string, write func(io.Writer) error, check func() error) error {
	// A user's store may take one call at a time, so only klease's own are asked from within Create.
	if output.At(a.store).Path == "" {
		if err := check(); err != nil {
			return err
		}
		check = func() error { return nil }
	}
	var written bool
	var writeErr, checkErr error
	err := a.store.Create(ctx, name, func(w io.Writer) error {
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
		return writeError{writeErr}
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
