package verify_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment/iceberg"
)

func inCatalog(t *testing.T) (*tabled, icetest.Namespace) {
	t.Helper()
	n := icetest.NewNamespace(t)
	topic := kt.StartFake(t).NewTopic(1, "retention.ms", "-1")
	topic.Send(varied(0, 30)...)
	return newTable(t, topic, iceberg.Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings}).run(), n
}

func TestATableThatPyIcebergHasRewrittenIsStillChecked(t *testing.T) {
	s, n := inCatalog(t)
	orders := n.Table(s.name())
	orders.Python(t, `
table.overwrite(table.scan().to_arrow().sort_by([("kafka_offset", "descending")]))
catalog.create_table((namespace, "theirs"), pa.schema([("a", pa.int64())]))`)
	s.passes("30 rows, 30 of them still in Kafka and the same", "ok: 30 rows in 2 files of 1 table")

	orders.Python(t, `
table.delete("kafka_offset >= 4 and kafka_offset < 7")
with table.update_schema() as update:
    update.make_column_optional("kafka_partition").make_column_optional("kafka_offset").make_column_optional("kafka_headers")
table.append(pa.Table.from_pylist([{"kafka_key": b"mine"}], table.schema().as_arrow()))`)
	s.passes("lacks 3 rows, which someone may have deleted", "the first at offset 4", "1 row with no Kafka partition or offset", "no fault: 28 rows")

	orders.Python(t, `
rows = table.scan("kafka_offset = 9").to_arrow()
at = rows.schema.get_field_index("kafka_key")
table.overwrite(rows.set_column(at, rows.schema.field(at), pa.array([b"other"], rows.schema.field(at).type)), "kafka_offset = 9")
table.append(table.scan("kafka_offset = 20").to_arrow())`)
	_, err := printed(t, s.verifier(true))
	kt.Says(t, err, "differs from Kafka in partition 0 at offset 9", "1 row that the table has twice, the first at offset 20")
}

func TestPositionDeletesAreApplied(t *testing.T) {
	s, n := inCatalog(t)
	orders := n.Table(s.name())
	orders.SQL(t, fmt.Sprintf("delete from rest.%s.%s where kafka_offset in (3, 14)", n.Name, s.name()))
	kt.Equal(t, "data files", len(s.files()), 6)
	s.passes("28 rows, 28 of them still in Kafka and the same", "lacks 2 records that Kafka has in partition 0, the first at offset 3", "no fault: 28 rows in 6 files")
}

func TestFilesOfEveryEncodingAreReadAndTheirDamageIsAFault(t *testing.T) {
	s := tenStored(t)
	old := s.files()[0]
	const script = `
import pyarrow.parquet as pq
rows = pq.read_table(args[0], partitioning=None)
for i, options in enumerate([
    dict(compression="gzip", data_page_version="2.0", row_group_size=2),
    dict(compression="lz4", use_dictionary=False, data_page_size=1, write_batch_size=1, coerce_timestamps="ms"),
    dict(compression="snappy", use_dictionary=False, data_page_version="2.0", column_encoding={"kafka_offset": "DELTA_BINARY_PACKED", "kafka_key": "DELTA_BYTE_ARRAY", "kafka_value": "DELTA_LENGTH_BYTE_ARRAY"}),
    dict(compression="none", use_compliant_nested_type=False, write_page_checksum=True),
]):
    pq.write_table(rows, f"{args[0]}.{i}", **options)`
	icetest.At(s.dir).Python(t, script, old.Path)
	f := old
	for i := range 4 {
		next := f
		next.Path = fmt.Sprint(old.Path, ".", i)
		info, err := os.Stat(next.Path)
		kt.Must(t, err)
		next.Size = info.Size()
		s.commit(table.Edit{Remove: []table.File{f}, Add: []table.File{next}})
		s.passes("10 of them still in Kafka and the same", "ok: 10 rows")
		f = next
	}

	// A byte of a foreign footer may change with no harm, so this asks only that verify lives, and that it finds some.
	sound, err := os.ReadFile(f.Path)
	kt.Must(t, err)
	found := 0
	for at := 4; at < len(sound); at += 17 {
		sound[at] ^= 0x55
		kt.Must(t, os.WriteFile(f.Path, sound, 0o600))
		sound[at] ^= 0x55
		if out, err := printed(t, s.verifier(false)); err != nil {
			kt.Says(t, errors.New(out), "FAULT: ")
			found += strings.Count(out, "is not sound")
		}
	}
	kt.Equal(t, "damage was found", found > 20, true)
}
