package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/catalogs"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed"
)

// Config sets up a Sink. It needs a Store, or else a Catalog and a Namespace.
type Config struct {
	// Store keeps tables with no catalog, each in a folder of its name. It is from [segment.OpenDir] or package s3.
	Store segment.Store

	Catalog   string            // the URL of a REST catalog
	Namespace string            // which must exist
	Settings  map[string]string // by Iceberg's usual names, such as token, credential and warehouse

	// Tables gives names to the tables of some topics. Any other has its topic's name.
	Tables map[string]string

	// Typed says how values are decoded. With no Registry, schema or ConnectJSON a table has only Kafka's columns.
	// Its DropRaw and Compression are not used.
	Typed typed.Config

	// KeepRaw keeps the bytes of every value, and not only of those that the columns do not hold whole.
	KeepRaw bool

	// ConflictColumns adds a column, such as price_double, for values that their field's column cannot hold. Without it they stop the topic.
	ConflictColumns bool

	Snappy bool         // in place of zstd: faster, and larger
	Logger *slog.Logger // slog.Default()
}

// A Sink writes tables, and creates those that are missing. It needs no closing.
type Sink struct {
	places  catalogs.Config
	catalog meta.Catalog
	encoder *rows.Encoder
	codec   string
	linger  time.Duration

	mu     sync.Mutex // guards topics, and is never held across a request
	topics map[string]*topic
}

// New checks cfg. It makes no request.
func New(cfg Config) (*Sink, error) {
	log := cmp.Or(cfg.Logger, slog.Default())
	s := &Sink{topics: map[string]*topic{}, codec: "zstd", linger: time.Second, places: catalogs.Config{
		Store: cfg.Store, Catalog: cfg.Catalog, Namespace: cfg.Namespace, Settings: cfg.Settings, Tables: maps.Clone(cfg.Tables), Log: log,
	}}
	if cfg.Snappy {
		s.codec = "snappy"
	}
	cfg.Typed.Logger = cmp.Or(cfg.Typed.Logger, log)
	var err error
	if s.catalog, err = s.places.Open(); err == nil {
		s.encoder, err = rows.New(rows.Config{Typed: cfg.Typed, KeepRaw: cfg.KeepRaw, ConflictColumns: cfg.ConflictColumns, Snappy: cfg.Snappy})
	}
	if err != nil {
		return nil, fmt.Errorf("iceberg: %w", err)
	}
	return s, nil
}

func (s *Sink) topic(name string) *topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[name] == nil {
		view := newView(s.catalog, s.places.NameOf(name))
		s.topics[name] = &topic{view: view, encoder: s.encoder, codec: s.codec, log: s.places.Log, commits: newCommits(view, s.places.Log, s.linger)}
	}
	return s.topics[name]
}

// Typed returns true, by which a builder allows for the memory that decoding takes.
func (*Sink) Typed() bool { return true }

// ID is the same for all sinks with the same Store, or with the same Catalog, warehouse and Namespace.
func (s *Sink) ID(ctx context.Context) (string, error) {
	id, err := s.catalog.ID(ctx)
	if err != nil {
		return "", fmt.Errorf("iceberg: %w", err)
	}
	return id, nil
}

type rightsChecker interface {
	CheckRights(context.Context, *meta.Table) error
}

// Prepare creates the topic's table, or checks that the one that is there can be written.
func (s *Sink) Prepare(ctx context.Context, src segment.Source) error {
	t := s.topic(src.Topic)
	current, err := t.open(ctx, src)
	// Otherwise a writer that may only read would learn of it once it has uploaded a segment, whose files would stay.
	if catalog, ok := s.catalog.(rightsChecker); ok && err == nil && !t.mayCommit.Load() {
		err = catalog.CheckRights(ctx, current)
		t.mayCommit.Store(err == nil)
	}
	return t.fail(err)
}

// Last reads a partition's place from the table's properties.
func (s *Sink) Last(ctx context.Context, src segment.Source, partition int32) (last segment.Info, exists bool, _ error) {
	t := s.topic(src.Topic)
	current, err := t.view.current(ctx)
	if current != nil {
		if err = t.check(current, src); err == nil {
			last, exists, err = table.Last(current.Metadata, partition)
		}
	}
	return last, exists, t.fail(err)
}

// Publish writes a file for each day that the records have. It commits them with the other segments that are ready.
func (s *Sink) Publish(ctx context.Context, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	t := s.topic(info.Topic)
	return t.fail(t.publish(ctx, info, records))
}
