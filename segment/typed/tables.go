package typed

import (
	"context"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed/internal/frame"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

func init() { decoding.Learn = learnForTable }

// A tableSegment is a decoding.Segment: one segment on its way into a table's columns.
type tableSegment struct {
	format  *Format
	records iter.Seq2[*kgo.Record, error]
	writer  *writer // for all its files, so that it sums them up
	uses    []use   // in the order of Versions
	places  map[use]int
	ids     []int32 // of the uses
}

// A use is a schema of the values, or of the keys.
type use struct {
	schemas *schemas
	decoder *schema.Decoder
}

func learnForTable(ctx context.Context, format segment.Format, topic string, records iter.Seq2[*kgo.Record, error]) (decoding.Segment, error) {
	f := format.(*Format)
	values, keys, err := f.learn(ctx, topic, records)
	if err != nil {
		return nil, err
	}
	t := &tableSegment{format: f, records: records, writer: f.newTableWriter(topic, values, keys), places: map[use]int{}}
	for _, s := range []*schemas{values, keys} {
		if s == nil {
			continue
		}
		used := s.used
		if all := s.decoders(); len(used) < len(all) { // No record was needed to find the schema file.
			used = []match{{decoder: all[0]}}
		}
		for _, m := range used {
			u := use{s, m.decoder}
			t.places[u], t.uses, t.ids = len(t.uses), append(t.uses, u), append(t.ids, max(m.number, 0))
		}
	}
	if _, told := tally.In(ctx); f.mustDecode(told, topic) {
		return t, t.checkSomethingFits()
	}
	return t, nil
}

func (f *Format) newTableWriter(topic string, values, keys *schemas) *writer {
	return &writer{cfg: &f.cfg, topic: topic, omitting: len(values.omit) > 0, values: newFiller(values, true), keys: newFiller(keys, true)}
}

// checkSomethingFits is done before the table changes, since a wrong schema would leave its columns there for good.
func (t *tableSegment) checkSomethingFits() error {
	nowhere := &decoding.Plan{Target: func(decoding.Version) decoding.Target { return decoding.Target{} }}
	outcome, err := t.rehearse(nowhere, func(w *writer, r *kgo.Record) bool {
		if w.values.fill(r); !w.values.latest.whole {
			w.outcome.add(r, &w.values.latest, w.values.latest.err)
		}
		return !w.values.fitted
	})
	if err != nil {
		return err
	}
	return outcome.checkSomethingFits(t.writer.topic, t.format.cfg)
}

// rehearse calls fill for each record until it returns false, with a writer whose rows are thrown away.
func (t *tableSegment) rehearse(p *decoding.Plan, fill func(*writer, *kgo.Record) bool) (outcome, error) {
	// A batch needs some column, and the plan may have none.
	batch, err := columns.NewBatch(append(slices.Clip(p.Fields), columns.Field{Name: "kafka_offset", Type: columns.Int64}))
	if err != nil {
		return outcome{}, err
	}
	var keys *schemas
	if t.writer.keys != nil {
		keys = t.writer.keys.schemas
	}
	w := t.format.newTableWriter(t.writer.topic, t.writer.values.schemas, keys)
	defer w.release()
	defer t.rewind()
	w.aim(p.Fields, batch.Columns[:len(p.Fields)], batch.UndoRow, t.binder(p))
	for r, err := range t.records {
		if err != nil {
			return outcome{}, err
		}
		if !fill(w, r) {
			break
		}
		batch.UndoRow()
	}
	w.sumUp()
	return w.outcome, nil
}

// rewind makes the first records match as they did before any were gone over.
func (t *tableSegment) rewind() {
	if m := t.writer.values.schemas.matcher; m != nil {
		m.settle()
	}
}

func (t *tableSegment) version(i int) decoding.Version {
	s, d := t.uses[i].schemas, t.uses[i].decoder
	return decoding.Version{
		Index: i, ID: t.ids[i], Key: s.part == frame.Key, MayRename: d.Encoding != schema.JSON,
		Root: d.Shape().Describe(d.Plan.Type(), s.omit),
	}
}

func (t *tableSegment) binder(p *decoding.Plan) binder {
	return func(s *schemas, d *schema.Decoder, cols []*columns.Column) *table.Binding {
		i, learnt := t.places[use{s, d}]
		if !learnt { // A framing that follows its neighbours may be read otherwise among one day's. The row then keeps its bytes.
			return table.BindTarget(d.Plan.Type(), nil, new(decoding.Target), cols)
		}
		v := t.version(i)
		return table.BindTarget(d.Plan.Type(), &v.Root, new(p.Target(v)), cols)
	}
}

func (t *tableSegment) Versions() iter.Seq[decoding.Version] {
	return func(yield func(decoding.Version) bool) {
		for i := range t.uses {
			if !yield(t.version(i)) {
				return
			}
		}
	}
}

func (t *tableSegment) Omits() bool { return t.writer.omitting }

func (t *tableSegment) Conflicts(p *decoding.Plan) (map[error]bool, error) {
	found := map[error]bool{}
	_, err := t.rehearse(p, func(w *writer, r *kgo.Record) bool {
		for _, f := range []*filler{w.values, w.keys} {
			if f != nil && f.fill(r) {
				for _, conflict := range f.conflicts {
					found[conflict] = true
				}
				f.conflicts = f.conflicts[:0]
			}
		}
		return true
	})
	return found, err
}

func (t *tableSegment) Write(ctx context.Context, p *decoding.Plan, file *recordfile.Writer, records iter.Seq2[*kgo.Record, error]) error {
	w := t.writer
	w.file = file
	w.aim(p.Fields, file.Columns(), file.UndoRow, t.binder(p))
	return w.addAll(ctx, records)
}

func (t *tableSegment) Finish(ctx context.Context) {
	_, told := tally.In(ctx)
	t.writer.sumUp()
	t.format.report(t.writer, told)
	t.writer.release()
}
