package iceberg

import (
	"os"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/icetest"
)

// deleteFile describes one that is about the day of a data file.
func deleteFile(t *meta.Table, content ice.ManifestEntryContent, of ice.DataFile, size int64) *ice.DataFileBuilder {
	return must(ice.NewDataFileBuilder(t.Spec, content, t.Location+"/data/deletes.parquet", ice.ParquetFile, of.Partition(), nil, nil, 1, size))
}

func TestFilesThatADeleteFileMayApplyToAreLeftAlone(t *testing.T) {
	t.Parallel()
	const pathColumn = 2147483546
	oneFile, oneDay := Compacted{Merged: 5, Written: 2, LeftAlone: 1}, Compacted{Merged: 3, Written: 1, LeftAlone: 3}
	bounded := func(low, high func(path string) string) func(*meta.Table, ice.DataFile) *ice.DataFileBuilder {
		return func(t *meta.Table, of ice.DataFile) *ice.DataFileBuilder {
			return deleteFile(t, ice.EntryContentPosDeletes, of, 1).LowerBoundValues(map[int][]byte{pathColumn: []byte(low(of.FilePath()))}).
				UpperBoundValues(map[int][]byte{pathColumn: []byte(high(of.FilePath()))})
		}
	}
	cut := func(path string) string { return path[:16] }
	for name, c := range map[string]struct {
		file func(*meta.Table, ice.DataFile) *ice.DataFileBuilder
		want Compacted
	}{
		"by position, in a file that its bounds name": {bounded(strings.Clone, strings.Clone), oneFile},
		"by position, with bounds that are cut short": {bounded(cut, cut), oneDay},
		"by equality": {func(t *meta.Table, of ice.DataFile) *ice.DataFileBuilder {
			return deleteFile(t, ice.EntryContentEqDeletes, of, 1).EqualityFieldIDs([]int{1})
		}, oneDay},
	} {
		for _, when := range []string{"before", "meanwhile"} {
			t.Run(name+", "+when, func(t *testing.T) {
				cfg, s, dir := smallFiles(t)
				remove := func() {
					stored := load(t, s, orders.Topic)
					addAsAnother(t, s, stored.Spec, c.file(stored, fileWith(t, stored, 2)).Build())
				}
				if when == "before" {
					remove()
					remove = func() {}
				}
				mustCompact(t, overtakenOnce(cfg, remove), c.want)
				wantParquetFiles(t, dir, 6+c.want.Written)
			})
		}
	}
}

func TestADeleteFileWithNoPartitionAppliesToEveryDayButNotToLaterFiles(t *testing.T) {
	t.Parallel()
	_, s, dir := smallFiles(t)
	rewriteMetadata(t, s, func(m *meta.Metadata) { m.Specs = append(m.Specs, []byte(`{"spec-id":1,"fields":[]}`)) })
	spec := ice.NewPartitionSpecID(1)
	file := must(ice.NewDataFileBuilder(spec, ice.EntryContentEqDeletes, dir+"/data/deletes.parquet", ice.ParquetFile, nil, nil, nil, 1, 1))
	addAsAnother(t, s, spec, file.EqualityFieldIDs([]int{1}).Build())
	publishDays(t, s, 6, 2, 2)
	mustCompact(t, s, Compacted{Merged: 4, Written: 2, LeftAlone: 6})
}

var onlyOffsets = icetest.Query{Columns: []string{"kafka_offset"}}

func TestARowThatIsDeletedByPositionDuringCompactionStaysDeleted(t *testing.T) {
	t.Parallel()
	cfg, s, dir := smallFiles(t)
	stored, path := load(t, s, orders.Topic), dir+"/data/deletes.parquet"
	victim := fileWith(t, stored, 2)
	icetest.At(dir).Python(t, `
		import pyarrow.parquet as pq
		def field(name, type, id): return pa.field(name, type, False, {"PARQUET:field_id": str(id)})
		schema = pa.schema([field("file_path", pa.string(), 2147483546), field("pos", pa.int64(), 2147483545)])
		pq.write_table(pa.table([[args[0]], [0]], schema=schema), args[1])`, victim.FilePath(), path)
	mustCompact(t, overtakenOnce(cfg, func() {
		addAsAnother(t, s, stored.Spec, deleteFile(stored, ice.EntryContentPosDeletes, victim, must(os.Stat(path)).Size()).Build())
	}), Compacted{Merged: 3, Written: 1, LeftAlone: 3})
	if got := digitsOf(icetest.At(dir).Rows(t, onlyOffsets)); got != "01345" {
		t.Errorf("the readers see the offsets %s", got)
	}
}

func TestRowsThatPyIcebergDeletesBesideCompactionStayDeleted(t *testing.T) {
	t.Parallel()
	n := icetest.NewNamespace(t)
	cfg := Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings, Logger: quiet}
	s, stored := must(New(cfg)), n.Table(orders.Topic)
	publishDays(t, s, 0, 3, 2)
	mustPublish(t, s, 0, 6, 8)
	// PyIceberg drops the file of offset 2, and writes one of its own for offset 7.
	mustCompact(t, overtakenOnce(cfg, func() { stored.Python(t, `table.delete("kafka_offset in (2, 6)")`) }), Compacted{Merged: 5, Written: 2})
	if got := digitsOf(stored.Rows(t, onlyOffsets)); got != "013457" {
		t.Errorf("the readers see the offsets %s", got)
	}
	stored.Python(t, `table.delete("kafka_offset = 3")`)
	mustPublish(t, s, 0, 8, 9)
	mustCompact(t, s, Compacted{Merged: 2, Written: 1, LeftAlone: 2})
	if got := digitsOf(stored.Rows(t, onlyOffsets)); got != "014578" {
		t.Errorf("after a delete from a merged file, the readers see the offsets %s", got)
	}
}

func TestADeleteThatBeganBeforeACompactionRepeatsNoRow(t *testing.T) {
	t.Parallel()
	n := icetest.NewNamespace(t)
	s, stored := must(New(Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings, Logger: quiet})), n.Table(orders.Topic)
	mustPublish(t, s, 0, 0, 2)
	mustPublish(t, s, 0, 2, 4)
	stored.Python(t, `
		pa.begun = table.transaction() # The module outlives the script.
		pa.begun.delete("kafka_offset = 1")`)
	mustCompact(t, s, Compacted{Merged: 2, Written: 1})
	want := stored.Python(t, `
		from pyiceberg.exceptions import CommitFailedException, ValidationException
		try:
			pa.begun.commit_transaction()
			print("023")
		except (CommitFailedException, ValidationException):
			print("0123")`)
	if got := digitsOf(stored.Rows(t, onlyOffsets)); got != want {
		t.Errorf("the readers see the offsets %s, want %s", got, want)
	}
}
