package compact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// nameKey is what paths are compared by: the file's name alone. A folder has many spellings, with doubled slashes, escapes,
// links or an earlier location, and a file must never be missed for that. Two files with one name only keep each other.
func nameKey(file string) string {
	if plain, err := url.PathUnescape(file); err == nil {
		file = plain
	}
	return strings.ToLower(path.Base(file))
}

// Table writers put a UUID into a file's name, and klease 26 random characters. A file that a person has named is never an orphan.
const unique = `([^./_][^/]*)?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[^/]*|\b[a-z2-7]{26})`

// These match the paths, from the folder on, that a table's own files have. Any other folder may be another table's.
var (
	dataFile     = regexp.MustCompile(`^([^./_][^/]*=[^/]*/)*` + unique + `\.(parquet|orc|avro|puffin)$`)
	metadataFile = regexp.MustCompile(`^(manifests/)?` + unique + `\.(avro|stats|puffin|parquet|metadata\.json(\.gz)?)$`)
	versionFile  = regexp.MustCompile(`^v(\d{1,18})\.metadata\.json$`)
)

func versionOf(name string) (version int64, ok bool) {
	found := versionFile.FindStringSubmatch(name)
	if found == nil {
		return 0, false
	}
	version, _ = strconv.ParseInt(found[1], 10, 64)
	return version, true
}

// unreached has the listed files that no version of the table which it was shown has.
type unreached struct {
	byName map[string][]string
	hint   string          // the path of the version hint, if there is one
	read   map[string]bool // the manifests and lists whose files are all struck. They never change, so a new start is quick.
}

func newUnreached(t *meta.Table, listed []string) *unreached {
	u := &unreached{byName: map[string][]string{}, read: map[string]bool{}}
	data, metadata := meta.Canonical(table.DataFolder(t))+"/", meta.Canonical(table.MetadataFolder(t))+"/"
	oldest, _ := versionOf(path.Base(t.File))
	for _, earlier := range t.MetadataLog {
		version, _ := versionOf(path.Base(earlier.File))
		oldest = min(oldest, version)
	}
	for _, file := range listed {
		name, inMetadata := strings.CutPrefix(file, metadata)
		version, isVersion := versionOf(name)
		switch {
		case name == "version-hint.text":
			u.hint = file
		case inMetadata && (metadataFile.MatchString(name) || isVersion && version < oldest),
			strings.HasPrefix(file, data) && dataFile.MatchString(file[len(data):]):
			u.byName[nameKey(file)] = append(u.byName[nameKey(file)], file)
		}
	}
	return u
}

func (u *unreached) has(file string) bool { return u.byName[nameKey(file)] != nil }

func (u *unreached) paths() []string { return slices.Concat(slices.Collect(maps.Values(u.byName))...) }

func (u *unreached) keep(file string) {
	delete(u.byName, nameKey(file))
	delete(u.byName, nameKey(path.Base(file))) // A stray percent sign in a folder keeps the whole from being unescaped.
}

// strike takes out the files that a table has. Branches and tags need no more, since their snapshots are among the table's.
func (u *unreached) strike(ctx context.Context, t *meta.Table) error {
	u.keep(t.File)
	for _, earlier := range t.MetadataLog {
		u.keep(earlier.File)
	}
	for _, text := range slices.Concat(t.Statistics, t.PartitionStatistics) {
		var statistics struct {
			Path string `json:"statistics-path"`
		}
		if err := json.Unmarshal(text, &statistics); err != nil || statistics.Path == "" {
			return chain.Permanentf("an entry of its statistics has no path")
		}
		u.keep(statistics.Path)
	}
	if u.hint != "" {
		text, err := t.Files.Read(ctx, u.hint)
		for tries := 1; err != nil && !errors.Is(err, fs.ErrNotExist); tries++ { // On S3 it fails if a writer replaces the hint meanwhile.
			if chain.IsPermanent(err) || ctx.Err() != nil || tries == maxRestarts {
				return err
			}
			text, err = t.Files.Read(ctx, u.hint)
		}
		version := strings.TrimSpace(string(text))
		for _, name := range []string{version, version + ".metadata.json", "v" + version + ".metadata.json"} { // Readers take all three forms.
			u.keep(name)
		}
	}
	// The oldest go first, since they are the next to expire.
	for _, s := range slices.SortedFunc(slices.Values(t.Snapshots), func(a, b *meta.Snapshot) int { return cmp.Compare(a.Sequence, b.Sequence) }) {
		if err := u.strikeSnapshot(ctx, t, s); err != nil {
			return err
		}
	}
	return nil
}

func (u *unreached) strikeSnapshot(ctx context.Context, t *meta.Table, s *meta.Snapshot) error {
	if u.read[s.ManifestList] {
		return nil
	}
	manifests, err := table.Manifests(ctx, t, s)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if u.read[manifest.FilePath()] {
			continue
		}
		for entry, err := range table.Entries(ctx, t, manifest) {
			if err != nil {
				return err
			}
			// A reader of changes needs a deleted file for as long as the snapshot that deleted it lasts.
			if entry.Status() != ice.EntryStatusDELETED || t.Snapshot(entry.SnapshotID()) != nil {
				u.keep(entry.DataFile().FilePath())
			}
		}
		u.keep(manifest.FilePath())
		u.read[manifest.FilePath()] = true
	}
	u.keep(s.ManifestList)
	u.read[s.ManifestList] = true
	return nil
}
