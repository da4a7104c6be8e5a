package compact

import (
	"testing"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/table"
)

// Iceberg's Go library reads referenced_data_file and does not write it, so these entries are in no manifest.
func TestADeleteFileReachesAsFarAsTheSpecificationSays(t *testing.T) {
	for _, c := range []struct {
		content  ice.ManifestEntryContent
		only     string
		sequence int64 // of the data file; the delete file's is 5
		want     bool
	}{
		{ice.EntryContentPosDeletes, "", 5, true},
		{ice.EntryContentPosDeletes, "", 6, false},
		{ice.EntryContentEqDeletes, "", 4, true},
		{ice.EntryContentEqDeletes, "", 5, false},
		{ice.EntryContentPosDeletes, "s3a://b/a.parquet", 1, true},
		{ice.EntryContentPosDeletes, "s3://b/other.parquet", 1, false},
	} {
		file := must(ice.NewDataFileBuilder(*ice.UnpartitionedSpec, c.content, "s3://b/deletes.parquet", ice.ParquetFile, nil, nil, nil, 1, 1))
		if c.only != "" {
			file.ReferencedDataFile(c.only)
		}
		d := newDeletes()
		d.add(ice.NewManifestEntry(ice.EntryStatusADDED, new(int64(1)), new(int64(5)), nil, file.Build()), true)
		if got := d.mayApplyTo(source{File: table.File{Path: "s3://b/a.parquet", Day: table.NoDay}, sequence: c.sequence}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
