package iceberg

import (
	"fmt"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

// A typedTable is the table of orders, whose values have schemas in a registry.
type typedTable struct {
	*schematest.Registry
	icetest.Table

	t    *testing.T
	cfg  Config
	next int64
}

func typedInFolder(t *testing.T) *typedTable {
	cfg, dir := inFolder(t)
	return newTypedTable(t, cfg, icetest.At(filepath.Join(dir, orders.Topic)))
}

func typedInCatalog(t *testing.T) (*typedTable, icetest.Namespace) {
	n := icetest.NewNamespace(t)
	return newTypedTable(t, Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings, Logger: quiet}, n.Table(orders.Topic)), n
}

func newTypedTable(t *testing.T, cfg Config, table icetest.Table) *typedTable {
	tab := &typedTable{Registry: schematest.NewRegistry(t), Table: table, t: t, cfg: cfg}
	tab.cfg.Typed.Registry, tab.cfg.Typed.Logger = tab.Client, quiet
	return tab
}

// try publishes one segment through a new Sink.
func (tab *typedTable) try(values ...[]byte) error {
	records := numbered(0, tab.next, tab.next+int64(len(values)))
	for i, r := range records {
		r.Value = values[i]
	}
	sink := must(New(tab.cfg))
	err := sink.Prepare(tab.t.Context(), orders)
	if err == nil {
		err = publishRecords(tab.t.Context(), sink, records)
	}
	if err == nil {
		tab.next += int64(len(values))
	}
	return err
}

// publishEach gives each value a file of its own, so that a reader's choice of files shows whether their bounds are right.
func (tab *typedTable) publishEach(values ...[]byte) {
	tab.t.Helper()
	for _, value := range values {
		kt.Must(tab.t, tab.try(value))
	}
}

// want checks what each reader gives: the rows of some columns, in the order of their offsets, and
// the offsets that pass each filter. It does so again once the files have been merged.
func (tab *typedTable) want(columns string, rows []string, filters map[string]string) {
	tab.t.Helper()
	for _, when := range []string{"as written", "compacted"} {
		if when == "compacted" {
			done, err := must(New(tab.cfg)).Compact(tab.t.Context(), orders.Topic)
			kt.Must(tab.t, err)
			kt.Equal(tab.t, "compaction did nothing", done == Compacted{}, false)
		}
		var want []string
		for offset, row := range rows {
			want = append(want, fmt.Sprintf(`{"kafka_offset":%d,%s}`, offset, row))
		}
		tab.wantRead(when, icetest.Query{Columns: strings.Fields("kafka_offset " + columns)}, want)
		for where, offsets := range filters {
			want = nil
			for offset := range strings.FieldsSeq(offsets) {
				want = append(want, `{"kafka_offset":`+offset+`}`)
			}
			tab.wantRead(when, icetest.Query{Columns: []string{"kafka_offset"}, Where: where}, want)
		}
	}
}

func (tab *typedTable) wantRead(when string, q icetest.Query, want []string) {
	tab.t.Helper()
	slices.Sort(want)
	for _, reader := range icetest.Readers() {
		if got, err := tab.Read(tab.t, reader, q); err != nil || !slices.Equal(got, want) {
			tab.t.Errorf("%s, %s gives for %+v\n%s\nand the error %v, want\n%s", when, reader, q, strings.Join(got, "\n"), err, strings.Join(want, "\n"))
		}
	}
}

func avroCents(precision int) string {
	return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":2}`, precision)
}

func avroLogical(on, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, on, name)
}

func exactly(number string) *big.Rat {
	r, _ := new(big.Rat).SetString(number)
	return r
}
