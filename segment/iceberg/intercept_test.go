package iceberg

import (
	"bytes"
	"context"
	"io"
	"iter"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/internal/storage/disk/disktest"
	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/internal/testing/s3test"
	"github.com/klease-io/klease/segment/s3"
)

// An interceptor stands between a sink and its store or catalog. It decides whether and when each call is made.
type interceptor func(call, name string, do func() error) error

// intercepted returns a sink whose calls go through i: those to its store if it has no catalog, and else those to the catalog.
func intercepted(cfg Config, i interceptor) *Sink {
	if cfg.Store != nil {
		cfg.Store = interceptedStore{cfg.Store.(warehouse.Store), i}
		return must(New(cfg))
	}
	s := must(New(cfg))
	s.catalog = interceptedCatalog{s.catalog, i}
	return s
}

type interceptedStore struct {
	warehouse.Store
	through interceptor
}

func (s interceptedStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	var content bytes.Buffer // The call may be made after this one has returned.
	if err := write(&content); err != nil {
		return err
	}
	return s.through("create", name, func() error {
		return s.Store.Create(context.WithoutCancel(ctx), name, func(w io.Writer) error {
			_, err := w.Write(content.Bytes())
			return err
		})
	})
}

func (s interceptedStore) Replace(ctx context.Context, name string, content []byte) error {
	return s.through("replace", name, func() error { return s.Store.Replace(context.WithoutCancel(ctx), name, content) })
}

func (s interceptedStore) Delete(ctx context.Context, name string) error {
	return s.through("delete", name, func() error { return s.Store.Delete(context.WithoutCancel(ctx), name) })
}

func (s interceptedStore) Open(ctx context.Context, name string) (chain.File, error) {
	return answer(s.through, "open", name, func() (chain.File, error) { return s.Store.Open(ctx, name) })
}

func (s interceptedStore) Stat(ctx context.Context, name string) (size int64, written time.Time, err error) {
	written, err = answer(s.through, "stat", name, func() (written time.Time, err error) {
		size, written, err = s.Store.Stat(ctx, name)
		return written, err
	})
	return size, written, err
}

func (s interceptedStore) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		names, err := answer(s.through, "list", prefix, func() (names []string, _ error) {
			for name, err := range s.Store.List(ctx, prefix, after) {
				if err != nil {
					return nil, err
				}
				names = append(names, name)
			}
			return names, nil
		})
		if err != nil {
			yield("", err)
		}
		for _, name := range names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

func answer[T any](i interceptor, call, name string, do func() (T, error)) (value T, _ error) {
	var got T
	if err := i(call, name, func() (err error) {
		got, err = do()
		return err
	}); err != nil {
		return value, err
	}
	return got, nil
}

type interceptedCatalog struct {
	meta.Catalog
	through interceptor
}

func (c interceptedCatalog) Load(ctx context.Context, name string) (*meta.Table, error) {
	return answer(c.through, "load", name, func() (*meta.Table, error) { return c.Catalog.Load(ctx, name) })
}

func (c interceptedCatalog) Create(ctx context.Context, name string, d meta.Definition) (*meta.Table, error) {
	return answer(c.through, "define", name, func() (*meta.Table, error) { return c.Catalog.Create(ctx, name, d) })
}

func (c interceptedCatalog) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	return answer(c.through, "commit", base.Name, func() (*meta.Table, error) { return c.Catalog.Commit(ctx, base, change) })
}

// isCommit reports whether a call is the one that changes a table.
func isCommit(call, name string) bool {
	return call == "commit" || call == "create" && bytes.HasSuffix([]byte(name), []byte(".metadata.json"))
}

// atFirstCommit returns a sink whose first commit goes through i.
func atFirstCommit(cfg Config, i func(do func() error) error) *Sink {
	first := true
	return intercepted(cfg, func(call, name string, do func() error) error {
		if !first || !isCommit(call, name) {
			return do()
		}
		first = false
		return i(do)
	})
}

func onDisk(fsys disk.FS) (Config, error) {
	store, err := dirstore.Open(fsys, "/warehouse")
	if err == nil {
		store.AllowDelete()
	}
	return Config{Store: store, Logger: quiet}, err
}

// inMemory returns the Config of a warehouse whose folder is quick, since nothing is really synced.
func inMemory(testing.TB) Config { return must(onDisk(disktest.New())) }

func inBucket(tb testing.TB) Config {
	return Config{Store: must(s3.New(tb.Context(), s3test.Client(tb), "s3://"+s3test.Bucket(tb)+"/warehouse")), Logger: quiet}
}

func inNamespace(n icetest.Namespace) Config {
	return Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings, Logger: quiet}
}

// everywhere runs a test with each kind of fence.
func everywhere(t *testing.T, test func(*testing.T, Config)) {
	t.Run("folder", func(t *testing.T) { test(t, inMemory(t)) })
	t.Run("S3", func(t *testing.T) { test(t, inBucket(t)) })
	t.Run("catalog", func(t *testing.T) { test(t, inNamespace(icetest.NewNamespace(t))) })
}

// setProperties creates the table of orders if need be, and gives it properties.
func setProperties(tb testing.TB, s *Sink, properties map[string]string) {
	tb.Helper()
	if err := s.Prepare(tb.Context(), orders); err != nil {
		tb.Fatal(err)
	}
	commit := table.Commit{Catalog: s.catalog, Name: s.places.NameOf(orders.Topic), Log: quiet, Plan: func(*meta.Table) (*table.Edit, error) {
		return &table.Edit{Properties: properties}, nil
	}}
	if _, err := commit.Run(tb.Context()); err != nil {
		tb.Fatal(err)
	}
}

// forgetful has a table keep as little of its past as it can.
var forgetful = map[string]string{"history.expire.max-snapshot-age-ms": "0", "write.metadata.previous-versions-max": "1"}

// pathsIn lists the files under a table's location whose paths from there start with prefix.
func pathsIn(tb testing.TB, t *meta.Table, prefix string) (paths []string) {
	tb.Helper()
	for path, err := range t.Files.List(tb.Context(), t.Location+"/"+prefix) {
		if err != nil {
			tb.Fatal(err)
		}
		paths = append(paths, path)
	}
	return paths
}
