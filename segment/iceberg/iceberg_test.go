package iceberg

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/segmenttest"
)

func checkRules(t *testing.T, cfg Config) {
	s := must(New(cfg))
	err := segmenttest.CheckSinkRows(t.Context(), s, segmenttest.Rows{Read: func(ctx context.Context, src segment.Source, partition int32) (values []string, _ error) {
		stored, err := s.catalog.Load(ctx, src.Topic)
		if errors.Is(err, meta.ErrNoTable) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		rows, err := rowsOf(ctx, stored)
		for _, row := range rows {
			if row.partition == partition {
				values = append(values, row.value)
			}
		}
		return values, err
	}})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFolderKeepsTheRulesOfASink(t *testing.T) {
	t.Parallel()
	cfg, _ := inFolder(t)
	checkRules(t, cfg)
}

func TestReadersFindATableWithNoCatalog(t *testing.T) {
	t.Parallel()
	cfg, dir := inFolder(t)
	s := must(New(cfg))
	for start := range int64(25) { // enough for manifests to be merged
		mustPublish(t, s, 0, start, start+1)
	}
	wantOffsets(t, s, 25)
	got := icetest.At(dir+"/orders").Rows(t, icetest.Query{Columns: []string{"kafka_offset"}, Where: "kafka_offset >= 3 and kafka_offset < 5 and kafka_timestamp > '2026-03-01T00:00:00+00:00'"})
	if want := []string{`{"kafka_offset":3}`, `{"kafka_offset":4}`}; !slices.Equal(got, want) {
		t.Errorf("the readers see %q, want %q", got, want)
	}
}
