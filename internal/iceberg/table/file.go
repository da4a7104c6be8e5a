package table

import (
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/rows"
)

const (
	// OrphanAge is the age from which a file that no snapshot has may be deleted.
	OrphanAge = 3 * 24 * time.Hour
	// maxWait is the age from which a file is no longer committed. It leaves room for clocks that disagree.
	maxWait = 24 * time.Hour
)

// A File is a data file in the table's current spec.
type File struct {
	rows.File
	Path  string
	Size  int64
	Day   Day
	Begun time.Time // just before it was written. One that is to be removed needs none.
}

// stale reports whether the file may have been taken for an orphan. The monotonic clock stands still while a machine sleeps.
func (f File) stale() bool { return max(time.Since(f.Begun), time.Since(f.Begun.Round(0))) > maxWait }

func (f File) describe(spec ice.PartitionSpec) (ice.DataFile, error) {
	partition := map[int]any{}
	for _, field := range spec.Fields() {
		if partition[field.FieldID] = ice.Date(f.Day); f.Day == NoDay {
			partition[field.FieldID] = nil
		}
	}
	b, err := ice.NewDataFileBuilder(spec, ice.EntryContentData, f.Path, ice.ParquetFile, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	low, high := map[int][]byte{}, map[int][]byte{}
	for _, c := range f.Columns {
		sizes[c.ID], values[c.ID], nulls[c.ID] = c.Size, c.Values, c.Nulls
		if c.NoNaN {
			nans[c.ID] = 0
		}
		if c.Low != nil && c.High != nil {
			low[c.ID], high[c.ID] = c.Low, c.High
		}
	}
	return b.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(low).UpperBoundValues(high).SplitOffsets(f.Splits).Build(), nil
}
