package iceberg

import (
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/internal/testing/schematest"
	"github.com/klease-io/klease/segment/typed"
)

func TestTypedRowsReadTheSameAfterCompaction(t *testing.T) {
	t.Parallel()
	registry := schematest.NewRegistry(t)
	cfg, dir := inFolder(t)
	cfg.Typed = typed.Config{Registry: registry.Client}
	s := must(New(cfg))
	first := registry.Avro("n int", "name string", `sizes {"type":"array","items":"int"}`)
	second := registry.Avro("n long", "title string name", `sizes {"type":"array","items":"long"}`, "price double")
	for offset, value := range [][]byte{
		first(-1, "a", []int32{1, -2}), first(2, "", []int32{}), second(int64(1)<<40, "c", []int64{1 << 40}, 2.5), []byte("no Avro"),
	} {
		records := numbered(0, int64(offset), int64(offset)+1)
		records[0].Value = value
		must(0, publishRecords(t.Context(), s, records))
	}
	queries := []icetest.Query{{}, {Where: "n < 0"}, {Where: "title = 'a'"}, {Where: "price > 1.5"}, {Where: "kafka_error is not null"}}
	var before [][]string
	for _, q := range queries {
		before = append(before, must(icetest.At(dir+"/orders").Read(t, icetest.DuckDB, q)))
	}
	mustCompact(t, s, Compacted{Merged: 4, Written: 1})
	for i, q := range queries {
		if after := icetest.At(dir+"/orders").Rows(t, q); !slices.Equal(after, before[i]) || len(after) == 0 {
			t.Errorf("where %s, the readers saw\n%s\nand now see\n%s", q.Where, before[i], after)
		}
	}
}
