package compact

import (
	"bytes"
	"context"
	"math"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// pathColumn is the ID of the column in which a position delete file names its data files.
const pathColumn = 2147483546

// deletes says which data files a snapshot's delete files may apply to. It errs towards yes.
// A merged file has a new path and a new sequence number, so it would escape them, and the rows would be back.
type deletes struct {
	named      map[string]bool     // by nameKey, for the delete files that are about one data file
	byDay      map[table.Day]int64 // the first sequence number that the others of a day do not reach
	everywhere int64               // the same, for those of another spec

	read map[string]bool // the manifests that it has, so that the next try of a commit is quick
}

func newDeletes() *deletes {
	return &deletes{named: map[string]bool{}, byDay: map[table.Day]int64{}, read: map[string]bool{}}
}

func (d *deletes) mayApplyTo(s source) bool {
	return d.named[nameKey(s.Path)] || s.sequence < max(d.everywhere, d.byDay[s.Day])
}

// include adds the delete files of a table's current snapshot.
func (d *deletes) include(ctx context.Context, t *meta.Table) error {
	manifests, err := table.Manifests(ctx, t, t.Current())
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if manifest.ManifestContent() == ice.ManifestContentData || d.read[manifest.FilePath()] {
			continue
		}
		for entry, err := range table.Entries(ctx, t, manifest) {
			if err != nil {
				return err
			}
			if entry.Status() != ice.EntryStatusDELETED {
				d.add(entry, int(manifest.PartitionSpecID()) == t.SpecID)
			}
		}
		d.read[manifest.FilePath()] = true
	}
	return nil
}

func (d *deletes) add(entry ice.ManifestEntry, inCurrentSpec bool) {
	file, end := entry.DataFile(), entry.SequenceNum()
	byPosition := file.ContentType() == ice.EntryContentPosDeletes
	switch {
	case end <= 0:
		end = math.MaxInt64
	case byPosition: // It also reaches the files of its own commit.
		end++
	}
	low, high := file.LowerBoundValues()[pathColumn], file.UpperBoundValues()[pathColumn]
	switch only := file.ReferencedDataFile(); {
	case byPosition && only != nil && *only != "":
		d.named[nameKey(*only)] = true
	case byPosition && bytes.Equal(low, high) && bytes.HasSuffix(low, []byte(".parquet")): // A bound may have been cut short.
		d.named[nameKey(string(low))] = true
	case inCurrentSpec:
		day := table.DayOf(file)
		d.byDay[day] = max(d.byDay[day], end)
	default:
		d.everywhere = max(d.everywhere, end)
	}
}
