package iceberg

import (
	"context"
	"io/fs"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
	"github.com/klease-io/klease/segment"
)

// An oddStore may refuse to list data files, have a clock that is behind, or let a rival work just before a file is opened.
type oddStore struct {
	warehouse.Store
	refuses bool
	behind  time.Duration
	opening func(name string)
}

func (s oddStore) Open(ctx context.Context, name string) (segment.File, error) {
	if s.opening != nil {
		s.opening(name)
	}
	return s.Store.Open(ctx, name)
}

// beforeOpening returns a Sink that lets rival work just before it first opens a file.
func beforeOpening(cfg Config, path string, rival func()) *Sink {
	once := sync.OnceFunc(rival)
	cfg.Store = oddStore{Store: cfg.Store.(warehouse.Store), opening: func(name string) {
		if strings.HasSuffix(path, name) {
			once()
		}
	}}
	return must(New(cfg))
}

// expireAll makes commits with no rows until the snapshots from before are gone, and their files too.
func expireAll(tb testing.TB, s *Sink) {
	rewriteMetadata(tb, s, func(m *meta.Metadata) {
		m.Properties["history.expire.max-snapshot-age-ms"] = "1"
	})
	last := *load(tb, s, orders.Topic).CurrentID
	for start := int64(0); load(tb, s, orders.Topic).Snapshot(last) != nil; start++ {
		must(0, s.Publish(tb.Context(), infoOf(1, start, start+1, nil), all(nil)))
	}
}

func TestASourceThatAnotherProgramHasMergedAndDeletedIsNoFailure(t *testing.T) {
	t.Parallel()
	cfg, s, dir := smallFiles(t)
	mustCompact(t, beforeOpening(cfg, fileWith(t, load(t, s, orders.Topic), 2).FilePath(), func() {
		mustCompact(t, s, Compacted{Merged: 6, Written: 2})
		expireAll(t, s)
	}), Compacted{})
	wantParquetFiles(t, dir, 2)
	wantOffsets(t, s, 6)
}

func TestASnapshotThatExpiresDuringTheSearchForOrphansIsNoFailure(t *testing.T) {
	t.Parallel()
	cfg, s, dir := oldTable(t)
	oldest := load(t, s, orders.Topic).Current().ManifestList
	must(0, s.Publish(t.Context(), infoOf(2, 0, 1, nil), all(nil)))
	mustCompact(t, beforeOpening(cfg, oldest, func() { expireAll(t, s) }), Compacted{Orphans: 1})
	wantParquetFiles(t, dir, 2)
	wantOffsets(t, s, 2)
}

func (s oddStore) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	if s.refuses && strings.HasSuffix(prefix, "/data/") {
		return func(yield func(string, error) bool) { yield("", fs.ErrPermission) }
	}
	return s.Store.List(ctx, prefix, after)
}

func (s oddStore) Stat(ctx context.Context, name string) (int64, time.Time, error) {
	size, written, err := s.Store.Stat(ctx, name)
	return size, written.Add(-s.behind), err
}

func TestAStoreThatMayNotBeListedIsStillCompacted(t *testing.T) {
	t.Parallel()
	cfg, _, _ := smallFiles(t)
	cfg.Store = oddStore{Store: cfg.Store.(warehouse.Store), refuses: true}
	if got, err := must(New(cfg)).Compact(t.Context(), orders.Topic); got.Merged != 6 || !strings.Contains(got.Note, "may not be listed") || err != nil {
		t.Errorf("Compact gives %+v and %v", got, err)
	}
}

func TestAClockThatIsDaysAheadMakesNoNewFileAnOrphan(t *testing.T) {
	t.Parallel()
	cfg, _, dir := oldTable(t)
	plantFile(dir+"/data/"+someUUID+".parquet", "", 0)
	cfg.Store = oddStore{Store: cfg.Store.(warehouse.Store), behind: veryStale}
	wantRemoved(t, must(New(cfg)), dir, anOrphan)
}
