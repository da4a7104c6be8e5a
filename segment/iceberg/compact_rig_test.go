package iceberg

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

func mustCompact(tb testing.TB, s *Sink, want Compacted) {
	tb.Helper()
	if got, err := s.Compact(tb.Context(), orders.Topic); got != want || err != nil {
		tb.Fatalf("Compact gives %+v and %v, want %+v", got, err, want)
	}
}

// publishDays publishes segments of one record a day from an offset on, and returns where they end.
func publishDays(tb testing.TB, s *Sink, start int64, segments, days int) (end int64) {
	tb.Helper()
	for range segments {
		records := numbered(0, start, start+int64(days))
		for i, r := range records {
			r.Timestamp = noon.AddDate(0, 0, i)
		}
		if err := publishRecords(tb.Context(), s, records); err != nil {
			tb.Fatal(err)
		}
		start += int64(days)
	}
	return start
}

// smallFiles returns a table in a folder, and that folder. It has the offsets 0, 2 and 4 on one day and 1, 3 and 5 on the next, each in a file.
func smallFiles(tb testing.TB) (Config, *Sink, string) {
	cfg, dir := inFolder(tb)
	s := must(New(cfg))
	publishDays(tb, s, 0, 3, 2)
	return cfg, s, dir + "/orders"
}

// An overtaken catalog calls rival just before each commit, with the number of those that came before.
type overtaken struct {
	meta.Catalog
	rival   func(try int)
	commits int
}

func (c *overtaken) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	c.rival(c.commits)
	c.commits++
	return c.Catalog.Commit(ctx, base, change)
}

// overtakenOnce returns a Sink whose first commit comes just after rival's work.
func overtakenOnce(cfg Config, rival func()) *Sink {
	s := must(New(cfg))
	s.catalog = &overtaken{Catalog: s.catalog, rival: func(try int) {
		if try == 0 {
			rival()
		}
	}}
	return s
}

func liveFiles(tb testing.TB, t *meta.Table) (files []ice.DataFile) {
	for entry, err := range table.Live(tb.Context(), t) {
		files = append(files, must(entry, err).DataFile())
	}
	return files
}

// fileWith returns the data file that starts at an offset.
func fileWith(tb testing.TB, t *meta.Table, offset byte) ice.DataFile {
	column, _ := t.Schema.FindFieldByName("kafka_offset")
	files := liveFiles(tb, t)
	return files[slices.IndexFunc(files, func(f ice.DataFile) bool {
		return f.ContentType() == ice.EntryContentData && f.LowerBoundValues()[column.ID][0] == offset
	})]
}

// addAsAnother commits a file, as another program would.
func addAsAnother(tb testing.TB, s *Sink, spec ice.PartitionSpec, file ice.DataFile) {
	ctx, t := tb.Context(), load(tb, s, orders.Topic)
	next := &meta.Snapshot{
		ID: t.LastSequence + 1, Parent: t.CurrentID, Sequence: t.LastSequence + 1, Time: max(time.Now().UnixMilli(), t.LastUpdated),
		ManifestList: t.Location + "/metadata/snap-" + filepath.Base(file.FilePath()) + ".avro", Summary: json.RawMessage(`{"operation":"overwrite"}`),
	}
	content, path := ice.ManifestContentDeletes, next.ManifestList+"-m0.avro"
	if file.ContentType() == ice.EntryContentData {
		content = ice.ManifestContentData
	}
	var w *ice.ManifestWriter
	size := must(t.Files.Create(ctx, path, func(out io.Writer) error {
		w = must(ice.NewManifestWriter(2, out, spec, t.Schema, next.ID, ice.WithManifestWriterContent(content)))
		must(0, w.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &next.ID, nil, nil, file)))
		return w.Close()
	}))
	manifests := append(must(table.Manifests(ctx, t, t.Current())), must(w.ToManifestFile(path, size, ice.WithManifestFileContent(content))))
	must(t.Files.Create(ctx, next.ManifestList, func(out io.Writer) error {
		return ice.WriteManifestList(2, out, next.ID, next.Parent, &next.Sequence, 0, manifests)
	}))
	must(s.catalog.Commit(ctx, t, meta.Change{Snapshot: next}))
}

// rewriteMetadata changes the newest metadata file of a table in a folder, in place.
func rewriteMetadata(tb testing.TB, s *Sink, change func(*meta.Metadata)) {
	t := load(tb, s, orders.Topic)
	change(t.Metadata)
	must(0, os.WriteFile(t.File, must(json.Marshal(t.Metadata)), 0o600))
}

// filesUnder returns the paths in a folder, and all folders below it, that end in a way.
func filesUnder(dir, ending string) (paths []string) {
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasSuffix(path, ending) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func wantParquetFiles(tb testing.TB, dir string, want int) {
	tb.Helper()
	if got := filesUnder(dir, ".parquet"); len(got) != want {
		tb.Errorf("the folder has %d Parquet files, want %d", len(got), want)
	}
}
