package main

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
)

// A place keeps tables. It has a folder, or else a namespace.
type place struct {
	Folder, Catalog, Namespace string
}

func (p place) String() string {
	if p.Folder != "" {
		return "in a folder"
	}
	return "in a REST catalog"
}

func (n namespace) place() place { return place{Catalog: n.catalog, Namespace: n.name} }

// A tableWriter commits one partition's records to a table through the library, one record at a time, with no broker.
type tableWriter struct {
	sink   *iceberg.Sink
	last   segment.Info
	record kgo.Record
	lost   lostCommits
}

// writer goes on from where the partition ends. It creates the table if need be.
func (p place) writer(ctx context.Context, table string, partition int32) (_ *tableWriter, err error) {
	w := &tableWriter{last: segment.Info{ClusterID: "bench", Topic: table, Partition: partition}, record: events(1, 200)[0]}
	cfg := iceberg.Config{Catalog: p.Catalog, Namespace: p.Namespace, Logger: slog.New(&w.lost)}
	if p.Folder != "" {
		if cfg.Store, err = segment.OpenDir(p.Folder); err != nil {
			return nil, err
		}
	}
	if w.sink, err = iceberg.New(cfg); err != nil {
		return nil, err
	}
	if err := w.sink.Prepare(ctx, w.last.Source()); err != nil {
		return nil, err
	}
	last, _, err := w.sink.Last(ctx, w.last.Source(), partition)
	w.last.End = last.End
	return w, err
}

// commit publishes the partition's next record, and returns how long that took.
func (w *tableWriter) commit(ctx context.Context) (time.Duration, error) {
	now, info := time.Now(), w.last
	info.Start, info.End, info.Rows, info.FirstTimestamp, info.LastTimestamp = info.End, info.End+1, 1, now, now
	err := w.sink.Publish(ctx, info, func(yield func(*kgo.Record, error) bool) {
		r := w.record
		r.Topic, r.Partition, r.Offset, r.Timestamp = info.Topic, info.Partition, info.Start, now
		yield(&r, nil)
	})
	if err == nil {
		w.last = info
	}
	return time.Since(now), err
}

// lostCommits is a log that only counts the commits in which a Sink came second.
type lostCommits struct{ atomic.Int64 }

func (l *lostCommits) Handle(_ context.Context, r slog.Record) error {
	if r.Message == "lost a commit to another writer" {
		l.Add(1)
	}
	return nil
}

func (*lostCommits) Enabled(context.Context, slog.Level) bool { return true }
func (l *lostCommits) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l *lostCommits) WithGroup(string) slog.Handler          { return l }
