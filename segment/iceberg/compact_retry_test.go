package iceberg

import (
	"context"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
)

type manifestCounter struct {
	warehouse.Store
	written *int
}

func (s manifestCounter) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if strings.Contains(name, "/manifests/files-") {
		*s.written++
	}
	return s.Store.Create(ctx, name, write)
}

func TestACompactionThatLosesWritesItsManifestsOnlyOnce(t *testing.T) {
	t.Parallel()
	cfg, writer, dir := smallFiles(t)
	end, written := int64(6), 0
	cfg.Store = manifestCounter{cfg.Store.(warehouse.Store), &written}
	s := must(New(cfg))
	s.catalog = &overtaken{Catalog: s.catalog, rival: func(try int) {
		if try < 3 {
			end = publishDays(t, writer, end, 1, 2)
		}
	}}
	mustCompact(t, s, Compacted{Merged: 6, Written: 2})
	wantOffsets(t, s, end)
	if stored := filesUnder(dir, ".avro"); written != 3+1 || len(stored) != 2*6+written+1 {
		t.Errorf("it wrote %d manifests, and the table has %d with their lists", written, len(stored))
	}
	after := load(t, s, orders.Topic)
	for entry, err := range table.Live(t.Context(), after) {
		if must(entry, err).SnapshotID() == *after.CurrentID != (entry.SequenceNum() == after.LastSequence) {
			t.Errorf("a file of snapshot %d has the sequence number %d", entry.SnapshotID(), entry.SequenceNum())
		}
	}
}

func TestCompactionOnS3ReadsAHintAgainThatIsReplacedUnderIt(t *testing.T) {
	t.Parallel()
	cfg := inBucket(t)
	writer, end, listed := must(New(cfg)), int64(1), false
	mustPublish(t, writer, 0, 0, end)
	s := intercepted(cfg, func(call, name string, do func() error) error {
		err := do()
		listed = listed || call == "list" && path.Base(name) == "data"
		if listed && call == "open" && path.Base(name) == "version-hint.text" && end < 4 {
			mustPublish(t, writer, 0, end, end+1)
			end++
		}
		return err
	})
	if _, err := s.Compact(t.Context(), orders.Topic); err != nil || end != 4 {
		t.Errorf("got %v, with the table at %d", err, end)
	}
}
