package table

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
)

const (
	// These hold for a table that sets no age for its snapshots. The age is Iceberg's default.
	// Every commit reads and writes all the snapshots, so their number needs a limit too.
	defaultAge   = 5 * 24 * time.Hour
	maxSnapshots = 250

	// maxExpired keeps a commit quick in a table that comes with a long history.
	maxExpired = 50
)

// expired returns the snapshots that go as one more is added at a time in milliseconds. They are the oldest of the main branch.
// What a tag or another branch needs stays, and so does what was rolled back or only staged, until it is over the age.
func expired(m *meta.Metadata, now int64) (ids []int64) {
	if !m.Flag("gc.enabled", true) { // Other tables may share its files.
		return nil
	}
	main, most := m.Refs[meta.Main], math.MaxInt
	least := cmp.Or(int64(main.MinSnapshots), m.Number("history.expire.min-snapshots-to-keep", 1))
	age := cmp.Or(main.MaxSnapshotAge, m.Number("history.expire.max-snapshot-age-ms", -1))
	if age < 0 {
		age, most = defaultAge.Milliseconds(), maxSnapshots
	}

	needed, inMain := map[int64]bool{}, map[int64]bool{}
	for name, ref := range m.Refs {
		if name == meta.Main {
			continue
		}
		for s := range m.Ancestry(m.Snapshot(ref.Snapshot)) {
			if needed[s.ID] = true; ref.Type != "branch" {
				break
			}
		}
	}
	// The current snapshot always stays, for the readers that have just loaded the table.
	kept, past := 1, false
	for s := range m.Ancestry(m.Current()) {
		kept, inMain[s.ID] = kept+1, true
		past = past || kept > 2 && int64(kept) > least && (kept > most || now-s.Time > age)
		needed[s.ID] = needed[s.ID] || !past
	}
	oldestFirst := slices.SortedFunc(slices.Values(m.Snapshots), func(a, b *meta.Snapshot) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for _, s := range oldestFirst {
		if !needed[s.ID] && (inMain[s.ID] || now-s.Time > age) && len(ids) < maxExpired {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// deleteExpired removes the files that only the snapshots which went between two versions had.
func deleteExpired(ctx context.Context, before, after *meta.Table, ids []int64) error {
	var gone []*meta.Snapshot
	for _, id := range ids {
		if after.Snapshot(id) == nil {
			gone = append(gone, before.Snapshot(id))
		}
	}
	if len(gone) == 0 {
		return nil
	}
	paths, err := onlyIn(ctx, before, after, gone)
	if err != nil {
		return err
	}
	for _, s := range gone {
		paths = append(paths, s.ManifestList)
	}
	for _, path := range paths {
		if after.Files.Holds(path) {
			err = errors.Join(err, after.Files.Delete(ctx, path))
		}
	}
	return err
}

// onlyIn returns the manifests and data files that went with some snapshots. It can tell that cheaply only if the history is one
// line, of which they were the start. Otherwise it returns none, and compaction finds them, since that reads every snapshot.
func onlyIn(ctx context.Context, before, after *meta.Table, gone []*meta.Snapshot) (paths []string, _ error) {
	line := slices.Collect(after.Ancestry(after.Current()))
	if len(line) == 0 || len(line) != len(after.Snapshots) {
		return nil, nil
	}
	oldest := line[len(line)-1]
	kept, err := Manifests(ctx, after, oldest)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, manifest := range kept {
		seen[manifest.FilePath()] = true
	}
	for s := range before.Ancestry(before.Snapshot(oldest.ID)) {
		if !slices.Contains(gone, s) {
			continue
		}
		manifests, err := Manifests(ctx, before, s)
		if err != nil {
			return nil, err
		}
		for _, manifest := range manifests {
			if manifest.SnapshotID() == s.ID && manifest.DeletedDataFiles() > 0 {
				if paths, err = appendDeleted(ctx, paths, before, manifest); err != nil {
					return nil, err
				}
			}
			if path := manifest.FilePath(); !seen[path] {
				seen[path], paths = true, append(paths, path)
			}
		}
	}
	return notLive(ctx, after, paths)
}

// appendDeleted adds the files that a manifest's own snapshot took out of the table.
func appendDeleted(ctx context.Context, paths []string, t *meta.Table, manifest ice.ManifestFile) ([]string, error) {
	for entry, err := range Entries(ctx, t, manifest) {
		if err != nil {
			return nil, err
		}
		if entry.Status() == ice.EntryStatusDELETED && entry.SnapshotID() == manifest.SnapshotID() {
			paths = append(paths, entry.DataFile().FilePath())
		}
	}
	return paths, nil
}

// notLive leaves out the data files that the table has now. Someone may have undone a deletion by adding the file again.
func notLive(ctx context.Context, t *meta.Table, paths []string) ([]string, error) {
	if !slices.ContainsFunc(paths, func(path string) bool { return !isManifestOfOurs(t, path) }) {
		return paths, nil
	}
	dead := map[string]bool{}
	for _, path := range paths {
		dead[meta.Canonical(path)] = true
	}
	for entry, err := range Live(ctx, t) {
		if err != nil {
			return nil, err
		}
		delete(dead, meta.Canonical(entry.DataFile().FilePath()))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !dead[meta.Canonical(path)] }), nil
}
