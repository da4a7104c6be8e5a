// Package rows puts Kafka's records into the columns of an Iceberg table, and says how the table's schema must change for them.
//
//   - A field keeps its column when its schema renames it, and when a user renames the column. Two fields never share one by a reused name.
//   - A column's type only widens, as Iceberg allows. A value goes into it if it is the same value there.
//     Any other value is an error, or goes into a second column.
//   - Schemas are taken in the order of their first records, so where segments are cut does not decide a column's type.
//   - What has to be remembered is in the table, so every process chooses the same columns.
package rows

import (
	"context"
	"io"
	"iter"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/decoding"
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
	cfg    Config
	format *typed.Format // nil if nothing is decoded
}

// New checks cfg. It makes no request.
func New(cfg Config) (_ *Encoder, err error) {
	e, t := &Encoder{cfg: cfg}, &cfg.Typed
	// Some of these need a schema, and typed.New says so. Were Omit ignored, its fields would be stored.
	if t.Registry != nil || t.Schema != nil || t.ConnectJSON || t.DecodeKeys || len(t.TopicSchemas)+len(t.Omit)+len(t.TopicOmit) > 0 {
		if e.format, err = typed.New(cfg.Typed); err != nil {
			return nil, err
		}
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
	decoded decoding.Segment // nil if nothing is decoded

	// met says, for each conflict that has been looked for, whether some record has it.
	met map[conflict]bool

	plan   *plan // for the latest table that needed no change
	errors int64 // rows that have been written with a kafka_error
}

// Learn finds the schemas of a whole segment's records, which Fit may go over again. If the context's
// tally says that these are the table's first values, it fails if none of them decodes.
func (e *Encoder) Learn(ctx context.Context, topic string, records iter.Seq2[*kgo.Record, error]) (_ *Segment, err error) {
	s := &Segment{encoder: e, met: map[conflict]bool{}}
	if e.format != nil {
		if s.decoded, err = decoding.Learn(ctx, e.format, topic, records); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Segment) layout() recordfile.Layout {
	return s.encoder.layout(s.decoded != nil && s.decoded.Omits())
}

// Write writes one data file with some of the records, for a table that Fit would not change.
func (s *Segment) Write(ctx context.Context, t Table, out io.Writer, records iter.Seq2[*kgo.Record, error]) (File, error) {
	p, err := s.planFor(t)
	if err != nil {
		return File{}, err
	}
	compression := parquetfile.QuickZstd
	if s.encoder.cfg.Snappy {
		compression = parquetfile.Snappy
	}
	w, err := recordfile.NewTableWriter(out, s.layout(), slices.Concat(p.Fields, p.kafka), compression)
	if err != nil {
		return File{}, err
	}
	defer w.Release()
	if s.decoded != nil {
		err = s.decoded.Write(ctx, &p.Plan, w, records)
	} else {
		err = addUndecoded(ctx, w, records)
	}
	if err != nil {
		return File{}, err
	}
	closed, err := w.CloseTable(ctx, Footer)
	if err != nil {
		return File{}, err
	}
	file := FileOf(closed)
	for _, m := range file.Columns {
		if m.ID == p.errorID {
			s.errors += m.Values - m.Nulls
		}
	}
	return file, nil
}

func addUndecoded(ctx context.Context, w *recordfile.Writer, records iter.Seq2[*kgo.Record, error]) error {
	for r, err := range records {
		if err == nil {
			err = w.Add(ctx, r, recordfile.Decoded{SchemaID: -1})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Finish is called once, after the last Write and before the commit. It logs how the records fared, and fills in the context's tally.
func (s *Segment) Finish(ctx context.Context) error {
	ctx, told := tally.In(ctx)
	if s.decoded != nil {
		s.decoded.Finish(ctx)
	}
	told.Errors = s.errors // with the rows whose only fault is their timestamp
	return nil
}
