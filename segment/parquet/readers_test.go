package parquet_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/testing/pytest"
	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/parquet"
)

// fastparquet cannot put a list of groups together, so it is asked for no headers.
const readWithPython = `
import glob, fastparquet, pandas, polars, pyarrow, pyarrow.parquet

def table(rows):
    hexed = lambda b: "NULL" if b is None else b.hex().upper()
    for partition, offset, millis, key, value, headers in rows:
        pairs = ",".join(hexed(h["key"]) + "=" + hexed(h["value"]) for h in headers)
        print(partition, offset, "NULL" if millis is None else millis, hexed(key), hexed(value), f"({pairs})", sep="|")

def with_pyarrow(name):
    t = pyarrow.parquet.read_table(name, page_checksum_verification=True)
    return zip(*(c.to_pylist() for c in t.set_column(2, "millis", t[2].cast("int64")).columns))

def with_polars(name):
    return polars.read_parquet(name).with_columns(polars.col("kafka_timestamp").cast(polars.Int64)).rows()

def with_fastparquet(name):
    f = fastparquet.ParquetFile(name).to_pandas(["kafka_partition", "kafka_offset", "kafka_timestamp", "key", "value"])
    millis = [None if pandas.isna(t) else int(t.as_unit("ms").asm8.view("int64")) for t in f.kafka_timestamp]
    return zip(f.kafka_partition, f.kafka_offset, millis, f.key, f.value, [[]] * len(f))

for read in with_pyarrow, with_polars, with_fastparquet:
    for name in sorted(glob.glob("*.parquet")):
        table(read(name))
    print("end")
`

func TestPythonsReadersReadTheSameRecords(t *testing.T) {
	t.Parallel()
	dir, awkward, mixed := t.TempDir(), formattest.Awkward(), formattest.Mixed(20_000, 20)
	for name, data := range map[string][]byte{
		"0.parquet": encode(t, parquet.Format{}, nil),
		"1.parquet": encode(t, parquet.Format{}, awkward),
		"2.parquet": encode(t, parquet.Format{}, awkward[1:2]), // nothing but nulls
		"3.parquet": encode(t, parquet.Format{Compression: parquet.Zstd}, mixed),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tables := strings.Split(pytest.Run(t, dir, readWithPython), "end")
	records := slices.Concat(awkward, awkward[1:2], mixed)
	for i, reader := range []string{"pyarrow", "polars", "fastparquet"} {
		if reader == "fastparquet" {
			for _, r := range records {
				r.Headers = nil
			}
		}
		if got, want := strings.TrimSpace(tables[i]), formattest.Table(records); got != want {
			t.Errorf("%s read\n%.1000s\nwant\n%.1000s", reader, got, want)
		}
	}
}

func TestTheDocsWaysReadAHiddenTopicWithPagesOfBothKinds(t *testing.T) {
	t.Parallel()
	files := map[string][]byte{"_events/_klease.json": []byte("{}")}
	for i, name := range []string{"v1-snappy", "v1-plain-empty", "v1-plain-zstd"} {
		files[fmt.Sprintf("_events/partition=7/_events+7+%020d.parquet", i)] = formattest.Golden(t, name+".parquet")
	}
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	got := pytest.Run(t, dir, `
import polars, pyarrow.parquet
t = pyarrow.parquet.read_table("_events", ignore_prefixes=["_klease.json"])
print(len(t), t["kafka_timestamp"].null_count, sum(t["kafka_offset"].to_pylist()))
t = polars.read_parquet("_events/*/*.parquet")
print(len(t), t["kafka_timestamp"].null_count(), t["kafka_offset"].sum())`)
	var sum int64
	for _, r := range formattest.Awkward() {
		sum += 2 * r.Offset
	}
	if want := fmt.Sprintf("24 1 %d\n24 1 %[1]d", sum); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}
