package typed

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed/internal/frame"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

const maxError = 1000 // bytes in kafka_error

// A writer writes one segment.
type writer struct {
	cfg          *Config
	topic        string
	file         *recordfile.Writer
	fields       []columns.Field // the file's, without Kafka's
	values, keys *filler         // keys may be nil
	keyGroup     *columns.Column // nil if no key has a schema
	outcome      outcome

	omitting bool
}

func (f *Format) write(ctx context.Context, out io.Writer, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	w, err := f.newWriter(ctx, out, info.Topic, records)
	if err != nil {
		return err
	}
	defer w.release()
	defer w.file.Release()
	if err := w.addAll(ctx, records); err != nil {
		return err
	}

	_, told := tally.In(ctx)
	if w.sumUp(); f.mustDecode(told, info.Topic) {
		if err := w.outcome.checkSomethingFits(info.Topic, f.cfg); err != nil {
			return err
		}
	}
	info.Version, info.Errors, info.NewFields = chain.TypedVersion, w.outcome.errors, w.outcome.extra
	if err := w.file.Close(ctx, info); err != nil {
		return err
	}
	f.report(w, told)
	told.Columns, err = w.file.Summary()
	return err
}

// mustDecode reports whether a segment is refused if none of its values fits.
func (f *Format) mustDecode(told *tally.Tally, topic string) bool {
	return told.FirstValues && !f.cfg.KeepUndecodable && !f.warnings.hasDecoded(topic)
}

// sumUp completes the outcome, after the last record.
func (w *writer) sumUp() {
	w.outcome.fitted, w.outcome.newNames = w.values.fitted, newNames(w.values, "")
	if w.keys != nil {
		w.outcome.newNames = append(w.outcome.newNames, newNames(w.keys, recordfile.KeyFields+".")...)
	}
}

// report is for a segment that has been written.
func (f *Format) report(w *writer, told *tally.Tally) {
	f.warnings.report(f.cfg.Logger, w.topic, w.outcome, f.registry != nil)
	f.warnOfDoubts(w)
	told.Errors, told.NewFields, told.Decoded = w.outcome.errors, w.outcome.extra, w.values.fitted
}

// learn finds the schemas of the records' values and, unless keys is nil, of their keys.
func (f *Format) learn(ctx context.Context, topic string, records iter.Seq2[*kgo.Record, error]) (values, keys *schemas, err error) {
	if values, err = f.schemasOf(ctx, frame.Value, topic); err == nil {
		keys, err = f.schemasOf(ctx, frame.Key, topic)
	}
	if err == nil {
		err = learn(records, values, keys)
	}
	if err == nil {
		err = f.checkOmitted(ctx, topic, values, keys)
	}
	return values, keys, err
}

// newWriter learns the records' schemas, and begins a file with their columns.
func (f *Format) newWriter(ctx context.Context, out io.Writer, topic string, records iter.Seq2[*kgo.Record, error]) (*writer, error) {
	values, keys, err := f.learn(ctx, topic, records)
	if err != nil {
		return nil, err
	}

	w := &writer{cfg: &f.cfg, topic: topic, omitting: len(values.omit) > 0}
	_, told := tally.In(ctx)
	valueShape, keyShape := values.shape(), table.Shape{}
	fields, keyFields := valueShape.Fields(), []columns.Field(nil)
	// Tombstones and bad records give no columns, and one file without them makes DuckDB refuse every query of its folder.
	if len(values.decoders()) == 0 {
		if fields = slices.Clip(told.ValueFields); told.MayWait && told.FirstValues {
			return nil, tally.ErrNoColumns
		}
	}
	if keys != nil {
		keyShape = keys.shape()
		if keyFields = keyShape.Fields(); len(keys.decoders()) == 0 {
			keyFields = told.KeyFields
		}
	}
	if len(keyFields) > 0 {
		fields = append(fields, columns.Field{Name: recordfile.KeyFields, Type: columns.Group, Children: keyFields})
	}
	if w.file, err = recordfile.NewWriter(out, w.layout(), fields, parquetfile.Compression(f.cfg.Compression)); err != nil {
		return nil, err
	}
	w.values, w.keys = newFiller(values, false), newFiller(keys, false)
	w.aim(fields, w.file.Columns(), w.file.UndoRow, func(s *schemas, d *schema.Decoder, cols []*columns.Column) *table.Binding {
		if s == keys {
			return keyShape.Bind(d.Plan.Type(), cols)
		}
		return valueShape.Bind(d.Plan.Type(), cols)
	})
	return w, nil
}

// A binder takes the values of one of the schemas into some columns.
type binder func(*schemas, *schema.Decoder, []*columns.Column) *table.Binding

// aim gives the fillers the columns that were made from fields, of which the last may be the keys' group.
func (w *writer) aim(fields []columns.Field, cols []*columns.Column, undoRow func(), bind binder) {
	w.fields, w.keyGroup = fields, nil
	if last := len(fields) - 1; last >= 0 && strings.EqualFold(fields[last].Name, recordfile.KeyFields) {
		cols, w.keyGroup = cols[:last], cols[last]
	}
	w.values.aim(cols, undoRow, bind) // They come first in a row.
	switch {
	case w.keyGroup != nil:
		w.keys.aim(w.keyGroup.Children, w.keyGroup.Undo, bind)
	case w.keys != nil:
		w.keys.aim(nil, func() {}, bind)
	}
}

func (w *writer) layout() recordfile.Layout {
	switch {
	case w.omitting:
		return recordfile.TypedOmit
	case w.cfg.DropRaw:
		return recordfile.TypedDropRaw
	}
	return recordfile.Typed
}

func (w *writer) release() {
	w.values.release()
	w.keys.release()
}

func (w *writer) addAll(ctx context.Context, records iter.Seq2[*kgo.Record, error]) error {
	for r, err := range records {
		if err == nil {
			err = w.add(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) add(ctx context.Context, r *kgo.Record) error {
	value := &w.values.latest
	if !w.values.fill(r) {
		for _, c := range w.values.columns {
			c.Null(0)
		}
	}
	decoded := recordfile.Decoded{SchemaID: value.schemaID, Whole: value.whole}
	cause, lost := value.err, w.omitting && value.failed
	if w.keys != nil {
		key := w.addKey(r)
		decoded.OmitKey = w.omitting && (key.omits || !key.whole)
		cause, lost = withKeyError(cause, key.err), lost || decoded.OmitKey && key.failed
		if key.extra && !value.extra { // The value's own are counted below.
			w.outcome.extra++
		}
	}
	if !value.whole || cause != nil {
		w.outcome.add(r, value, cause)
	}
	switch {
	case cause == nil:
		return w.file.Add(ctx, r, decoded)
	case len(w.conflicts()) > 0:
		return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, w.conflicts()[0])
	case lost && !w.cfg.KeepUndecodable && !w.cfg.StopOnUndecodable:
		cause = fmt.Errorf("%w; its bytes may hold an omitted field, so they cannot be kept: to store its row without them, give %s", cause, keepOption)
		fallthrough
	case w.cfg.StopOnUndecodable:
		return &UndecodableError{Topic: w.topic, Partition: r.Partition, Offset: r.Offset, Cause: cause}
	}
	text := cause.Error()
	decoded.Error = strings.ToValidUTF8(text[:min(len(text), maxError)], "")
	return w.file.Add(ctx, r, decoded)
}

// conflicts returns those of the values and the keys.
func (w *writer) conflicts() []error {
	if w.keys == nil {
		return w.values.conflicts
	}
	return slices.Concat(w.values.conflicts, w.keys.conflicts)
}

func (w *writer) addKey(r *kgo.Record) *filled {
	if !w.keys.fill(r) && w.keyGroup != nil {
		w.keyGroup.Null(0)
	}
	return &w.keys.latest
}

func withKeyError(value, key error) error {
	switch {
	case key == nil:
		return value
	case value == nil:
		return fmt.Errorf("key: %w", key)
	}
	return fmt.Errorf("%w; key: %w", value, key)
}
