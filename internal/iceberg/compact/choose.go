package compact

import (
	"cmp"
	"encoding/binary"
	"maps"
	"path"
	"regexp"
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

const (
	defaultTarget = 128 << 20
	// maxSources limits the files of one merge. It is also the number from which a commit is due.
	maxSources = 1000
)

func targetOf(t *meta.Table) int64 {
	if target := t.Number("write.target-file-size-bytes", 0); target > 0 {
		return target
	}
	return defaultTarget
}

// A source is a small data file.
type source struct {
	table.File
	sequence          int64
	partition, offset int64 // the lowest that it has
}

func sourceOf(t *meta.Table, entry ice.ManifestEntry) source {
	file := entry.DataFile()
	lowest := func(name string) int64 {
		column, _ := t.Schema.FindFieldByNameCaseInsensitive(name)
		var bound [8]byte // Neither is ever negative, so an int needs no sign.
		copy(bound[:], file.LowerBoundValues()[column.ID])
		return int64(binary.LittleEndian.Uint64(bound[:]))
	}
	s := source{sequence: max(entry.SequenceNum(), 0), partition: lowest("kafka_partition"), offset: lowest("kafka_offset")}
	s.Path, s.Size, s.Day, s.Rows = file.FilePath(), file.FileSizeBytes(), table.DayOf(file), file.Count()
	return s
}

// ourName is as table.NewDataPath makes them. The name must tell, since the footer of a damaged file cannot.
var ourName = regexp.MustCompile(`^[a-z2-7]{26}\.parquet$`)

func isOurs(t *meta.Table, file ice.DataFile) bool {
	return file.FileFormat() == ice.ParquetFile && ourName.MatchString(path.Base(file.FilePath())) && t.Files.Holds(file.FilePath())
}

// choose returns the runs of files that each become one, the oldest day first. It is given those under half the target.
func choose(small []source, target int64) (runs [][]source) {
	days := map[table.Day][]source{}
	for _, s := range small {
		days[s.Day] = append(days[s.Day], s)
	}
	for _, day := range slices.Sorted(maps.Keys(days)) {
		files := worthMerging(days[day], target)
		slices.SortFunc(files, func(a, b source) int {
			return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
		})
		for len(files) > 1 {
			n, size := 0, int64(0)
			for ; n < min(len(files), maxSources) && size+files[n].Size <= target; n++ {
				size += files[n].Size
			}
			runs, files = append(runs, files[:n]), files[n:]
		}
	}
	return runs
}

// worthMerging leaves out a file that is larger than all the smaller ones together, unless it is tiny.
// So a file at least doubles when it is rewritten, which a row then is only a few times.
func worthMerging(files []source, target int64) []source {
	slices.SortFunc(files, func(a, b source) int { return cmp.Compare(b.Size, a.Size) })
	rest := sizeOf(files)
	for ; len(files) > 0; files = files[1:] {
		if rest -= files[0].Size; files[0].Size <= max(rest, target/32) {
			break
		}
	}
	return files
}

func sizeOf(files []source) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}
