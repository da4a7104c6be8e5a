// Package warehouse keeps tables in a folder or a bucket, with no catalog. They lie as Iceberg's Hadoop catalog has them.
//
// Version N of a table is the file NAME/metadata/vN.metadata.json. To commit is to create the next one, which the
// store lets only one writer do. The table is its highest version, as a listing shows it, and that file is never deleted.
package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// A Store is a folder or a bucket, as klease opens them.
type Store interface {
	meta.Store
	output.Located
	Replace(ctx context.Context, name string, content []byte) error
}

// A Catalog is a meta.Catalog.
type Catalog struct {
	Store    Store
	Log      *slog.Logger
	ReadOnly bool // a version hint that is wrong is left so

	exclusive atomic.Bool // the store has been seen to refuse a second Create
	moved     sync.Map    // has as keys the tables that were said to have moved
}

// ID returns one that differs from that of segments in the same store.
func (c *Catalog) ID(ctx context.Context) (string, error) {
	id, err := c.storeID(ctx)
	return "tables_" + id, err
}

func (c *Catalog) storeID(ctx context.Context) (string, error) {
	if c.ReadOnly {
		return files.ReadID(ctx, c.Store)
	}
	return files.NewSink(c.Store, nil, c.Log).ID(ctx)
}

// Names takes two listings for each folder at the top of the store, however many files it has.
func (c *Catalog) Names(ctx context.Context) (names []string, _ error) {
	for after := ""; ; {
		first, err := c.first(ctx, "", after)
		if err != nil || first == "" {
			slices.Sort(names)
			return names, err
		}
		name, _, isFolder := strings.Cut(first, "/")
		if after = name; !isFolder {
			continue
		}
		after += "0" // It is the character after the slash.
		switch _, err := c.newest(ctx, name); {
		case err == nil || errors.Is(err, errCompressed): // Load says so, which stops no other table.
			names = append(names, name)
		case !errors.Is(err, meta.ErrNoTable):
			return nil, err
		}
	}
}

// first returns the first name of a listing, or "".
func (c *Catalog) first(ctx context.Context, prefix, after string) (string, error) {
	for name, err := range c.Store.List(ctx, prefix, after) {
		return name, err
	}
	return "", nil
}

// Load also mends the version hint, which a writer that was killed has left behind.
func (c *Catalog) Load(ctx context.Context, name string) (*meta.Table, error) {
	if !fs.ValidPath(name) || name == "." || strings.ContainsAny(name, `/\`) {
		return nil, chain.Permanentf("%q cannot be the name of a table's folder", name)
	}
	for missing := 0; ; {
		newest, err := c.newest(ctx, name)
		if err != nil {
			return nil, err
		}
		t, err := c.read(ctx, name, newest)
		if errors.Is(err, fs.ErrNotExist) && newest != missing { // Others have gone far ahead since the listing.
			missing = newest
			continue
		}
		if err == nil && !c.ReadOnly {
			err = c.mendHint(ctx, name, newest)
		}
		return t, err
	}
}

func (c *Catalog) read(ctx context.Context, name string, version int) (*meta.Table, error) {
	here := c.filesOf(name, c.locationOf(name))
	data, err := here.Read(ctx, here.Location+"/"+versionFile(version))
	if err != nil {
		return nil, err
	}
	m, err := meta.Parse(data)
	if err != nil {
		return nil, chain.Permanentf("cannot read %s/%s: %w", name, versionFile(version), err)
	}
	if meta.Canonical(m.Location) != here.Location {
		if _, said := c.moved.LoadOrStore(name, nil); !said && !c.ReadOnly {
			c.Log.Warn("a table was made at another path, and its readers will look for its files there", "made_at", m.Location, "found_at", here.Location)
		}
	}
	return c.table(name, version, m), nil
}

// table reaches the files where the metadata was found. So a copy of a table never touches the original's files,
// and machines that mount the folder at different paths write the same paths.
func (c *Catalog) table(name string, version int, m *meta.Metadata) *meta.Table {
	return &meta.Table{Metadata: m, Name: name, File: m.Location + "/" + versionFile(version), Files: c.filesOf(name, m.Location)}
}

func (c *Catalog) filesOf(name, location string) meta.Files {
	return meta.Files{Store: c.Store, Location: location, Prefix: name + "/"}
}

func (c *Catalog) locationOf(name string) string {
	_, root := c.Store.Location()
	return strings.TrimSuffix(filepath.ToSlash(root), "/") + "/" + name
}

// Create refuses a folder that has segments, or the metadata of a table that some catalog keeps.
func (c *Catalog) Create(ctx context.Context, name string, d meta.Definition) (*meta.Table, error) {
	for _, prefix := range []string{layout.ManifestName(name), name + "/partition=", name + "/metadata/"} {
		found, err := c.first(ctx, prefix, "")
		if err != nil {
			return nil, err
		}
		if found == "" {
			continue
		}
		switch _, err := c.newest(ctx, name); {
		case err == nil:
			return nil, meta.ErrConflict
		case errors.Is(err, meta.ErrNoTable):
			return nil, chain.Permanentf("its folder has %q, so it holds segments or belongs to a catalog; write to another folder", found)
		default:
			return nil, err
		}
	}
	m, err := meta.New(c.locationOf(name), d)
	if err != nil {
		return nil, err
	}
	return c.publish(ctx, name, 1, m)
}

// Commit creates the version after base.
func (c *Catalog) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	if strings.EqualFold(base.Properties["write.metadata.compression-codec"], "gzip") {
		return nil, errCompressed
	}
	m, err := base.Apply(change)
	if err != nil {
		return nil, err
	}
	version, _ := versionOf(base.File)
	return c.publish(ctx, base.Name, version+1, m)
}

func (c *Catalog) publish(ctx context.Context, name string, version int, m *meta.Metadata) (*meta.Table, error) {
	if err := c.checkExclusive(ctx); err != nil {
		return nil, err
	}
	t := c.table(name, version, m)
	_, err := t.Files.Create(ctx, t.File, func(w io.Writer) error { return json.NewEncoder(w).Encode(m) })
	if errors.Is(err, fs.ErrExist) {
		return nil, meta.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	// Old versions are deleted, so a writer that has slept can find its name free again. Only if there is no higher
	// one is it sure to be the table. Otherwise a rival may also just have gone on from it, and the table will tell.
	versions, err := c.versions(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 || slices.Max(versions) != version {
		return nil, meta.ErrConflict
	}
	if err := checkNotRemoved(ctx, t); err != nil {
		return nil, err
	}
	if err := c.writeHint(ctx, name, version); err != nil {
		return nil, err
	}
	c.deleteOld(ctx, t, versions)
	return t, nil
}

// checkNotRemoved takes a version back if the table's folder was removed while it was being made. It would bury a new table there.
func checkNotRemoved(ctx context.Context, t *meta.Table) error {
	if t.Current() == nil {
		return nil
	}
	if _, _, err := t.Files.Stat(ctx, t.Current().ManifestList); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(t.Files.Delete(ctx, t.File), meta.ErrConflict)
}

// checkExclusive writes the store's ID again, which is a harmless way to learn whether a rival could overwrite a commit.
func (c *Catalog) checkExclusive(ctx context.Context) error {
	if c.exclusive.Load() {
		return nil
	}
	id, err := c.storeID(ctx)
	if err != nil {
		return fmt.Errorf("reading the store's ID: %w", err)
	}
	switch err := files.Create(ctx, c.Store, layout.OutputFile, func(w io.Writer) error { return layout.WriteOutput(w, id) }); {
	case err == nil:
		return chain.Permanentf("the store let %s be created twice, so it cannot keep rival writers apart; use one that honours create-if-absent, or a catalog", layout.OutputFile)
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	c.exclusive.Store(true)
	return nil
}
