package iceberg

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/segment"
)

var (
	orders = segment.Source{ClusterID: "cluster", Topic: "orders", TopicID: "id"}
	noon   = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	quiet  = slog.New(slog.DiscardHandler)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inFolder returns the Config of a warehouse in a new folder, and that folder.
func inFolder(tb testing.TB) (Config, string) {
	dir := tb.TempDir()
	return Config{Store: must(segment.OpenDir(dir)), Logger: quiet}, dir
}

// numbered returns the records of a partition from start up to end. Each has its offset as its value.
func numbered(partition int32, start, end int64) (records []*kgo.Record) {
	for offset := start; offset < end; offset++ {
		records = append(records, &kgo.Record{Topic: orders.Topic, Partition: partition, Offset: offset, Timestamp: noon, Value: fmt.Append(nil, offset)})
	}
	return records
}

func all(records []*kgo.Record) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}
}

func infoOf(partition int32, start, end int64, records []*kgo.Record) segment.Info {
	info := segment.Info{
		Version: 1, ClusterID: orders.ClusterID, Topic: orders.Topic, TopicID: orders.TopicID,
		Partition: partition, Start: start, End: end, Rows: int64(len(records)),
	}
	if len(records) > 0 {
		info.FirstTimestamp, info.LastTimestamp = records[0].Timestamp, records[len(records)-1].Timestamp
	}
	return info
}

// publishRecords publishes one segment of the topic orders. The records are of one partition, and their offsets have no gap.
func publishRecords(ctx context.Context, s *Sink, records []*kgo.Record) error {
	first, last := records[0], records[len(records)-1]
	return s.Publish(ctx, infoOf(first.Partition, first.Offset, last.Offset+1, records), all(records))
}

func mustPublish(tb testing.TB, s *Sink, partition int32, start, end int64) {
	tb.Helper()
	if err := publishRecords(tb.Context(), s, numbered(partition, start, end)); err != nil {
		tb.Fatal(err)
	}
}

func load(tb testing.TB, s *Sink, topic string) *meta.Table {
	tb.Helper()
	t, err := s.catalog.Load(tb.Context(), s.places.NameOf(topic))
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

// A storedRow is what a table has of a record.
type storedRow struct {
	partition int32
	offset    int64
	value     string
}

// rowsOf reads a table that only klease has written, with no Python.
func rowsOf(ctx context.Context, t *meta.Table) (rows []storedRow, _ error) {
	for entry, err := range table.Live(ctx, t) {
		if err != nil {
			return nil, err
		}
		f, err := t.Files.Open(ctx, entry.DataFile().FilePath())
		if err != nil {
			return nil, err
		}
		defer f.Close() //nolint:errcheck // It was only read.
		file, err := parquetfile.Open(f, func(string) error { return nil })
		if err != nil {
			return nil, err
		}
		for batch, err := range file.Batches(ctx, parquetfile.MaxSparseEntries) {
			if err != nil {
				return nil, err
			}
			rows = appendRows(rows, batch)
		}
	}
	return rows, nil
}

func appendRows(rows []storedRow, b *columns.Batch) []storedRow {
	le := binary.LittleEndian
	for range b.Rows() {
		rows = append(rows, storedRow{
			int32(le.Uint32(b.Column("kafka_partition").Take())), int64(le.Uint64(b.Column("kafka_offset").Take())), string(b.Column("kafka_value").Take()),
		})
	}
	return rows
}

// wantOffsets checks that the table of orders has each partition's offsets up to its end once, and that its properties say the same.
func wantOffsets(tb testing.TB, s *Sink, ends ...int64) {
	tb.Helper()
	t := load(tb, s, orders.Topic)
	rows, err := rowsOf(tb.Context(), t)
	if err != nil {
		tb.Fatal(err)
	}
	got := make([][]int64, len(ends))
	for _, row := range rows {
		got[row.partition] = append(got[row.partition], row.offset)
	}
	for partition, end := range ends {
		slices.Sort(got[partition])
		var want []int64
		for offset := range end {
			want = append(want, offset)
		}
		last, _, err := table.Last(t.Metadata, int32(partition))
		if !slices.Equal(got[partition], want) || last.End != end || err != nil {
			tb.Fatalf("partition %d has the offsets %v and ends at %d (%v), want all up to %d", partition, got[partition], last.End, err, end)
		}
	}
	if added := table.RowsAdded(t.Metadata); added != int64(len(rows)) {
		tb.Fatalf("the table counts %d rows, and has %d", added, len(rows))
	}
}
