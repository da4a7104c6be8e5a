package iceberg

import (
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
	"github.com/klease-io/klease/segment"
)

var addGolden = flag.Bool("add-golden", false, "write the golden tables of this version of the properties, if there are none")

// A goldenTable has a field that was renamed, and one whose type changed. versions gives a value of the old schema and one of the new.
type goldenTable struct {
	name     string
	versions func(*schematest.Registry) (before, after func(n int) []byte)
}

var goldenTables = []goldenTable{
	{"avro", func(r *schematest.Registry) (before, after func(int) []byte) {
		v1, v2 := r.Avro("qty int", "price long"), r.Avro("count long qty", "price double")
		return func(n int) []byte { return v1(n, n) }, func(n int) []byte { return v2(n, float64(n)+0.5) }
	}},
	{"protobuf", func(r *schematest.Registry) (before, after func(int) []byte) {
		v1, v2 := r.Protobuf(`message M { int32 qty = 1; int64 price = 2; }`), r.Protobuf(`message M { int64 count = 1; double price = 2; }`)
		return func(n int) []byte { return v1(fmt.Sprintf("qty: %d price: %[1]d", n)) }, func(n int) []byte { return v2(fmt.Sprintf("count: %d price: %[1]d.5", n)) }
	}},
	{"avro-records", func(r *schematest.Registry) (before, after func(int) []byte) { // Two kinds of record share a column.
		v1 := r.Avro("qty int", "price long", "e "+schematest.Record("Order", "id int"))
		v2 := r.Avro("count long qty", "price double", "e "+schematest.Record("Refund", "id int"))
		e := map[string]any{"id": 1}
		return func(n int) []byte { return v1(n, n, e) }, func(n int) []byte { return v2(n, float64(n)+0.5, e) }
	}},
}

// open returns a sink in memory, and a function that publishes the value for an offset: the old schema's if that is even.
func (g goldenTable) open(t *testing.T) (Config, *Sink, func(offset int)) {
	cfg, registry := inMemory(t), schematest.NewRegistry(t)
	cfg.Typed.Registry, cfg.ConflictColumns = registry.Client, true
	before, after := g.versions(registry)
	s := must(New(cfg))
	return cfg, s, func(offset int) {
		records := numbered(0, int64(offset), int64(offset)+1)
		if records[0].Value = before(offset); offset%2 == 1 {
			records[0].Value = after(offset)
		}
		kt.Must(t, publishRecords(t.Context(), s, records))
	}
}

// goldenSkip is the last segment of each golden table's partition 1.
func goldenSkip() segment.Info {
	info := infoOf(1, 0, 9, nil)
	info.Skipped, info.LeaderEpoch = []segment.Range{{Start: 0, End: 9}}, 4
	return info
}

func (g goldenTable) write(t *testing.T, dir string) {
	cfg, s, publish := g.open(t)
	publish(0)
	publish(1)
	must(s.Compact(t.Context(), orders.Topic))
	publish(2)
	kt.Must(t, s.Publish(t.Context(), goldenSkip(), all(nil)))
	files := meta.Files{Store: cfg.Store.(meta.Store), Location: dir}
	for path, err := range files.List(t.Context(), dir+"/") {
		kt.Must(t, err)
		kt.Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		kt.Must(t, os.WriteFile(path, must(files.Read(t.Context(), path)), 0o600))
	}
}

// These tables are never rewritten. They were made at /warehouse, where the test puts them again.
func TestTheGoldenTablesOfEveryVersionGoOn(t *testing.T) {
	t.Parallel()
	for version := 1; version <= table.Version; version++ {
		for _, g := range goldenTables {
			dir := fmt.Sprintf("testdata/v%d-%s", version, g.name)
			if _, err := os.Stat(dir); err != nil && *addGolden && version == table.Version {
				g.write(t, dir)
			}
			t.Run(filepath.Base(dir), func(t *testing.T) { g.check(t, os.DirFS(dir)) })
		}
	}
}

func (g goldenTable) check(t *testing.T, golden fs.FS) {
	cfg, s, publish := g.open(t)
	kt.Must(t, fs.WalkDir(golden, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return cfg.Store.Create(t.Context(), name, func(w io.Writer) error {
			_, err := w.Write(must(fs.ReadFile(golden, name)))
			return err
		})
	}))
	last, _, err := s.Last(t.Context(), orders, 1)
	kt.Must(t, err)
	kt.Equal(t, "the last segment", fmt.Sprint(last), fmt.Sprint(goldenSkip()))
	wantConflict(t, publishRecords(t.Context(), s, numbered(0, 2, 3)))

	schema := load(t, s, orders.Topic).Schema
	publish(3)
	publish(4)
	must(s.Compact(t.Context(), orders.Topic))
	wantOffsets(t, s, 5)
	stored := load(t, s, orders.Topic)
	kt.Equal(t, "the schema", stored.Schema.String(), schema.String())
	want := []string{"count 0, price 0", "count 1, price_double", "count 2, price 2", "count 3, price_double", "count 4, price 4"}
	if got := goldenRows(t, stored); !slices.Equal(got, want) {
		t.Errorf("its rows are %q, want %q", got, want)
	}
}

// goldenRows reads a table whose files all have its present schema.
func goldenRows(t *testing.T, stored *meta.Table) (rows []string) {
	number := func(c *columns.Column) string {
		if value := c.Take(); value != nil {
			return fmt.Sprint(c.Field.Name, " ", binary.LittleEndian.Uint64(value))
		}
		return ""
	}
	for entry, err := range table.Live(t.Context(), stored) {
		f := must(stored.Files.Open(t.Context(), must(entry, err).DataFile().FilePath()))
		for b, err := range must(parquetfile.Open(f, func(string) error { return nil })).Batches(t.Context(), parquetfile.MaxSparseEntries) {
			for range must(b, err).Rows() {
				row := number(b.Column("count")) + ", " + number(b.Column("price"))
				if b.Column("price_double").Take() != nil {
					row += "price_double"
				}
				rows = append(rows, row)
			}
		}
		kt.Must(t, f.Close())
	}
	slices.Sort(rows)
	return rows
}
