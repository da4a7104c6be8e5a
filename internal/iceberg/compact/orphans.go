package compact

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// A doubt is a reason to remove no orphans, and no failure.
type doubt string

func (d doubt) Error() string { return string(d) }

func doubtf(format string, args ...any) error { return doubt(fmt.Sprintf(format, args...)) }

func (j Job) removeOrphans(ctx context.Context) (removed int, note string, _ error) {
	t, orphans, err := j.findOrphans(ctx)
	if why, ok := errors.AsType[doubt](err); ok {
		return 0, "no orphans are removed, since " + string(why), nil
	}
	for ; err == nil && removed < len(orphans); removed++ {
		if err = t.Files.Delete(ctx, orphans[removed]); err != nil {
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("removing orphans: %w", err)
	}
	return removed, "", err
}

// findOrphans returns the paths that the table does not have, and never will.
func (j Job) findOrphans(ctx context.Context) (*meta.Table, []string, error) {
	first, err := j.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := checkCollectable(first, first); err != nil {
		return nil, nil, err
	}
	listed, err := list(ctx, first)
	if err != nil {
		return nil, nil, err
	}
	u := newUnreached(first, listed)
	var latest *meta.Table
	strike := func(t *meta.Table) error {
		if err := checkCollectable(t, first); err != nil {
			return err
		}
		latest = t
		return u.strike(ctx, t)
	}

	// This first look decides nothing. It saves asking for the age of every file, and a commit if there is no orphan.
	if err := j.read(ctx, strike); err != nil {
		return nil, nil, err
	}
	written, err := oldAmong(ctx, first, u.paths())
	if err != nil || len(written) == 0 {
		return nil, nil, err
	}
	if err := checkAlone(ctx, latest, listed); err != nil {
		return nil, nil, err
	}

	// A writer may have slept with one of these files in hand. After this commit its own fails, and on the next try it finds the file too old.
	fence := table.Commit{Catalog: j.Catalog, Name: j.Name, Log: j.Log, Plan: func(t *meta.Table) (*table.Edit, error) {
		return new(table.Edit), errors.Join(j.checkTopic(t), checkCollectable(t, first))
	}}
	if _, err := fence.Run(ctx); err != nil {
		return nil, nil, err
	}
	var now time.Time // by the store's clock, in case this machine's is days ahead
	err = j.read(ctx, func(t *meta.Table) (err error) {
		if err = strike(t); err == nil && t.Current() != nil {
			_, now, err = t.Files.Stat(ctx, t.Current().ManifestList)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return first, slices.DeleteFunc(slices.Sorted(maps.Keys(written)), func(path string) bool {
		return !u.has(path) || now.Sub(written[path]) <= table.OrphanAge
	}), nil
}

// checkCollectable says why files that were listed for first must not be judged by t.
func checkCollectable(t, first *meta.Table) error {
	switch {
	case !t.Flag("gc.enabled", true):
		return doubt("the table's property gc.enabled is false")
	case strings.HasSuffix(t.Location, "--table-s3"): // AWS keeps this ending for the locations of S3 Tables, which cannot be listed.
		return doubt("S3 Tables removes them itself")
	case t.UUID != first.UUID || t.Location != first.Location:
		return doubt("the table was replaced or moved meanwhile")
	case slices.ContainsFunc(t.Snapshots, func(s *meta.Snapshot) bool { return !t.Files.Holds(s.ManifestList) }):
		return doubt("a snapshot's list of manifests is not inside the table's location")
	}
	return nil
}

// list returns the paths of all files in the table's folders for data and metadata.
// The usual folder for metadata is always among them, since another table with this location would show there.
func list(ctx context.Context, t *meta.Table) (paths []string, _ error) {
	for _, folder := range slices.Compact([]string{table.DataFolder(t), table.MetadataFolder(t), t.Location + "/metadata"}) {
		for path, err := range t.Files.List(ctx, folder+"/") {
			if chain.IsPermanent(err) { // A catalog may hand out credentials that only read and write.
				return nil, doubtf("the table's files may not be listed: %v", err)
			}
			if err != nil {
				return nil, err
			}
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// oldAmong returns those files that are over table.OrphanAge old, with the times when they were written.
func oldAmong(ctx context.Context, t *meta.Table, paths []string) (map[string]time.Time, error) {
	old := map[string]time.Time{}
	for _, path := range paths {
		switch _, written, err := t.Files.Stat(ctx, path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case written.Unix() > 0 && time.Since(written) > table.OrphanAge: // Zero means that the store does not know.
			old[path] = written
		}
	}
	return old, nil
}
