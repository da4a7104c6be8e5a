package typed

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/jsonplan"
	"github.com/klease-io/klease/segment/typed/internal/registry"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

// idleRows lends memory from one Write to the next, unless a large record has swollen it.
var idleRows = sync.Pool{New: func() any { return new(table.Row) }}

const (
	maxIdleRow = 1 << 20
	maxBound   = 1 << 17 // columns, summed over a segment's bindings
)

// A filler decodes one segment's values, or its keys, into their columns.
type filler struct {
	schemas  *schemas
	bind     binder
	columns  []*columns.Column
	undo     func() // takes back what they were given for the open row
	bindings map[*schema.Decoder]*binding
	bound    *binding // the latest
	row      *table.Row
	latest   filled

	conflicts []error // of the parts of values that a table's columns did not hold

	maxBindings int // each takes memory for every column

	// fitted is set once a value has given some column a value. Until then the shortcut is not taken, since it cannot tell.
	fitted  bool
	guessed bool              // some record fitted two Protobuf messages
	erased  map[omission]bool // those that have led to a field
}

// A binding takes the values of one schema into the file's columns.
type binding struct {
	*table.Binding
	decoder  *schema.Decoder
	shortcut *jsonplan.Shortcut // may be nil
	omits    bool               // the schema has an omitted field
}

// filled says what became of one value.
type filled struct {
	schemaID int32 // or -1
	err      error
	failed   bool // err is about the whole value, and every column is null

	extra, rounded bool // it has fields that the schema lacks, or digits that a column lacks
	whole          bool // the columns hold all of it
	omits          bool // its schema has an omitted field
}

// newFiller returns nil for keys that are not decoded.
func newFiller(s *schemas, forTable bool) *filler {
	if s == nil {
		return nil
	}
	f := &filler{schemas: s, erased: map[omission]bool{}, bindings: map[*schema.Decoder]*binding{}, row: idleRows.Get().(*table.Row)}
	f.row.ForTable = forTable
	return f
}

// aim gives the filler the columns of a file.
func (f *filler) aim(cols []*columns.Column, undo func(), bind binder) {
	leaves := 1
	for _, c := range cols {
		leaves += c.Leaves()
	}
	clear(f.bindings)
	f.columns, f.undo, f.bind, f.bound, f.conflicts, f.maxBindings = cols, undo, bind, nil, nil, maxBound/leaves
}

func (f *filler) release() {
	if f == nil {
		return
	}
	if f.row.Unknown = (datum.Unknown{}); f.row.Size() <= maxIdleRow {
		idleRows.Put(f.row)
	}
}

// fill gives every column its entry for a record, and sets f.latest. It gives none
// to any for a null, or for bytes that cannot be parsed, and then returns false.
func (f *filler) fill(r *kgo.Record) bool {
	if f.schemas.part.Of(r) == nil {
		f.latest = filled{schemaID: -1, whole: true}
		return false
	}
	m := f.schemas.match(r)
	switch {
	case m.decoder == nil:
		return f.fail(m, m.err)
	case m.guessed && len(f.schemas.omit) > 0: // The omitted field could be stored under another's name.
		return f.fail(m, errGuessed)
	case f.bound == nil || f.bound.decoder != m.decoder:
		f.bound = f.bindingOf(m.decoder)
	}
	if !f.tryShortcut(f.bound, m.payload) {
		if err := f.decode(f.bound, m); err != nil {
			return f.fail(m, f.schemas.explain(r, m, err))
		}
	}
	row, v := f.row, &f.latest
	v.schemaID, v.err, v.failed, v.extra, v.rounded, v.omits = m.number, nil, false, row.Extra, row.Rounded, f.bound.omits
	if row.Faulted() {
		v.err, f.conflicts = row.Faults(m.decoder.Plan.Type()), append(f.conflicts, row.Conflicts...)
	}
	v.whole, f.guessed = v.err == nil && !row.Extra && !row.Partial && !row.Rounded, f.guessed || m.guessed
	return true
}

var (
	errUnknownID = errors.New("the registry has no schema with its ID")
	errGuessed   = errors.New("its Protobuf message indexes can mean two messages that are nested beside a map, and both fit it")
)

func (f *filler) fail(m *match, err error) bool {
	f.latest = filled{schemaID: m.number, err: err, failed: err != nil, whole: err == nil}
	if len(f.schemas.omit) > 0 { // What only looks like an ID is a few bytes of the value, which may be those of an omitted field.
		f.latest.schemaID = -1
		if u, _ := errors.AsType[registry.Unusable](err); u.Unknown {
			f.latest.err = errUnknownID
		}
	}
	return false
}

func (f *filler) bindingOf(d *schema.Decoder) *binding {
	b := f.bindings[d]
	if b == nil {
		if len(f.bindings) >= f.maxBindings {
			clear(f.bindings)
		}
		b = &binding{decoder: d, Binding: f.bind(f.schemas, d, f.columns), omits: f.schemas.omit.In(d.Plan.Type())}
		if json, ok := d.Plan.(*jsonplan.Plan); ok && len(f.schemas.omit) == 0 {
			b.shortcut = json.Shortcut(b.Binding)
		}
		f.bindings[d] = b
	}
	return b
}

func (f *filler) tryShortcut(b *binding, payload []byte) bool {
	if b.shortcut == nil || !f.fitted {
		return false
	}
	if b.shortcut.Fill(f.row, payload) && !f.row.Faulted() {
		return true
	}
	f.undo()
	return false
}

func (f *filler) decode(b *binding, m *match) error {
	tree, typ := &f.row.Tree, m.decoder.Plan.Type()
	switch err := m.decoder.Plan.Decode(tree, m.payload); {
	case err != nil:
		return err
	case tree.Faulty(datum.Root):
		return tree.Cause(datum.Root)
	case tree.Faulted() && m.err != nil: // The schema was only a second choice, and the fields that seem to fit it may be noise.
		return m.err
	}
	f.fitted = f.fitted || tree.GivesAny(datum.Root, typ)
	for _, o := range f.schemas.omissions {
		if o.paths(f.schemas.part).Erase(tree, typ) {
			f.erased[o] = true
		}
	}
	b.Fill(f.row)
	return nil
}
