package rows_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/tally"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
	"github.com/klease-io/klease/segment/typed"
)

// A table is kept in memory. Each segment is written by a new Encoder, as after a restart.
type table struct {
	rows.Table
	*schematest.Registry

	t     testing.TB
	cfg   rows.Config
	files [][]byte
	last  rows.File
	told  *tally.Tally
	next  int64
}

func newTable(t testing.TB) *table {
	registry := schematest.NewRegistry(t)
	return newTableWith(t, registry, rows.Config{Typed: typed.Config{Registry: registry.Client}})
}

func newTableWith(t testing.TB, registry *schematest.Registry, cfg rows.Config) *table {
	cfg.Typed.Logger = cmp.Or(cfg.Typed.Logger, slog.New(slog.DiscardHandler))
	tab := &table{Registry: registry, t: t, cfg: cfg}
	tab.Properties = map[string]string{}
	tab.setFields(tab.encoder().Initial().Fields())
	return tab
}

// fileTable decodes with a schema file, whose name says what kind it is.
func fileTable(t testing.TB, name, schema string) *table {
	tab := newTableWith(t, nil, rows.Config{Typed: typed.Config{ConnectJSON: true}})
	tab.useFile(name, schema)
	return tab
}

func (tab *table) useFile(name, schema string) {
	path := filepath.Join(tab.t.TempDir(), name)
	kt.Must(tab.t, os.WriteFile(path, []byte(schema), 0o600))
	loaded, err := typed.LoadSchema(path, "")
	kt.Must(tab.t, err)
	tab.cfg.Typed.Schema, tab.cfg.Typed.ConnectJSON = loaded, false
}

func (tab *table) encoder() *rows.Encoder {
	e, err := rows.New(tab.cfg)
	kt.Must(tab.t, err)
	return e
}

func (tab *table) setFields(fields []ice.NestedField) {
	tab.Schema = ice.NewSchema(0, fields...)
	tab.LastID = max(tab.LastID, tab.Schema.HighestFieldID())
}

// add gives the table columns, in Iceberg's JSON, as their owner would have beforehand.
func (tab *table) add(fields string) {
	added, err := ice.NewSchemaFromJsonFields(0, "["+fields+"]")
	kt.Must(tab.t, err)
	tab.setFields(append(added.Fields(), tab.Schema.Fields()...))
}

// rename renames a column at the top level, or drops it if the new name is "".
func (tab *table) rename(from, to string) {
	fields := tab.Schema.Fields()
	i := slices.IndexFunc(fields, func(f ice.NestedField) bool { return f.Name == from })
	if fields[i].Name = to; to == "" {
		fields = slices.Delete(fields, i, i+1)
	}
	tab.setFields(fields)
}

func all(records []*kgo.Record) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}
}

func (tab *table) records(values ...[]byte) (records []*kgo.Record) {
	for i, value := range values {
		records = append(records, &kgo.Record{Topic: "t", Offset: tab.next + int64(i), Timestamp: time.UnixMilli(1_700_000_000_000), Value: value})
	}
	return records
}

// tryRecords writes one segment as the Sink does. After an error the table is as it was.
func (tab *table) tryRecords(records []*kgo.Record) error {
	ctx, told := tally.In(tab.t.Context())
	told.FirstValues, tab.told = len(tab.files) == 0, told
	segment, err := tab.encoder().Learn(ctx, "t", all(records))
	if err != nil {
		return err
	}
	next, _, err := segment.Fit(tab.Table)
	if err != nil {
		return err
	}
	properties := maps.Clone(tab.Properties)
	maps.Copy(properties, next.Properties)
	next.Properties = properties
	var file bytes.Buffer
	if tab.last, err = segment.Write(ctx, next, &file, all(records)); err == nil { // It fails unless one Fit was enough.
		err = segment.Finish(ctx)
	}
	if err == nil {
		tab.Table, tab.files, tab.next = next, append(tab.files, file.Bytes()), tab.next+int64(len(records))
	}
	return err
}

func (tab *table) try(values ...[]byte) error { return tab.tryRecords(tab.records(values...)) }

func (tab *table) write(values ...[]byte) {
	tab.t.Helper()
	kt.Must(tab.t, tab.try(values...))
}

// eachCut runs a test with the values as one segment, and with each as a segment of its own.
func eachCut(t *testing.T, values func(*table) [][]byte, test func(*table, error)) {
	t.Helper()
	for name, size := range map[string]int{"one segment": math.MaxInt, "a segment each": 1} {
		t.Run(name, func(t *testing.T) {
			tab := newTable(t)
			for segment := range slices.Chunk(values(tab), size) {
				if err := tab.try(segment...); err != nil {
					test(tab, err)
					return
				}
			}
			test(tab, nil)
		})
	}
}

// columns spells the schema, without Kafka's columns.
func (tab *table) columns() string { return spellFields(tab.own()) }

func (tab *table) own() []ice.NestedField {
	return slices.DeleteFunc(tab.Schema.Fields(), func(f ice.NestedField) bool {
		return strings.HasPrefix(f.Name, "kafka_") && !strings.HasSuffix(f.Name, "_") && f.Name != "kafka_key_fields"
	})
}

func spellFields(fields []ice.NestedField) string {
	var words []string
	for _, f := range fields {
		words = append(words, f.Name+":"+spell(f.Type))
	}
	return strings.Join(words, " ")
}

func spell(t ice.Type) string {
	switch t := t.(type) {
	case *ice.StructType:
		return "{" + spellFields(t.FieldList) + "}"
	case *ice.ListType:
		return "[" + spell(t.Element) + "]"
	case *ice.MapType:
		return "map<" + spell(t.KeyType) + "," + spell(t.ValueType) + ">"
	}
	return strings.ReplaceAll(t.String(), " ", "")
}

// rows spells each row's own columns that are not null, under their present names. It adds +bytes
// if the row has its value's bytes, and then its error after an exclamation mark.
func (tab *table) rows() (spelled []string) {
	names, own := map[int]string{}, map[int]bool{}
	flat, err := tab.Schema.FlatFields()
	kt.Must(tab.t, err)
	for f := range flat {
		names[f.ID] = f.Name
	}
	for _, f := range tab.own() {
		own[f.ID] = true
	}
	for _, data := range tab.files {
		file, err := parquetfile.Open(memoryFile{bytes.NewReader(data)}, func(string) error { return nil })
		kt.Must(tab.t, err)
		for batch, err := range file.Batches(tab.t.Context(), parquetfile.MaxSparseEntries) {
			kt.Must(tab.t, err)
			for range batch.Rows() {
				row := takeFields(slices.DeleteFunc(slices.Clone(batch.Columns), func(c *columns.Column) bool { return !own[c.Field.ID] }), names)
				if batch.Column("kafka_value").Take() != nil {
					row += " +bytes"
				}
				if failure := batch.Column("kafka_error").Take(); failure != nil {
					row += " !" + string(failure)
				}
				spelled = append(spelled, strings.TrimSpace(row))
			}
		}
	}
	return spelled
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func (tab *table) want(columns string, rows ...string) {
	tab.t.Helper()
	kt.Equal(tab.t, "the columns", tab.columns(), columns)
	kt.Equal(tab.t, "the rows", "\n"+strings.Join(tab.rows(), "\n"), "\n"+strings.Join(rows, "\n"))
}

func takeFields(fields []*columns.Column, names map[int]string) string {
	var words []string
	for _, c := range fields {
		if value := take(c, names); value != "null" {
			words = append(words, names[c.Field.ID]+"="+value)
		}
	}
	return strings.Join(words, " ")
}

func take(c *columns.Column, names map[int]string) string {
	switch {
	case c.TakeNull():
		return "null"
	case c.Field.Type == columns.Group:
		return "{" + takeFields(c.Children, names) + "}"
	case len(c.Children) == 0:
		return spellValue(&c.Field, c.Take())
	}
	var elements []string
	for more := !c.TakeEmpty(); more; more = c.More() {
		element := take(c.Children[0], names)
		if c.Field.Type == columns.Map {
			element += ":" + take(c.Children[1], names)
		}
		elements = append(elements, element)
	}
	return "[" + strings.Join(elements, " ") + "]"
}

func spellValue(f *columns.Field, v []byte) string {
	var n int64
	switch f.Type.Physical() {
	case columns.PhysicalInt32:
		n = int64(int32(binary.LittleEndian.Uint32(v)))
	case columns.PhysicalInt64:
		n = int64(binary.LittleEndian.Uint64(v))
	default:
	}
	switch f.Type {
	case columns.Bool:
		return fmt.Sprint(v[0] == 1)
	case columns.Float:
		return fmt.Sprint(math.Float32frombits(binary.LittleEndian.Uint32(v)))
	case columns.Double:
		return fmt.Sprint(math.Float64frombits(binary.LittleEndian.Uint64(v)))
	case columns.String:
		return "'" + string(v) + "'"
	case columns.Bytes, columns.UUID:
		return fmt.Sprintf("x%x", v)
	case columns.Date:
		return time.Unix(n*86400, 0).UTC().Format(time.DateOnly)
	case columns.TimestampMicros:
		return time.UnixMicro(n).UTC().Format("2006-01-02T15:04:05.999999")
	case columns.Decimal, columns.Decimal32, columns.Decimal64:
		digits := big.NewInt(n)
		if f.Type == columns.Decimal {
			if digits.SetBytes(v); v[0] >= 0x80 {
				digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
			}
		}
		return new(big.Rat).SetFrac(digits, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(f.Scale)), nil)).FloatString(f.Scale)
	default:
		return fmt.Sprint(n)
	}
}

// envelope returns a value of Kafka Connect's, whose struct has these fields.
func envelope(fields, payload string) []byte {
	value := []byte(`{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`)
	if !json.Valid(value) {
		panic(string(value))
	}
	return value
}
