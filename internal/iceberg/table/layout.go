package table

import (
	"cmp"
	"crypto/rand"
	"maps"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

const (
	timeColumn = "kafka_timestamp"
	dayField   = timeColumn + "_day"

	dataPathKey     = "write.data.path"
	metadataPathKey = "write.metadata.path"
)

// Define returns a new table for a topic, laid out by day. codec is what other programs are to compress its files with.
func Define(src chain.Source, schema *ice.Schema, codec string) meta.Definition {
	column, _ := schema.FindFieldByName(timeColumn)
	day := ice.PartitionField{SourceIDs: []int{column.ID}, FieldID: ice.PartitionDataIDStart, Name: dayField, Transform: ice.DayTransform{}}
	// It has no history.expire property, with which S3 Tables would stop its upkeep.
	properties := map[string]string{"write.metadata.delete-after-commit.enabled": "true", "write.parquet.compression-codec": codec}
	maps.Copy(properties, Take(src))
	return meta.Definition{Schema: schema, Spec: ice.NewPartitionSpec(day), Properties: properties}
}

// checkLayout says why klease cannot add files to a table, whatever their columns.
func checkLayout(t *meta.Table) error {
	switch {
	case t.FormatVersion != meta.FormatVersion:
		return chain.Permanentf("it has format version %d, and klease writes only version %d; write to another table", t.FormatVersion, meta.FormatVersion)
	case t.Spec.NumFields() > 0 && !ByDay(t.Metadata, t.Spec):
		var fields []string
		for _, f := range t.Spec.Fields() {
			column, _ := t.Schema.FindColumnName(f.SourceID())
			fields = append(fields, f.Transform.String()+"("+column+")")
		}
		return chain.Permanentf("it is partitioned by %q, and klease writes only by day(%s), or unpartitioned", strings.Join(fields, ", "), timeColumn)
	case t.Properties["encryption.key-id"] != "":
		return chain.Permanentf("it has an encryption key, and klease cannot encrypt files; write to another table")
	case !t.Files.Holds(DataFolder(t) + "/"), !t.Files.Holds(MetadataFolder(t) + "/"):
		return chain.Permanentf("its property %s or %s leads outside its location, and klease writes only inside", dataPathKey, metadataPathKey)
	}
	return nil
}

// ByDay reports whether a spec is klease's own layout.
func ByDay(m *meta.Metadata, spec ice.PartitionSpec) bool {
	column, found := m.Schema.FindFieldByName(timeColumn)
	return found && spec.NumFields() == 1 && spec.Field(0).SourceID() == column.ID && spec.Field(0).Transform.Equals(ice.DayTransform{})
}

// DataFolder returns the path under which a table's data files are written.
func DataFolder(t *meta.Table) string {
	return strings.TrimRight(cmp.Or(t.Properties[dataPathKey], t.Location+"/data"), "/")
}

// MetadataFolder returns the path under which a table's manifests are written.
func MetadataFolder(t *meta.Table) string {
	return strings.TrimRight(cmp.Or(t.Properties[metadataPathKey], t.Location+"/metadata"), "/")
}

// A Day is a count of days since 1970, in UTC, or NoDay.
type Day int32

// NoDay is that of rows with no timestamp, and of every row in a table that is not partitioned.
const NoDay Day = -1 << 31

// DayAt returns the day of a time in microseconds.
func DayAt(micros int64) Day {
	const length = int64(24 * time.Hour / time.Microsecond)
	if micros%length < 0 {
		return Day(micros/length - 1)
	}
	return Day(micros / length)
}

// DayOf returns the day of a file whose spec is [ByDay], or unpartitioned.
func DayOf(file ice.DataFile) Day {
	for _, value := range file.Partition() {
		switch day := value.(type) { // Writers differ on whether it is marked as a date.
		case ice.Date:
			return Day(day)
		case int32:
			return Day(day)
		case int:
			return Day(day)
		case time.Time:
			return DayAt(day.UnixMicro())
		}
	}
	return NoDay
}

func (d Day) String() string {
	if d == NoDay {
		return "null"
	}
	return time.Unix(int64(d)*24*60*60, 0).UTC().Format(time.DateOnly)
}

// NewDataPath returns a path that no file has had.
func NewDataPath(t *meta.Table, day Day) string {
	folder := DataFolder(t)
	if t.Spec.NumFields() > 0 {
		folder += "/" + dayField + "=" + day.String()
	}
	return folder + "/" + randomName() + ".parquet"
}

// newManifestPath is in a folder of its own, so that listing the versions of a table with no catalog stays quick.
func newManifestPath(t *meta.Table, kind string) string {
	return MetadataFolder(t) + "/manifests/" + kind + "-" + randomName() + ".avro"
}

func randomName() string { return strings.ToLower(rand.Text()) }

func isManifestOfOurs(t *meta.Table, path string) bool {
	return strings.HasPrefix(path, MetadataFolder(t)+"/manifests/")
}
