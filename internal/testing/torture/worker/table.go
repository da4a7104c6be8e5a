package worker

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
)

// Namespace has the table in the run's catalog.
const Namespace = "torture"

// A Table says that the builders write an Iceberg table. With no Catalog it is in the store.
type Table struct {
	Catalog  string            // its URL
	Settings map[string]string // that lead to the run's MinIO
}

func (w *worker) openTable(ctx context.Context, logger *slog.Logger) (_ segment.Sink, err error) {
	cfg := iceberg.Config{KeepRaw: w.Worker%4 >= 2, Snappy: w.Worker%2 == 0, Logger: logger}
	if w.Registry != "" {
		if cfg.Typed, err = w.decoding(logger); err != nil {
			return nil, err
		}
	}
	if w.Table.Catalog != "" {
		cfg.Catalog, cfg.Namespace, cfg.Settings = w.Table.Catalog, Namespace, w.Table.Settings
	} else if cfg.Store, err = w.openWarehouse(ctx); err != nil {
		return nil, err
	}
	sink, err := iceberg.New(cfg)
	return witnessedTable{sink, w.log}, err
}

// witnessedTable puts a segment in the history before the builder can learn that it is stored.
type witnessedTable struct {
	*iceberg.Sink
	log *history.Log
}

func (t witnessedTable) note(kind history.Kind, info segment.Info) {
	t.log.Add(history.Event{
		Kind: kind, Partition: info.Partition, Start: info.Start, Next: info.End,
		Text: fmt.Sprintf("offsets %d to %d of partition %d", info.Start, info.End, info.Partition),
	})
}

func (t witnessedTable) Last(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
	last, exists, err := t.Sink.Last(ctx, src, partition)
	if err == nil && exists {
		t.note(history.Stored, last)
	}
	return last, exists, err
}

func (t witnessedTable) Publish(ctx context.Context, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	t.note(history.Creating, info)
	err := t.Sink.Publish(ctx, info, records)
	if err == nil {
		t.note(history.Created, info)
	}
	return err
}

func (w *worker) openWarehouse(ctx context.Context) (segment.Store, error) {
	store, err := w.openPlainStore(ctx)
	store = versioned{store, w.log}
	if w.Faults {
		store = faultyWarehouse{&faulty{ownStore: store, log: w.log, random: w.random(0)}}
	}
	return store, err
}

func isVersion(name string) bool { return strings.HasSuffix(name, ".metadata.json") }

// versioned puts in the history each version of a table's metadata that the store says it has made.
type versioned struct {
	ownStore
	log *history.Log
}

func (s versioned) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	err := s.ownStore.Create(ctx, name, write)
	if err == nil && isVersion(name) {
		s.log.Add(history.Event{Kind: history.Versioned, Text: name})
	}
	return err
}

// faultyWarehouse has most of its faults in the write that commits. A commit takes several other writes, and would
// seldom get through if each failed as often.
type faultyWarehouse struct{ *faulty }

// longStall is time for rivals to make several versions, and to delete the one that the stalled writer is about to make.
const longStall = 2 * time.Second

func (s faultyWarehouse) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if !isVersion(name) && s.roll(8) > 0 {
		return s.ownStore.Create(ctx, name, write)
	}
	if isVersion(name) && s.strikes(5, "writer stalls before its commit") {
		pause(ctx, longStall)
	}
	return s.faulty.Create(ctx, name, write)
}

func (s faultyWarehouse) Replace(ctx context.Context, name string, content []byte) error {
	switch {
	case s.strikes(2, "version hint is written late"):
		pause(ctx, longStall)
	case s.strikes(4, "version hint cannot be written"):
		return errInjected
	}
	return s.ownStore.Replace(ctx, name, content)
}
