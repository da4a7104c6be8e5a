package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/pytest"
)

const patternRows = 36_000

// patterns give the number that a column's value in a row is made from, or -1 for a null.
var patterns = map[string]func(row int) int{
	"one":   func(int) int { return 7 },
	"few":   func(row int) int { return row*row%11 - 1 },
	"grows": func(row int) int { return row / 20 }, // Its indexes get wider.
	"many": func(row int) int {
		if row%10 == 9 {
			return -1
		}
		return max(row, 1000)
	},
	"ends": func(row int) int { return max(-1, min(row%3, 1000-row)) },
}

var everyType = map[string]columns.Field{
	"bool": {Type: columns.Bool}, "int32": {Type: columns.Int32}, "date": {Type: columns.Date}, "int64": {Type: columns.Int64},
	"time_ms": {Type: columns.TimeMillis}, "time_us": {Type: columns.TimeMicros},
	"at_ms": {Type: columns.TimestampMillis}, "at_us": {Type: columns.TimestampMicros}, "at_ns": {Type: columns.TimestampNanos},
	"local": {Type: columns.TimestampMicros, Local: true}, "float": {Type: columns.Float}, "double": {Type: columns.Double},
	"bytes": {Type: columns.Bytes}, "string": {Type: columns.String}, "json": {Type: columns.JSON}, "uuid": {Type: columns.UUID},
	"decimal9": {Type: columns.Decimal, Precision: 9, Scale: 2}, "decimal38": {Type: columns.Decimal, Precision: 38},

	"list":   columns.ListOf("", columns.Field{Type: columns.String}),
	"map":    columns.MapOf("", columns.Field{Type: columns.String}, columns.Field{Type: columns.Int64}),
	"group":  {Type: columns.Group, Children: []columns.Field{{Name: "x", Type: columns.Double}}},
	"groups": columns.ListOf("", columns.Field{Type: columns.Group, Children: []columns.Field{columns.ListOf("x", columns.Field{Type: columns.Double})}}),
}

func giveNumber(c *columns.Column, rep columns.Level, n int) {
	switch kind := c.Field.Type; {
	case n < 0:
		c.Null(rep)
	case kind == columns.Group:
		giveNumber(c.Children[0], rep, n)
	case len(c.Children) > 0 && n%3 == 0:
		c.Empty(rep)
	case len(c.Children) > 0:
		for i := range n % 3 {
			for _, child := range c.Children {
				giveNumber(child, rep, 2*n+i)
			}
			rep = c.Next()
		}
	case kind == columns.Bool:
		c.Bool(rep, n%2 == 0)
	case kind == columns.Float:
		c.Float(rep, float32(n)/4)
	case kind == columns.Double:
		c.Double(rep, float64(n)/4)
	case kind == columns.UUID:
		c.UUID(rep, [16]byte{0: byte(n), 14: byte(n >> 8)})
	case kind == columns.Decimal:
		c.Decimal(rep, []byte{byte(n), byte(n >> 8)})
	case kind.Physical() == columns.PhysicalInt32:
		c.Int32(rep, int32(n))
	case kind.Physical() == columns.PhysicalInt64:
		c.Int64(rep, int64(n))
	default:
		c.Text(rep, fmt.Sprint(n*n))
	}
}

// writePatterns returns a file that has each type in each pattern, and enough noise for several row groups.
func writePatterns(t *testing.T, codec parquetfile.Compression, dictionaries bool) []byte {
	fields := []columns.Field{{Name: "noise", Type: columns.Bytes}, {Name: "n", Type: columns.Int32, Required: true}}
	var numbers []func(int) int
	// The nested types come last, or fastparquet takes another column's count of nulls, and fails on a null integer.
	kinds := slices.SortedFunc(maps.Keys(everyType), func(a, b string) int {
		return cmp.Or(len(everyType[a].Children)-len(everyType[b].Children), strings.Compare(a, b))
	})
	for _, kind := range kinds {
		for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
			f := everyType[kind]
			f.Name = pattern + "_" + kind
			fields, numbers = append(fields, f), append(numbers, patterns[pattern])
		}
	}
	var out bytes.Buffer
	w, err := parquetfile.NewWriter(&out, fields, codec)
	kt.Must(t, err)
	defer w.Release()
	if dictionaries {
		w.UseDictionaries()
	}
	random, noise, cols := rand.NewChaCha8([32]byte{}), make([]byte, 300), w.Batch().Columns
	for row := range patternRows {
		_, _ = random.Read(noise)
		cols[0].Bytes(0, noise)
		cols[1].Int32(0, int32(row))
		for i, number := range numbers {
			giveNumber(cols[2+i], 0, number(row))
		}
		kt.Must(t, w.EndRow(t.Context()))
	}
	kt.Must(t, w.Close(t.Context(), "{}"))
	return out.Bytes()
}

// encodingsOf spells the runs of encodings that each leaf's data pages have, row group by row group.
func encodingsOf(t *testing.T, data []byte) map[string]string {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	kt.Must(t, err)
	all := map[string]string{}
	for _, group := range file.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			m := chunk.MetaData
			var runs []string
			for pages := bytes.NewBuffer(data[m.DataPageOffset : cmp.Or(m.DictionaryPageOffset, m.DataPageOffset)+m.TotalCompressedSize]); pages.Len() > 0; {
				var h format.PageHeader
				kt.Must(t, thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(pages)).Decode(&h))
				pages.Next(int(h.CompressedPageSize))
				runs = append(runs, h.DataPageHeader.V.Encoding.String())
			}
			all[strings.Join(m.PathInSchema, ".")] += strings.Join(slices.Compact(runs), " ") + ";"
		}
	}
	return all
}

const comparePatterns = `
import fastparquet, pandas, polars, pyarrow.parquet

def with_pyarrow(file):
    table = pyarrow.parquet.read_table(file)
    return table, table["many_int64"].to_pylist(), table["few_string"].to_pylist(), table.equals
def with_polars(file):
    frame = polars.read_parquet(file)
    return frame, frame["many_int64"].to_list(), frame["few_string"].to_list(), frame.equals
def with_polars_filter(file):
    frame = polars.scan_parquet(file).filter(polars.col("few_string") == "4", polars.col("many_int64") >= 1000).collect()
    return frame, frame["many_int64"].to_list(), frame["few_string"].to_list(), frame.equals
def with_fastparquet(file):
    frame = fastparquet.ParquetFile(file).to_pandas()
    return frame, frame["many_int64"].dropna().tolist(), frame["few_string"].dropna().tolist(), frame.equals

for read in with_pyarrow, with_polars, with_fastparquet, with_polars_filter:
    plain = read("plain.parquet")[0]
    for file in "snappy.parquet", "zstd.parquet":
        _, numbers, texts, equals = read(file)
        assert equals(plain), (read, file)
        print(sum(filter(None, numbers)), texts.count("4"))

# A folder may have files with dictionaries and files without.
plain = with_fastparquet("plain.parquet")[0]
assert with_fastparquet(["plain.parquet", "snappy.parquet"])[0].equals(pandas.concat([plain, plain], ignore_index=True))
`

func TestFourReadersGetFromDictionariesWhatTheyGetFromPlainPages(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	dir := t.TempDir()
	files := map[string][]byte{
		"plain": writePatterns(t, parquetfile.Snappy, false), "snappy": writePatterns(t, parquetfile.Snappy, true), "zstd": writePatterns(t, parquetfile.Zstd, true),
	}
	for name, data := range files {
		kt.Must(t, os.WriteFile(filepath.Join(dir, name+".parquet"), data, 0o600))
	}
	for leaf, got := range encodingsOf(t, files["zstd"]) {
		want := "RLE_DICTIONARY;RLE_DICTIONARY;"
		switch pattern, kind, _ := strings.Cut(leaf, "_"); {
		case kind == "" || kind == "bool" || kind == "string":
			want = "PLAIN;PLAIN;"
		case pattern == "many":
			want = "RLE_DICTIONARY PLAIN;PLAIN;"
		case pattern == "ends":
			want = "RLE_DICTIONARY;PLAIN;"
		}
		kt.Equal(t, "the pages of "+leaf, got, want)
	}

	var sum, fours, filteredSum, filteredFours int
	for row := range patternRows {
		n := patterns["many"](row)
		if sum += max(n, 0); patterns["few"](row) == 2 {
			if fours++; n >= 1000 {
				filteredSum, filteredFours = filteredSum+n, filteredFours+1
			}
		}
	}
	whole, filtered := fmt.Sprintln(sum, fours), fmt.Sprintln(filteredSum, filteredFours)
	kt.Equal(t, "Python's readers", pytest.Run(t, dir, comparePatterns)+"\n", strings.Repeat(whole, 6)+strings.Repeat(filtered, 2))
	for _, name := range []string{"snappy", "zstd"} {
		kt.Equal(t, "DuckDB", duckDB(t, `CREATE VIEW v AS FROM '%s/%s.parquet';
			SELECT count(*) FROM v POSITIONAL JOIN '%[1]s/plain.parquet' AS plain WHERE v IS DISTINCT FROM plain;
			SELECT sum(many_int64) || ' ' || count(*) FILTER (few_string = '4') FROM v;
			SELECT sum(many_int64) || ' ' || count(*) FROM v WHERE few_string = '4' AND many_int64 >= 1000`, dir, name)+"\n", "0\n"+whole+filtered)
	}
}
