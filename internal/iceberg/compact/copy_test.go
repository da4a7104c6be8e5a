package compact

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/icetest"
)

var (
	integer, long, float, double = ice.Int32Type{}, ice.Int64Type{}, ice.Float32Type{}, ice.Float64Type{}
	text                         = ice.StringType{}
)

// A history makes random schemas, each from the one before by the changes that Iceberg allows.
type history struct {
	*rand.Rand
	lastID int
}

func (h *history) newField(depth int) ice.NestedField {
	h.lastID += 3
	id := h.lastID - 2
	leaves := []ice.Type{
		integer, long, float, double, text, ice.BooleanType{}, ice.BinaryType{}, ice.UUIDType{}, ice.DateType{}, ice.TimeType{},
		ice.TimestampType{}, ice.TimestampTzType{}, ice.DecimalTypeOf(6, 2), ice.DecimalTypeOf(12, 2), ice.DecimalTypeOf(20, 2),
	}
	t := leaves[h.IntN(len(leaves))]
	switch kind := h.IntN(5); {
	case depth == 3:
	case kind == 0:
		t = structOf(h.newField(depth+1), h.newField(depth+1), h.newField(depth+1))
	case kind == 1:
		t = listOf(id+1, h.newField(depth+1).Type)
	case kind == 2:
		t = mapOf(id+1, h.newField(depth+1).Type)
	}
	return field(id, fmt.Sprint("f", id), t)
}

func (h *history) change(fields []ice.NestedField, depth int) (next []ice.NestedField) {
	for _, f := range fields {
		if h.IntN(4) == 0 {
			f.Name += "x"
		}
		if f.Type = h.changeType(f.Type, depth); h.IntN(5) > 0 {
			next = append(next, f)
		}
	}
	if len(next) == 0 || h.IntN(2) == 0 {
		next = append(next, h.newField(depth))
	}
	h.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
	return next
}

func (h *history) changeType(t ice.Type, depth int) ice.Type {
	switch t := t.(type) {
	case *ice.StructType:
		return structOf(h.change(t.FieldList, depth+1)...)
	case *ice.ListType:
		return listOf(t.ElementID, h.changeType(t.Element, depth+1))
	case *ice.MapType:
		return mapOf(t.KeyID, h.changeType(t.ValueType, depth+1))
	case ice.DecimalType:
		return ice.DecimalTypeOf(min(38, t.Precision()+h.IntN(10)), t.Scale())
	case ice.Int32Type:
		return []ice.Type{t, long}[h.IntN(2)]
	case ice.Float32Type:
		return []ice.Type{t, double}[h.IntN(2)]
	}
	return t
}

func TestValuesStayAsTheyAreThroughRandomChangesOfTheSchema(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{Rand: rand.New(rand.NewPCG(seed, 1))}
			var fields []ice.NestedField
			for range 20 {
				fields = append(fields, h.newField(0))
			}
			r := newRig(t, seed, fields...)
			for range 3 {
				r.addFile(20)
				fields = h.change(fields, 0)
				r.alter(fields...)
			}
			r.compact(Result{Merged: 3, Written: 1})
			r.wantRows()
		})
	}
}

func TestFilesOfManyBatchesAreMergedWhole(t *testing.T) {
	r := newRig(t, 1, field(1, "a", long), field(2, "b", listOf(3, text)))
	r.addFile(20_000)
	r.addFile(20_000)
	r.compact(Result{Merged: 2, Written: 1})
	r.wantRows()
}

func TestReadersSeeTheSameAfterChangesOfTheSchema(t *testing.T) {
	r := newRig(t, 1,
		field(1, "n", integer), field(2, "ratio", float), field(3, "price", ice.DecimalTypeOf(6, 2)), field(4, "gone", text), field(5, "old", text),
		field(6, "who", structOf(field(7, "gone", text), field(8, "age", integer))), field(9, "sizes", listOf(10, integer)))
	r.addFile(30)
	r.alter(
		field(1, "n", long), field(2, "ratio", double), field(3, "price", ice.DecimalTypeOf(24, 2)), field(5, "renamed", text), field(11, "gone", long),
		field(6, "who", structOf(field(8, "years", long), field(12, "town", text))), field(9, "sizes", listOf(10, long)))
	r.addFile(30)
	stored := icetest.At(r.folder)
	queries := []icetest.Query{{}, {Where: "n > 0"}, {Where: "n < -9000"}, {Where: "gone is null"}, {Where: "renamed >= '5'"}, {Where: "ratio > 100.5"}}
	var before [][]string
	for _, q := range queries {
		before = append(before, must(stored.Read(t, icetest.PyIceberg, q)))
	}
	r.compact(Result{Merged: 2, Written: 1})
	for i, q := range queries {
		if after := stored.Rows(t, q); !slices.Equal(after, before[i]) || len(after) == 0 {
			t.Errorf("where %s, the readers saw\n%s\nand now see\n%s", q.Where, before[i], after)
		}
	}
}

func TestAColumnThatKleaseCannotWriteIsNoObstacle(t *testing.T) {
	r := newRig(t, 1, field(1, "a", structOf(field(2, "b", long))))
	r.addFile(10)
	r.addFile(10)
	r.alter(field(1, "a", structOf(field(2, "b", long), field(3, "c", ice.FixedTypeOf(3)))), field(4, "d", listOf(5, ice.FixedTypeOf(3))))
	r.compact(Result{Merged: 2, Written: 1})
	r.wantRows()
}

func TestFilesWhoseValuesWouldChangeAreLeftAlone(t *testing.T) {
	withDefault := field(3, "c", long)
	withDefault.InitialDefault = 7
	for name, fields := range map[string][]ice.NestedField{
		"a default":       {field(1, "a", long), field(2, "b", ice.DecimalTypeOf(6, 2)), withDefault},
		"a narrower type": {field(1, "a", integer), field(2, "b", ice.DecimalTypeOf(6, 2))},
		"another scale":   {field(1, "a", long), field(2, "b", ice.DecimalTypeOf(9, 3))},
		"another parent":  {field(1, "a", long), field(3, "c", structOf(field(2, "b", ice.DecimalTypeOf(6, 2))))},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, field(1, "a", long), field(2, "b", ice.DecimalTypeOf(6, 2)))
			r.addFile(5)
			r.addFile(5)
			r.alter(fields...)
			for range 3 {
				r.addFile(5)
			}
			r.compact(Result{Merged: 3, Written: 1, LeftAlone: 2})
		})
	}
}

// rival does something just before the first commit that is sent through it.
type rival struct {
	meta.Catalog
	first func()
}

func (c *rival) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	if first := c.first; first != nil {
		c.first = nil
		first()
	}
	return c.Catalog.Commit(ctx, base, change)
}

func TestAColumnThatComesBackBeforeTheCommitKeepsItsValues(t *testing.T) {
	both := []ice.NestedField{field(1, "a", long), field(2, "b", text)}
	r := newRig(t, 1, both...)
	r.addFile(10)
	r.addFile(10)
	r.alter(both[0])
	r.Catalog = &rival{r.Catalog, func() { r.alter(both...) }}
	r.compact(Result{Merged: 2, Written: 1})
	r.wantRows()
}

func TestAWideningThatIsUndoneBeforeTheCommitLeavesNoWideFile(t *testing.T) {
	r := newRig(t, 1, field(1, "a", integer))
	r.addFile(10)
	r.addFile(10)
	r.alter(field(1, "a", long))
	r.Catalog = &rival{r.Catalog, func() { r.alter(field(1, "a", integer)) }}
	r.compact(Result{Merged: 2, Written: 1})
	r.addFile(10)
	r.compact(Result{Merged: 2, Written: 1}) // A file of longs would be left alone.
	r.wantRows()
}
