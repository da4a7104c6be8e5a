package table

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// An Edit is what one commit does. One that does nothing still fences off all who have read the table before.
type Edit struct {
	Add []File
	// Remove has files whose rows are all in Add. If the table no longer has one, the commit fails with ErrFileGone.
	Remove     []File
	Properties map[string]string

	Schema       *ice.Schema // or nil; its ID does not matter
	LastColumnID int
}

var (
	// ErrFileGone means that another writer has removed a file first.
	ErrFileGone = errors.New("the table no longer has a file that was to be replaced")
	errStale    = errors.New("a file has waited for its commit so long that it may have been removed")
)

// A draft is a snapshot that is being written.
type draft struct {
	base     *meta.Table
	schema   *ice.Schema
	snapshot *meta.Snapshot
	written  []string // its own manifests and their list

	edit  *Edit
	parts map[string]part // by the path of the manifest that one stands for, or of the first file that it adds
	lost  *draft          // the try before, if its parts can be used
}

func newDraft(base *meta.Table) *draft {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return &draft{base: base, schema: base.Schema, parts: map[string]part{}, snapshot: &meta.Snapshot{
		ID: int64(binary.BigEndian.Uint64(id[:]) >> 1), Parent: base.CurrentID, Sequence: base.LastSequence + 1,
		Time: max(time.Now().UnixMilli(), base.LastUpdated), // Readers refuse a table whose times go back.
	}}
}

// write stores the snapshot's files, and returns the commit that would add it.
func (d *draft) write(ctx context.Context, e *Edit) (c meta.Change, err error) {
	if slices.ContainsFunc(e.Add, File.stale) {
		return c, errStale
	}
	if e.Schema != nil {
		d.schema = ice.NewSchemaWithIdentifiers(d.base.NextSchemaID(), e.Schema.IdentifierFieldIDs, e.Schema.Fields()...)
		c.Schema, c.LastColumnID = d.schema, e.LastColumnID
	}
	manifests, err := Manifests(ctx, d.base, d.base.Current())
	if err != nil {
		return c, err
	}
	manifests = slices.DeleteFunc(manifests, func(m ice.ManifestFile) bool { return liveFiles(m) == 0 })
	if len(e.Remove) > 0 {
		manifests, err = d.remove(ctx, manifests, e.Remove)
	} else if d.base.Flag("commit.manifest-merge.enabled", true) {
		manifests, err = d.merge(ctx, manifests)
	}
	if err != nil {
		return c, err
	}
	for added := range slices.Chunk(e.Add, fullManifest) {
		p, ok := d.reuse(added[0].Path)
		if !ok {
			if p.manifest, err = d.add(ctx, added); err != nil {
				return c, err
			}
			d.parts[added[0].Path] = p
		}
		manifests = slices.Insert(manifests, 0, p.manifest)
	}

	s := d.snapshot
	s.ManifestList, s.SchemaID, s.Summary = newManifestPath(d.base, "snap"), &d.schema.ID, summaryOf(d.base.Current(), e)
	if _, err = d.create(ctx, s.ManifestList, func(w io.Writer) error {
		return ice.WriteManifestList(meta.FormatVersion, w, s.ID, s.Parent, &s.Sequence, 0, manifests)
	}); err != nil {
		return c, err
	}
	last, _, _ := property[mark](d.base.Metadata, snapshotKey) // Check has read it.
	rows := RowsAdded(d.base.Metadata)
	if len(e.Remove) == 0 {
		rows += sumOf(e.Add).rows
	}
	c.Properties = map[string]string{snapshotKey: asJSON(mark{s.ID, s.Sequence, last.Count + 1}), rowsKey: strconv.FormatInt(rows, 10)}
	maps.Copy(c.Properties, e.Properties)
	c.Snapshot, c.Expire = s, expired(d.base.Metadata, s.Time)
	return c, nil
}

func (d *draft) create(ctx context.Context, path string, write func(io.Writer) error) (size int64, _ error) {
	d.written = append(d.written, path)
	return d.base.Files.Create(ctx, path, write)
}

// manifest writes one in the table's current spec.
func (d *draft) manifest(ctx context.Context, fill func(*ice.ManifestWriter) error) (ice.ManifestFile, error) {
	path := newManifestPath(d.base, "files")
	var w *ice.ManifestWriter
	var fillErr error
	size, err := d.create(ctx, path, func(out io.Writer) (err error) {
		if w, err = ice.NewManifestWriter(meta.FormatVersion, out, d.base.Spec, d.schema, d.snapshot.ID); err != nil {
			return err
		}
		fillErr = fill(w)
		return cmp.Or(fillErr, w.Close())
	})
	if err := cmp.Or(fillErr, err); err != nil { // Create would take a failure to read another manifest for one that lasts.
		return nil, err
	}
	return w.ToManifestFile(path, size)
}

func (d *draft) add(ctx context.Context, files []File) (ice.ManifestFile, error) {
	return d.manifest(ctx, func(w *ice.ManifestWriter) error {
		for _, f := range files {
			file, err := f.describe(d.base.Spec)
			if err != nil {
				return chain.Permanentf("describing %q: %w", f.Path, err)
			}
			if err := w.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &d.snapshot.ID, nil, nil, file)); err != nil {
				return err
			}
		}
		return nil
	})
}

// rewrite writes the live files of some manifests into one. Those in gone are marked as deleted,
// by which another program that was about to delete rows from them learns that it must start again.
func (d *draft) rewrite(ctx context.Context, manifests []ice.ManifestFile, gone map[string]bool) (ice.ManifestFile, error) {
	return d.manifest(ctx, func(w *ice.ManifestWriter) error {
		for _, manifest := range manifests {
			for entry, err := range Entries(ctx, d.base, manifest) {
				switch {
				case err != nil || entry.Status() == ice.EntryStatusDELETED:
				case gone[entry.DataFile().FilePath()]:
					err = w.Delete(entry)
				default:
					err = w.Existing(entry)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (d *draft) isOurKind(m ice.ManifestFile) bool {
	return m.ManifestContent() == ice.ManifestContentData && int(m.PartitionSpecID()) == d.base.SpecID && d.base.Files.Holds(m.FilePath())
}

// remove rewrites the manifests that have the files.
func (d *draft) remove(ctx context.Context, manifests []ice.ManifestFile, files []File) ([]ice.ManifestFile, error) {
	gone, found := map[string]bool{}, 0
	for _, f := range files {
		gone[f.Path] = true
	}
	for _, manifest := range manifests {
		p, _ := d.reuse(manifest.FilePath())
		found += p.removed
	}
	for i, manifest := range manifests {
		p, known := d.parts[manifest.FilePath()]
		if !known && found < len(files) && d.isOurKind(manifest) && slices.ContainsFunc(files, func(f File) bool { return mayHave(manifest, f.Day) }) {
			var err error
			if p, err = d.without(ctx, manifest, gone); err != nil {
				return nil, err
			}
			d.parts[manifest.FilePath()], found = p, found+p.removed
		}
		if p.removed > 0 {
			manifests[i] = p.manifest
		}
	}
	if found != len(files) {
		return nil, fmt.Errorf("%w: it has %d of %d", ErrFileGone, found, len(files))
	}
	return manifests, nil
}

// without rewrites a manifest if it has any of the files in gone.
func (d *draft) without(ctx context.Context, manifest ice.ManifestFile, gone map[string]bool) (p part, err error) {
	for entry, err := range Entries(ctx, d.base, manifest) {
		if err != nil {
			return p, err
		}
		if entry.Status() != ice.EntryStatusDELETED && gone[entry.DataFile().FilePath()] {
			p.removed++
		}
	}
	if p.removed > 0 {
		p.manifest, err = d.rewrite(ctx, []ice.ManifestFile{manifest}, gone)
	}
	return p, err
}

// mayHave goes by the range of days that a manifest's list gives for it.
func mayHave(manifest ice.ManifestFile, day Day) bool {
	fields := manifest.Partitions()
	if day == NoDay || len(fields) != 1 || fields[0].LowerBound == nil || fields[0].UpperBound == nil {
		return true
	}
	low, high := *fields[0].LowerBound, *fields[0].UpperBound
	return len(low) != 4 || len(high) != 4 || Day(binary.LittleEndian.Uint32(low)) <= day && day <= Day(binary.LittleEndian.Uint32(high))
}
