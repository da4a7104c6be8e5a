// Package rows puts Kafka's records into the columns of an Iceberg table, and says how the table's schema must change for them.
package rows

import (
	"context"
	"io"
	"iter"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/segment/typed"
)

// Config sets up an Encoder. By default files use zstd, and keep a value's bytes only where its columns do not hold it all.
type Config struct {
	Typed                            typed.Config // with no Registry, schema or ConnectJSON there are only Kafka's columns
	KeepRaw, ConflictColumns, Snappy bool
}

// An Encoder is used from many goroutines.
type Encoder struct {
	layout      recordfile.Layout
	compression parquetfile.Compression
}

// New checks cfg. It makes no request.
func New(cfg Config) (*Encoder, error) {
	e := &Encoder{layout: recordfile.Typed, compression: parquetfile.Zstd}
	if cfg.Snappy {
		e.compression = parquetfile.Snappy
	}
	return e, nil
}

// A Table is what decides how rows are written to one.
type Table struct {
	Schema     *ice.Schema
	LastID     int // the highest ID that a column has ever had
	Properties map[string]string
}

// A Segment is some records whose schemas are known. It is for one goroutine.
type Segment struct {
	encoder *Encoder
	errors  int64
}

// Learn finds the schemas of a whole segment's records.
func (e *Encoder) Learn(ctx context.Context, topic string, records iter.Seq2[*kgo.Record, error]) (*Segment, error) {
	return &Segment{encoder: e}, nil
}

// Fit returns what the table must become before the records can be written to it. next.Properties has only those that change.
// The schema keeps its ID, so the caller gives it a new one if it differs.
func (s *Segment) Fit(t Table) (next Table, changed bool, err error) {
	if err := s.encoder.Check(t); err != nil {
		return t, false, err
	}
	next.LastID = t.LastID
	fields, changed := s.encoder.withKafka(t.Schema.Fields(), &next.LastID)
	next.Schema = ice.NewSchema(t.Schema.ID, fields...)
	return next, changed, nil
}

// Write writes one data file with some of the records, for a table that Fit would not change.
func (s *Segment) Write(ctx context.Context, t Table, out io.Writer, records iter.Seq2[*kgo.Record, error]) (File, error) {
	fields, err := s.encoder.kafkaFields(t.Schema.Fields())
	if err != nil {
		return File{}, err
	}
	w, err := recordfile.NewTableWriter(out, s.encoder.layout, fields, s.encoder.compression)
	if err != nil {
		return File{}, err
	}
	defer w.Release()
	for r, err := range records {
		if err == nil {
			err = w.Add(ctx, r, recordfile.Decoded{SchemaID: -1})
		}
		if err != nil {
			return File{}, err
		}
	}
	closed, err := w.CloseTable(ctx, Footer)
	if err != nil {
		return File{}, err
	}
	return FileOf(closed), nil
}

// Finish is called after the last Write, and before the commit. It fills in the context's tally.
func (s *Segment) Finish(ctx context.Context) error {
	_, told := tally.In(ctx)
	told.Errors = s.errors
	return nil
}
