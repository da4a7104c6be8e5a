package parquetfile

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/storage/columns"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestAFilesBoundsHoldEveryRowGroupOrAreUnknown(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	w, err := NewWriter(&out, []columns.Field{
		{Name: "n", Type: columns.Int32}, {Name: "sparse", Type: columns.String}, {Name: "long", Type: columns.String}, {Name: "nan", Type: columns.Double},
	}, Zstd)
	kt.Must(t, err)
	defer w.Release()
	for _, group := range []struct {
		n            int32
		sparse, long string
		nan          float64
	}{{1, "b", "a", 1}, {-1, "", strings.Repeat("z", 100), math.NaN()}, {2, "a", "b", 2}} {
		c := w.Batch().Columns
		if c[0].Int32(0, group.n); group.sparse == "" {
			c[1].Null(0)
		} else {
			c[1].Text(0, group.sparse)
		}
		c[2].Text(0, group.long)
		c[3].Double(0, group.nan)
		kt.Must(t, w.EndRow(t.Context()))
		kt.Must(t, w.endBatch(t.Context(), 1))
		kt.Must(t, w.endGroup())
	}
	kt.Must(t, w.Close(t.Context(), "{}"))
	totals := w.Totals()
	got := fmt.Sprint(totals.Rows, len(totals.Offsets), totals.Offsets[0])
	for _, leaf := range totals.Leaves {
		got += fmt.Sprintf(", %d-%d %x..%x", leaf.Values, leaf.Nulls, leaf.Low, leaf.High)
	}
	kt.Equal(t, "the totals", got, "3 3 4, 3-0 ffffffff..02000000, 3-1 61..62, 3-0 .., 3-0 ..")
}

func TestFieldsComeBackWithTheirIDsAndLayouts(t *testing.T) {
	t.Parallel()
	key := columns.Field{Name: "key", ID: 2, Type: columns.Decimal32, Precision: 9, Required: true}
	element := columns.Field{Name: "element", ID: 4, Type: columns.Decimal64, Precision: 18, Scale: 2}
	value := columns.Field{Name: "value", ID: 3, Type: columns.List, Children: []columns.Field{element}}
	want := []columns.Field{{Name: "m", ID: 1, Type: columns.Map, Children: []columns.Field{key, value}}}
	batch, err := columns.NewBatch(want)
	kt.Must(t, err)
	got, err := fieldsOf(schemaOf(batch.Columns))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("the fields are %+v and the error %v, want %+v", got, err, want)
	}
}
