package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/segment"
)

const (
	someUUID  = "0f8fad5b-d9cb-469f-a165-70867728950e"
	anOrphan  = "data/kafka_timestamp_day=2026-03-01/abcdefghijklmnopqrstuvwxyz.parquet"
	veryStale = table.OrphanAge + time.Hour
)

func plantFile(path, content string, age time.Duration) {
	then := time.Now().Add(-age)
	must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, then, then)))
}

func makeAllOld(dir string) {
	for _, path := range filesUnder(dir, "") {
		must(0, os.Chtimes(path, time.Time{}, time.Now().Add(-veryStale)))
	}
}

// oldTable returns one with nothing to merge, whose files are all old, and one of them an orphan.
func oldTable(tb testing.TB) (Config, *Sink, string) {
	cfg, dir := inFolder(tb)
	s := must(New(cfg))
	publishDays(tb, s, 0, 1, 2)
	plantFile(dir+"/orders/"+anOrphan, "", 0)
	makeAllOld(dir)
	return cfg, s, dir + "/orders"
}

// lostIn returns the files that go from a folder during work, by their paths inside it.
func lostIn(dir string, work func()) (lost []string) {
	before := filesUnder(dir, "")
	work()
	for _, path := range before {
		if _, err := os.Stat(path); err != nil {
			lost = append(lost, strings.TrimPrefix(path, dir+"/"))
		}
	}
	return lost
}

func wantRemoved(t *testing.T, s *Sink, dir string, want ...string) {
	t.Helper()
	lost := lostIn(dir, func() { mustCompact(t, s, Compacted{Orphans: len(want)}) })
	if slices.Sort(want); !slices.Equal(lost, want) {
		t.Errorf("%q were removed, want %q", lost, want)
	}
}

func TestOnlyOldFilesOfWritersThatNoSnapshotHasAreRemoved(t *testing.T) {
	t.Parallel()
	_, s, dir := oldTable(t)
	orphans := []string{
		"data/00000-0-" + someUUID + "-00001.parquet", "metadata/" + someUUID + "-m0.avro", "metadata/snap-1-1-" + someUUID + ".avro",
		"metadata/manifests/files-abcdefghijklmnopqrstuvwxyz.avro", "metadata/1-" + someUUID + ".stats",
	}
	for _, name := range append([]string{
		"data/export.parquet", "data/" + someUUID + ".csv", "data/." + someUUID + ".parquet", "data/backup/" + someUUID + ".parquet",
		"data/_temporary/a=1/" + someUUID + ".parquet", "other/" + someUUID + ".parquet", "data-old/" + someUUID + ".parquet",
		"partition=0/orders+0+00000000000000000000.parquet", "metadata/notes.avro", "metadata/2-" + someUUID + ".stats",
	}, orphans...) {
		plantFile(dir+"/"+name, "", veryStale)
	}
	plantFile(dir+"/data/young-"+someUUID+".parquet", "", table.OrphanAge-time.Hour)
	rewriteMetadata(t, s, func(m *meta.Metadata) {
		m.Statistics = []json.RawMessage{fmt.Appendf(nil, `{"snapshot-id":%d,"statistics-path":%q}`, *m.CurrentID, dir+"/metadata/2-"+someUUID+".stats")}
	})
	wantRemoved(t, s, dir, append(orphans, anOrphan)...)
	wantOffsets(t, s, 2)
	fenced := load(t, s, orders.Topic).File
	if wantRemoved(t, s, dir); load(t, s, orders.Topic).File != fenced {
		t.Error("a run that found no orphan made a commit")
	}
}

func TestFilesThatOnlyAnEarlierSnapshotHasAreNoOrphans(t *testing.T) {
	t.Parallel()
	_, s, dir := smallFiles(t)
	mustCompact(t, s, Compacted{Merged: 6, Written: 2})
	publishDays(t, s, 6, 1, 3)
	mustCompact(t, s, Compacted{Merged: 4, Written: 2})
	makeAllOld(dir)
	wantRemoved(t, s, dir)

	// Another program expires all snapshots but the last, and deletes no file.
	rewriteMetadata(t, s, func(m *meta.Metadata) { m.Snapshots = m.Snapshots[len(m.Snapshots)-1:] })
	must(s.Compact(t.Context(), orders.Topic))
	wantParquetFiles(t, dir, 3+4) // The last snapshot still says which files it deleted.
	wantOffsets(t, s, 9)
}

func TestVersionsAreRemovedOnlyBelowTheOldestInTheLog(t *testing.T) {
	t.Parallel()
	_, s, dir := oldTable(t)
	for start := range int64(3) {
		must(0, s.Publish(t.Context(), infoOf(1, start, start+1, nil), all(nil)))
	}
	rewriteMetadata(t, s, func(m *meta.Metadata) { m.MetadataLog = []meta.Earlier{m.MetadataLog[1], m.MetadataLog[3]} })
	makeAllOld(dir)
	wantRemoved(t, s, dir, anOrphan, "metadata/v1.metadata.json")
}

// adopt commits a file under the path that is given.
func adopt(tb testing.TB, s *Sink, path string) {
	t := load(tb, s, orders.Topic)
	day := map[int]any{ice.PartitionDataIDStart: ice.Date(1)}
	addAsAnother(tb, s, t.Spec, must(ice.NewDataFileBuilder(t.Spec, ice.EntryContentData, path, ice.ParquetFile, day, nil, nil, 1, 1<<30)).Build())
}

func TestAFileIsNoOrphanHoweverItsPathIsSpelt(t *testing.T) {
	t.Parallel()
	_, s, dir := oldTable(t)
	for i, spelling := range []string{"file://%s/data/%s", "%s//data/./%s", "/mnt/link/orders%.0s/data/%s", "%s/%%64ata/%s"} {
		name := fmt.Sprint(i, "-", someUUID, ".parquet")
		plantFile(dir+"/data/"+name, "", veryStale)
		adopt(t, s, fmt.Sprintf(spelling, dir, name))
	}
	plantFile(dir+"/data/a b-"+someUUID+".parquet", "", veryStale)
	adopt(t, s, dir+"/data/a%20b-"+someUUID+".parquet")
	wantRemoved(t, s, dir, anOrphan)
}

func TestAnOldFileThatIsCommittedJustBeforeTheFenceStays(t *testing.T) {
	t.Parallel()
	cfg, s, dir := oldTable(t)
	wantRemoved(t, overtakenOnce(cfg, func() { adopt(t, s, dir+"/"+anOrphan) }), dir)
}

func TestAWriterThatReadTheTableBeforeOrphansWereRemovedCannotCommit(t *testing.T) {
	t.Parallel()
	_, s, dir := oldTable(t)
	read := load(t, s, orders.Topic)
	wantRemoved(t, s, dir, anOrphan)
	if _, err := s.catalog.Commit(t.Context(), read, meta.Change{Snapshot: &meta.Snapshot{ID: 1}}); !errors.Is(err, meta.ErrConflict) {
		t.Errorf("its commit gives %v", err)
	}
}

func TestACopyOfATableLosesOnlyItsOwnOrphans(t *testing.T) {
	t.Parallel()
	_, _, dir := oldTable(t)
	cfg, elsewhere := inFolder(t)
	must(0, os.CopyFS(elsewhere+"/orders", os.DirFS(dir)))
	makeAllOld(elsewhere)
	if lost := lostIn(dir, func() { wantRemoved(t, must(New(cfg)), elsewhere+"/orders", anOrphan) }); lost != nil {
		t.Errorf("the original lost %q", lost)
	}
}

func TestNothingIsRemovedInDoubt(t *testing.T) {
	t.Parallel()
	for why, arrange := range map[string]func(*testing.T, *Sink, string){
		"gc.enabled": func(t *testing.T, s *Sink, _ string) {
			rewriteMetadata(t, s, func(m *meta.Metadata) { m.Properties["gc.enabled"] = "False" })
		},
		"00000-same-place": func(_ *testing.T, _ *Sink, dir string) {
			plantFile(dir+"/metadata/00000-same-place-"+someUUID+".metadata.json", `{"table-uuid":"`+someUUID+`"}`, 0)
		},
		"00009-fork": func(t *testing.T, s *Sink, dir string) {
			plantFile(dir+"/metadata/00009-fork.metadata.json", `{"last-sequence-number":9,"table-uuid":"`+load(t, s, orders.Topic).UUID+`"}`, 0)
		},
		"data/metadata/v1": func(_ *testing.T, _ *Sink, dir string) {
			must(0, must(New(Config{Store: must(segment.OpenDir(dir)), Tables: map[string]string{"orders": "data"}})).Prepare(t.Context(), orders))
		},
		"symbolic link": func(t *testing.T, _ *Sink, dir string) {
			shared := t.TempDir()
			plantFile(shared+"/"+someUUID+".parquet", "", veryStale)
			must(0, os.Symlink(shared, dir+"/data/day=1"))
		},
	} {
		t.Run(why, func(t *testing.T) {
			_, s, dir := oldTable(t)
			arrange(t, s, dir)
			var got Compacted
			if lost := lostIn(dir, func() { got = must(s.Compact(t.Context(), orders.Topic)) }); lost != nil || !strings.Contains(got.Note, why) {
				t.Errorf("%q were removed, and the note is %q", lost, got.Note)
			}
		})
	}
}

func TestNothingIsRemovedIfAnOldSnapshotCannotBeRead(t *testing.T) {
	t.Parallel()
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 100) }} {
		_, s, dir := oldTable(t)
		list := load(t, s, orders.Topic).Current().ManifestList
		must(0, s.Publish(t.Context(), infoOf(1, 0, 1, nil), all(nil)))
		must(0, damage(list))
		var err error
		if lost := lostIn(dir, func() { _, err = s.Compact(t.Context(), orders.Topic) }); lost != nil || err == nil || !strings.Contains(err.Error(), filepath.Base(list)) {
			t.Errorf("%q were removed, and the error is %v", lost, err)
		}
	}
}
