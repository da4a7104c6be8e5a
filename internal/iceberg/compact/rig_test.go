package compact

import (
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is an unpartitioned table of any schema, with random rows.
type rig struct {
	*testing.T
	Job
	folder string
	random *rand.Rand
	rows   []*value
}

// A value is a group's fields by their IDs, a list's or a map's elements as such groups, or a leaf as text. Null is nil.
type value struct {
	fields   map[int]*value
	elements []*value
	text     string
}

func newRig(t *testing.T, seed uint64, fields ...ice.NestedField) *rig {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	store := must(dirstore.Open(disk.OS{}, dir))
	store.AllowDelete()
	r := &rig{T: t, folder: dir + "/t", random: rand.New(rand.NewPCG(seed, 0))}
	r.Job = Job{Catalog: &warehouse.Catalog{Store: store, Log: log}, Name: "t", Topic: "t", Log: log}
	definition := meta.Definition{Schema: ice.NewSchema(0, fields...), Spec: *ice.UnpartitionedSpec, Properties: table.Take(chain.Source{Topic: "t"})}
	must(r.Catalog.Create(t.Context(), "t", definition))
	return r
}

func (r *rig) table() *meta.Table { return must(r.Catalog.Load(r.Context(), r.Name)) }

func (r *rig) edit(e *table.Edit) {
	c := table.Commit{Catalog: r.Catalog, Name: r.Name, Log: r.Log, Plan: func(*meta.Table) (*table.Edit, error) { return e, nil }}
	must(c.Run(r.Context()))
}

func (r *rig) alter(fields ...ice.NestedField) {
	schema := ice.NewSchema(0, fields...)
	r.edit(&table.Edit{Schema: schema, LastColumnID: schema.HighestFieldID()})
}

func (r *rig) compact(want Result) {
	r.Helper()
	if got, err := r.Job.Run(r.Context()); got != want || err != nil {
		r.Fatalf("compaction gives %+v and %v, want %+v", got, err, want)
	}
}

// addFile commits so many rows.
func (r *rig) addFile(count int) {
	t := r.table()
	f := table.File{Path: table.NewDataPath(t, table.NoDay), Day: table.NoDay, Begun: time.Now()}
	f.Size = must(t.Files.Create(r.Context(), f.Path, func(out io.Writer) error {
		w := must(parquetfile.NewWriter(out, writable(t.Schema.Fields()), parquetfile.Snappy))
		defer w.Release()
		for range count {
			r.rows = append(r.rows, r.group(w.Batch().Columns, 0))
			if err := w.EndRow(r.Context()); err != nil {
				return err
			}
		}
		err := w.Close(r.Context(), rows.Footer)
		f.File = rows.FileOf(w)
		return err
	}))
	r.edit(&table.Edit{Add: []table.File{f}})
}

func (r *rig) group(fields []*columns.Column, rep columns.Level) *value {
	v := &value{fields: map[int]*value{}}
	for _, c := range fields {
		v.fields[c.Field.ID] = r.fill(c, rep)
	}
	return v
}

func (r *rig) fill(c *columns.Column, rep columns.Level) *value {
	n := r.random.Int64N(20_000) - 10_000
	switch t := c.Field.Type; {
	case !c.Field.Required && r.random.IntN(5) == 0:
		c.Null(rep)
		return nil
	case t == columns.Group:
		return r.group(c.Children, rep)
	case t == columns.List || t == columns.Map:
		v := new(value)
		for range r.random.IntN(4) {
			v.elements, rep = append(v.elements, r.group(c.Children, rep)), c.Next()
		}
		if v.elements == nil {
			c.Empty(rep)
		}
		return v
	case t.IsDecimal():
		c.Decimal(rep, binary.BigEndian.AppendUint64(nil, uint64(n)))
	case t == columns.Bool:
		n &= 1
		c.Bool(rep, n == 1)
	case t == columns.Float:
		c.Float(rep, float32(n)/10)
		return &value{text: fmt.Sprint(float64(float32(n) / 10))}
	case t == columns.Double:
		c.Double(rep, float64(n))
	case t == columns.UUID:
		c.UUID(rep, [16]byte(fmt.Appendf(nil, "%16d", n)))
	case t.Physical() == columns.PhysicalInt32:
		c.Int32(rep, int32(n))
	case t.Physical() == columns.PhysicalInt64:
		c.Int64(rep, n)
	case n%8 == 0 && !c.Field.Required:
		c.Text(rep, "")
		return new(value)
	default:
		c.Text(rep, fmt.Sprint(n))
	}
	return &value{text: fmt.Sprint(n)}
}

func takeGroup(fields []*columns.Column) *value {
	v := &value{fields: map[int]*value{}}
	for _, c := range fields {
		v.fields[c.Field.ID] = take(c)
	}
	return v
}

func take(c *columns.Column) *value {
	switch {
	case c.TakeNull():
		return nil
	case c.Field.Type == columns.Group:
		return takeGroup(c.Children)
	case len(c.Children) == 0:
		return &value{text: textOf(c.Field.Type, c.Take())}
	}
	v := new(value)
	for more := !c.TakeEmpty(); more; more = c.More() {
		v.elements = append(v.elements, takeGroup(c.Children))
	}
	return v
}

func textOf(t columns.Type, v []byte) string {
	switch le := binary.LittleEndian; {
	case t == columns.Decimal:
		return new(big.Int).Sub(new(big.Int).SetBytes(v), new(big.Int).Lsh(big.NewInt(int64(v[0]>>7)), uint(8*len(v)))).String()
	case t == columns.Bool:
		return fmt.Sprint(v[0])
	case t == columns.Float:
		return fmt.Sprint(float64(math.Float32frombits(le.Uint32(v))))
	case t == columns.Double:
		return fmt.Sprint(math.Float64frombits(le.Uint64(v)))
	case t.Physical() == columns.PhysicalInt32:
		return fmt.Sprint(int32(le.Uint32(v)))
	case t.Physical() == columns.PhysicalInt64:
		return fmt.Sprint(int64(le.Uint64(v)))
	}
	return strings.TrimSpace(string(v))
}

// spell returns a value as a reader of the type sees it.
func (v *value) spell(t ice.Type) string {
	nested, isNested := t.(ice.NestedType)
	var parts []string
	switch {
	case v == nil:
		return "null"
	case !isNested:
		return v.text
	case v.fields != nil:
		for _, f := range nested.Fields() {
			parts = append(parts, f.Name+":"+v.fields[f.ID].spell(f.Type))
		}
	}
	for _, element := range v.elements {
		parts = append(parts, element.spell(t))
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// wantRows checks that the table has the rows that were added, as its current schema shows them.
func (r *rig) wantRows() {
	r.Helper()
	t := r.table()
	row := &ice.StructType{FieldList: t.Schema.Fields()}
	var got, want []string
	for entry, err := range table.Live(r.Context(), t) {
		data := must(t.Files.Read(r.Context(), must(entry, err).DataFile().FilePath()))
		for batch, err := range must(parquetfile.Open(strings.NewReader(string(data)), checkFooter)).Batches(r.Context(), parquetfile.MaxSparseEntries) {
			for range must(batch, err).Rows() {
				got = append(got, takeGroup(batch.Columns).spell(row))
			}
		}
	}
	for _, v := range r.rows {
		want = append(want, v.spell(row))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.Fatalf("the table has %d rows, and these %d were added:\n%.600q\n%.600q", len(got), len(want), got, want)
	}
}

func field(id int, name string, t ice.Type) ice.NestedField {
	return ice.NestedField{ID: id, Name: name, Type: t}
}
func structOf(fields ...ice.NestedField) ice.Type { return &ice.StructType{FieldList: fields} }
func listOf(id int, t ice.Type) ice.Type          { return &ice.ListType{ElementID: id, Element: t} }

func mapOf(id int, t ice.Type) ice.Type {
	return &ice.MapType{KeyID: id, KeyType: ice.StringType{}, ValueID: id + 1, ValueType: t}
}
