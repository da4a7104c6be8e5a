package columns

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func mustBatch(tb testing.TB, fields ...Field) *Batch {
	tb.Helper()
	b, err := NewBatch(fields)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func mustEnd(tb testing.TB, b *Batch) {
	if err := b.EndRow(); err != nil {
		tb.Fatal(err)
	}
}

// orders has id, and items: a list of groups of sku and a list of tags.
func orders(tb testing.TB) (b *Batch, id, items, sku, tags *Column) {
	b = mustBatch(tb, Field{Name: "id", Type: Int64}, ListOf("items", Field{Type: Group, Children: []Field{
		{Name: "sku", Type: String}, ListOf("tags", Field{Type: Int32}),
	}}))
	item := b.Columns[1].Children[0]
	return b, b.Columns[0], b.Columns[1], item.Children[0], item.Children[1]
}

func TestLevelsAreParquets(t *testing.T) {
	b, id, items, sku, tags := orders(t)
	tag := tags.Children[0]
	id.Int64(0, 1) // [{a, [1, null]}, null, {null, []}]
	sku.Text(0, "a")
	tag.Int32(0, 1)
	tag.Null(tags.Next())
	items.Children[0].Null(items.Next())
	tags.Empty(items.Next())
	sku.Null(items.Next())
	mustEnd(t, b)
	id.Null(0)
	items.Empty(0)
	mustEnd(t, b)
	id.Null(0)
	items.Null(0)
	mustEnd(t, b)

	want := Page{Values: []byte{1, 0, 0, 0}, Definitions: []Level{6, 5, 2, 4, 1, 0}, Repetitions: []Level{0, 2, 1, 1, 0, 0}}
	if err := b.CheckPages(); err != nil || !reflect.DeepEqual(tag.Page, want) || tag.String() != "items.list.element.tags.list.element" {
		t.Fatalf("%s holds %v, error %v", tag, tag.Page, err)
	}
}

func TestUndoneRowLeavesNothing(t *testing.T) {
	fill := func(undo bool) (pages []string) {
		b, id, items, sku, tags := orders(t)
		for i := range 3 {
			if undo {
				id.Int64(0, 99)
				sku.Text(0, "half")
				sku.Text(items.Next(), "a row")
				b.UndoRow()
			}
			id.Int64(0, int64(i))
			sku.Text(0, "whole")
			tags.Null(0)
			mustEnd(t, b)
		}
		for _, c := range b.Leaves {
			pages = append(pages, fmt.Sprint(c.Page))
		}
		return pages
	}
	if got, want := fill(true), fill(false); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestWrongRowIsAnError(t *testing.T) {
	for want, fill := range map[string]func(id, items, sku, tags *Column){
		"id was given 0 times":          func(_, items, _, _ *Column) { items.Null(0) },
		"id was given 2 times":          func(id, items, _, _ *Column) { id.Null(0); id.Null(0); items.Null(0) },
		"sku was given 2 times":         func(id, items, _, _ *Column) { id.Null(0); items.Null(0); items.Null(0) },
		"id was given a value of":       func(id, items, _, _ *Column) { id.Double(0, 1); items.Null(0) },
		"id was given an empty list":    func(id, items, _, _ *Column) { id.Empty(0); items.Null(0) },
		"level 1 out of place":          func(id, items, _, _ *Column) { id.Null(0); items.Null(1) },
		"disagree about items.list.ele": func(id, _, sku, tags *Column) { id.Null(0); sku.Null(0); sku.Null(1); tags.Null(0) },
	} {
		b, id, items, sku, tags := orders(t)
		fill(id, items, sku, tags)
		err := b.EndRow()
		if err == nil {
			err = b.CheckPages()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMapWithAKeyAndNoValueIsAnError(t *testing.T) {
	b := mustBatch(t, MapOf("m", Field{Type: String}, Field{Type: Bool}))
	m := b.Columns[0]
	m.Children[0].Text(0, "a")
	m.Children[1].Bool(0, true)
	m.Children[0].Text(m.Next(), "b")
	mustEnd(t, b)
	if b.CheckPages() == nil {
		t.Fatal("no error")
	}
}

func TestBadFieldsAreRefused(t *testing.T) {
	deep, wide := Field{Type: Bool}, Field{Name: "a", Type: Bool}
	for range MaxDepth {
		deep = ListOf("l", deep)
	}
	for range 60 {
		other := wide
		other.Name = "b"
		wide = Field{Name: "a", Type: Group, Children: []Field{wide, other}}
	}
	for want, f := range map[string]Field{
		"nested over":    deep,
		"over the limit": wide,
		"needs a field":  {Type: Group},
		"are named":      {Type: Group, Children: []Field{{Name: "a", Type: Bool}, {Name: "a", Type: Bool}}},
		"decimal(39,0)":  {Type: Decimal, Precision: 39},
		"required leaf":  MapOf("m", ListOf("", Field{Type: Bool}), Field{Type: Bool}),
		"type 0":         {},
	} {
		if err := Check([]Field{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDecimalIsKeptIfItFitsThePrecision(t *testing.T) {
	for precision := 1; precision <= MaxPrecision; precision++ {
		limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil)
		most := new(big.Int).Sub(limit, big.NewInt(1))
		for _, n := range []*big.Int{new(big.Int), most, limit, new(big.Int).Neg(most), new(big.Int).Neg(limit), new(big.Int).Lsh(big.NewInt(1), 128)} {
			twos := func(size int) []byte {
				return new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size))).FillBytes(make([]byte, size))
			}
			for _, size := range []int{n.BitLen()/8 + 1, 20} {
				c := mustBatch(t, Field{Type: Decimal, Precision: precision}).Columns[0]
				fits := n.CmpAbs(limit) < 0
				if c.Decimal(0, twos(size)) != fits || (fits && (!slices.Equal(c.Values, twos(c.Field.Width())) || (c.Values[0] >= 0x80) != (n.Sign() < 0))) {
					t.Errorf("%v in %d bytes, in %d digits: %x", n, size, precision, c.Values)
				}
			}
		}
	}
}

func numbered(n int, t Type) (fields []Field) {
	for i := range n {
		fields = append(fields, Field{Name: fmt.Sprint("c", i), Type: t})
	}
	return fields
}

func TestMemoryIsBoundedWhenEachColumnIsLargeInTurn(t *testing.T) {
	b := mustBatch(t, numbered(1000, Bytes)...)
	value := make([]byte, 1<<20)
	for large := range 30 {
		for !b.Full() {
			for i, c := range b.Columns {
				if i == large {
					c.Bytes(0, value)
				} else {
					c.Null(0)
				}
			}
			mustEnd(t, b)
		}
		b.Reset()
		held := 0
		for _, c := range b.Leaves {
			held += cap(c.Values) + cap(c.Definitions)
		}
		if held > 16<<20 {
			t.Fatalf("%d bytes are held after %d batches", held, large+1)
		}
	}
}

func fillBatch(tb testing.TB, b *Batch) (rows int) {
	for ; !b.Full(); rows++ {
		for _, c := range b.Columns {
			c.Int64(0, int64(rows))
		}
		mustEnd(tb, b)
	}
	b.Reset()
	return rows
}

func TestRowsAllocateNothing(t *testing.T) {
	b := mustBatch(t, numbered(1000, Int64)...)
	if n := testing.AllocsPerRun(2, func() { fillBatch(t, b) }); n > 0 {
		t.Fatalf("%v allocations for a batch", n)
	}
}

func BenchmarkValue(b *testing.B) {
	for _, n := range []int{10, 1000} {
		b.Run(fmt.Sprint(n, "columns"), func(b *testing.B) {
			batch, rows := mustBatch(b, numbered(n, Int64)...), 0
			for b.Loop() {
				rows += fillBatch(b, batch)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rows*n), "ns/value")
		})
	}
}
