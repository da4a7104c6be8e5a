package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

// A Bucket is on the run's own MinIO.
type Bucket struct{ Endpoint, User, Password, Name string }

// Client has static keys and a fixed endpoint, so it looks nowhere else for either.
func (b *Bucket) Client() *awss3.Client {
	return awss3.New(awss3.Options{
		BaseEndpoint: &b.Endpoint, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(b.User, b.Password, ""),
	})
}

// Settings lead a catalog's client to the bucket. A nil Bucket has none.
func (b *Bucket) Settings() map[string]string {
	if b == nil {
		return nil
	}
	return map[string]string{"s3.endpoint": b.Endpoint, "s3.region": "us-east-1", "s3.access-key-id": b.User, "s3.secret-access-key": b.Password}
}

// openBucket waits for a MinIO that is being restarted.
func (w *worker) openBucket(ctx context.Context) (segment.Store, error) {
	for {
		store, err := s3.New(ctx, w.Bucket.Client(), "s3://"+w.Bucket.Name)
		if err == nil || ctx.Err() != nil {
			return store, err
		}
		w.note(err)
		pause(ctx, 200*time.Millisecond)
	}
}

// An ownStore is a Store with the optional methods of klease's own stores, which a builder uses if they are there.
type ownStore interface {
	segment.Store
	Delete(ctx context.Context, name string) error
	Location() (host, path string)
	Stat(ctx context.Context, name string) (size int64, written time.Time, _ error)
	Replace(ctx context.Context, name string, content []byte) error
}

func (w *worker) openPlainStore(ctx context.Context) (_ ownStore, err error) {
	var opened segment.Store
	if w.Bucket != nil {
		opened, err = w.openBucket(ctx)
	} else {
		opened, err = segment.OpenDir(filepath.Join(w.Dir, StoreDir))
	}
	store, _ := opened.(ownStore)
	return store, err
}

func (w *worker) openStore(ctx context.Context) (segment.Store, error) {
	store, err := w.openPlainStore(ctx)
	if w.Overwrite {
		store = overwriting{store, filepath.Join(w.Dir, StoreDir)}
	}
	store = witnessed{store, w.log}
	if w.Faults {
		store = &faulty{ownStore: store, log: w.log, quickPrune: w.QuickPrune, random: w.random(0)}
	}
	return store, err
}

// witnessed puts a file in the history before the builder can learn that it is there.
type witnessed struct {
	ownStore
	log *history.Log
}

func (s witnessed) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	s.log.Add(history.Event{Kind: history.Creating, Text: name})
	err := s.ownStore.Create(ctx, name, write)
	if err == nil {
		s.log.Add(history.Event{Kind: history.Created, Text: name})
	}
	return err
}

func (s witnessed) Open(ctx context.Context, name string) (segment.File, error) {
	f, err := s.ownStore.Open(ctx, name)
	if err == nil {
		s.log.Add(history.Event{Kind: history.Stored, Text: name})
	}
	return f, err
}

func (s witnessed) Delete(ctx context.Context, name string) error {
	s.log.Add(history.Event{Kind: history.Deleting, Text: name})
	return s.ownStore.Delete(ctx, name)
}

var errInjected = errors.New("an injected failure")

// faulty fails some calls, and is slow in others.
type faulty struct {
	ownStore
	log        *history.Log
	quickPrune bool

	mu     sync.Mutex
	random *rand.Rand
}

func (s *faulty) roll(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *faulty) strikes(percent int, fault string) bool {
	if s.roll(100) >= percent {
		return false
	}
	s.log.Add(history.Event{Kind: history.Fault, Text: fault})
	return true
}

func (s *faulty) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if s.strikes(10, "store is slow") {
		pause(ctx, time.Duration(s.roll(400))*time.Millisecond)
	}
	// A freeze seldom falls just before or after the builder's last check of the chain, at the end of write. These stalls do.
	const throughPrune = 2 * SessionTimeout
	switch {
	case s.quickPrune && s.strikes(1, "writer stalls before its last check"):
		pause(ctx, throughPrune)
	case s.quickPrune && s.strikes(2, "writer stalls after its last check"):
		return s.ownStore.Create(ctx, name, func(w io.Writer) error {
			defer pause(ctx, throughPrune)
			return write(w)
		})
	case s.strikes(4, "store fails before the write"):
		return errInjected
	case s.strikes(4, "store fails after the write"):
		_ = s.ownStore.Create(ctx, name, write) // The write happens, and the builder is told that it failed.
		return errInjected
	case !s.quickPrune && s.strikes(4, "store fails, and the write lands later"): // Not under quick prunes: the write could land on a pruned name, with no writer left to delete it.
		return s.createLater(name, write)
	}
	return s.ownStore.Create(ctx, name, write)
}

// createLater fails now, and writes the file later. Its error ends the assignment, so the next assignment
// builds a segment from the same offset and races the delayed write for the name.
func (s *faulty) createLater(name string, write func(io.Writer) error) error {
	var file bytes.Buffer
	if err := write(&file); err != nil {
		return err
	}
	time.AfterFunc(time.Duration(s.roll(2000))*time.Millisecond, func() {
		_ = s.ownStore.Create(context.Background(), name, func(w io.Writer) error { // Create has already returned, so the error has nowhere to go.
			_, err := w.Write(file.Bytes())
			return err
		})
	})
	return fmt.Errorf("%w: %w", errInjected, fs.ErrPermission)
}

func (s *faulty) Open(ctx context.Context, name string) (segment.File, error) {
	if s.strikes(2, "store fails a read") {
		return nil, errInjected
	}
	return s.ownStore.Open(ctx, name)
}

func (s *faulty) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	if s.strikes(2, "store fails a read") {
		return func(yield func(string, error) bool) { yield("", errInjected) }
	}
	return s.ownStore.List(ctx, prefix, after)
}

// overwriting is a planted bug: the last writer of a segment wins. It leaves the manifest
// alone, and so gets past the builder's own check of the store.
type overwriting struct {
	ownStore
	dir string
}

func (s overwriting) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if strings.HasSuffix(name, ".parquet") {
		_ = os.Remove(filepath.Join(s.dir, name)) // Mostly there is none.
	}
	return s.ownStore.Create(ctx, name, write)
}
