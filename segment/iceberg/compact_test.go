package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/icetest"
)

func TestCompactionMakesOneFileOfADayAndThenDoesNothing(t *testing.T) {
	t.Parallel()
	cfg, _ := inFolder(t)
	s := must(New(cfg))
	for start := range int64(6) {
		mustPublish(t, s, 1, 2*start, 2*start+2)
		mustPublish(t, s, 0, start, start+1)
	}
	mustCompact(t, s, Compacted{Merged: 12, Written: 1})
	wantOffsets(t, s, 6, 12)
	after := load(t, s, orders.Topic)
	for i, row := range must(rowsOf(t.Context(), after)) {
		if at := int64(row.partition)*6 + row.offset; at != int64(i) {
			t.Fatalf("row %d is %+v, which is out of order", i, row)
		}
	}
	mustCompact(t, s, Compacted{})
	if again := load(t, s, orders.Topic); again.File != after.File {
		t.Errorf("the second run committed %s", again.File)
	}
}

func TestMergedFilesThatComeOutSmallAreMergedInTheSameRun(t *testing.T) {
	t.Parallel()
	cfg, _ := inFolder(t)
	s := must(New(cfg))
	end := publishDays(t, s, 0, 8, 1)
	size := liveFiles(t, load(t, s, orders.Topic))[0].FileSizeBytes()
	rewriteMetadata(t, s, func(m *meta.Metadata) {
		m.Properties["write.target-file-size-bytes"] = string(must(json.Marshal(size * 9 / 2)))
	})
	mustCompact(t, s, Compacted{Merged: 8, Written: 1})
	mustCompact(t, s, Compacted{})
	wantOffsets(t, s, end)
}

func TestReadersFindCompactedDaysByTheirFilters(t *testing.T) {
	t.Parallel()
	_, s, dir := smallFiles(t)
	mustCompact(t, s, Compacted{Merged: 6, Written: 2})
	for where, want := range map[string]string{
		"": "012345", "kafka_offset >= 4": "45", "kafka_offset < 1": "0",
		"kafka_timestamp >= '2026-03-02T00:00:00+00:00'": "135", "kafka_timestamp < '2026-03-02T00:00:00+00:00'": "024",
	} {
		if got := digitsOf(icetest.At(dir).Rows(t, icetest.Query{Columns: []string{"kafka_offset"}, Where: where})); got != want {
			t.Errorf("where %s, the readers see the offsets %s, want %s", where, got, want)
		}
	}
}

func digitsOf(rows []string) string {
	return strings.NewReplacer(`{"kafka_offset":`, "", "}", "").Replace(strings.Join(rows, ""))
}

func TestCompactionEndsBesideAWriterThatGoesOn(t *testing.T) {
	t.Parallel()
	cfg, writer, _ := smallFiles(t)
	end := int64(6)
	s := must(New(cfg))
	s.catalog = &overtaken{Catalog: s.catalog, rival: func(try int) {
		if try < 4 { // These are enough for the writer to merge the manifests that the first try has rewritten.
			end = publishDays(t, writer, end, 3, 2)
		}
	}}
	mustCompact(t, s, Compacted{Merged: 6, Written: 2})
	wantOffsets(t, s, end)
}

func TestOfTwoCompactionsTheLoserLeavesNothing(t *testing.T) {
	t.Parallel()
	cfg, s, dir := smallFiles(t)
	mustCompact(t, overtakenOnce(cfg, func() { mustCompact(t, s, Compacted{Merged: 6, Written: 2}) }), Compacted{})
	wantOffsets(t, s, 6)
	wantParquetFiles(t, dir, 8)
}

// lateAnswer makes its commits, and then stops their caller.
type lateAnswer struct {
	meta.Catalog
	stop func()
}

func (c lateAnswer) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	must(c.Catalog.Commit(ctx, base, change))
	c.stop()
	return nil, ctx.Err()
}

func TestMergedFilesStayIfTheirCommitIsInDoubt(t *testing.T) {
	t.Parallel()
	cfg, s, _ := smallFiles(t)
	ctx, stop := context.WithCancel(t.Context())
	stopped := must(New(cfg))
	stopped.catalog = lateAnswer{stopped.catalog, stop}
	if _, err := stopped.Compact(ctx, orders.Topic); !errors.Is(err, context.Canceled) {
		t.Fatalf("Compact gives %v", err)
	}
	wantOffsets(t, s, 6)
}

func TestACompactionThatIsStoppedKeepsItsEarlierSteps(t *testing.T) {
	t.Parallel()
	cfg, _ := inFolder(t)
	s := must(New(cfg))
	publishDays(t, s, 0, 2, 2)
	// The table says that the first day's files are so large that they make a step of their own.
	rewriteMetadata(t, s, func(m *meta.Metadata) { m.Properties["write.target-file-size-bytes"] = "4000000000" })
	for _, name := range []string{"a", "b"} {
		stored := load(t, s, orders.Topic)
		small := fileWith(t, stored, 0)
		path := stored.Location + "/data/" + strings.Repeat(name, 26) + ".parquet"
		must(0, os.Link(small.FilePath(), path))
		addAsAnother(t, s, stored.Spec, must(ice.NewDataFileBuilder(stored.Spec, ice.EntryContentData, path, ice.ParquetFile, small.Partition(), nil, nil, 1, 300<<20)).
			LowerBoundValues(small.LowerBoundValues()).Build())
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := must(New(cfg))
	stopped.catalog = &overtaken{Catalog: stopped.catalog, rival: func(try int) {
		if try == 1 {
			stop()
		}
	}}
	if got, err := stopped.Compact(ctx, orders.Topic); got != (Compacted{Merged: 4, Written: 1}) || !errors.Is(err, context.Canceled) {
		t.Fatalf("Compact gives %+v and %v", got, err)
	}
	mustCompact(t, s, Compacted{Merged: 2, Written: 1})
}

func TestADamagedFileIsNamedAndTheOthersAreMerged(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string, data []byte) error{
		"cut short": func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)/2], 0o600) },
		"a page":    func(path string, data []byte) error { data[30] ^= 1; return os.WriteFile(path, data, 0o600) },
		"missing":   func(path string, _ []byte) error { return os.Remove(path) },
		"other rows": func(path string, _ []byte) error {
			cfg, dir := inFolder(t)
			mustPublish(t, must(New(cfg)), 0, 0, 2)
			return os.Rename(filesUnder(dir, ".parquet")[0], path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, s, _ := smallFiles(t)
			path := fileWith(t, load(t, s, orders.Topic), 2).FilePath()
			good := must(os.ReadFile(path))
			must(0, damage(path, slices.Clone(good)))
			got, err := s.Compact(t.Context(), orders.Topic)
			if got != (Compacted{Merged: 5, Written: 2, LeftAlone: 1}) || err == nil || !strings.Contains(err.Error(), path) {
				t.Fatalf("Compact gives %+v and %v", got, err)
			}
			must(0, os.WriteFile(path, good, 0o600))
			wantOffsets(t, s, 6)
		})
	}
}

func TestFilesOfAnEarlierSpecAreLeftAlone(t *testing.T) {
	t.Parallel()
	cfg, s, dir := smallFiles(t)
	unpartition := func() {
		rewriteMetadata(t, s, func(m *meta.Metadata) {
			m.Specs, m.SpecID = append(m.Specs, json.RawMessage(`{"spec-id":1,"fields":[]}`)), 1
		})
		publishDays(t, s, 6, 2, 2)
	}
	mustCompact(t, overtakenOnce(cfg, unpartition), Compacted{LeftAlone: 6})
	wantParquetFiles(t, dir, 8)
	mustCompact(t, s, Compacted{Merged: 2, Written: 1, LeftAlone: 6})
	wantOffsets(t, s, 10)
}

func TestCompactionCreatesNoTableAndTakesNoOther(t *testing.T) {
	t.Parallel()
	cfg, s, dir := smallFiles(t)
	if _, err := s.Compact(t.Context(), "other"); !errors.Is(err, meta.ErrNoTable) || len(filesUnder(dir+"/..", "v1.metadata.json")) != 1 {
		t.Errorf("for a missing table Compact gives %v", err)
	}
	cfg.Tables = map[string]string{"other": "orders"}
	if _, err := must(New(cfg)).Compact(t.Context(), "other"); err == nil || !strings.Contains(err.Error(), `holds topic "orders"`) {
		t.Errorf("for another topic's table Compact gives %v", err)
	}
}
