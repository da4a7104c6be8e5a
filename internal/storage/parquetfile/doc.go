// Package parquetfile writes a table as a Parquet file, and reads such a file back. It knows nothing of Kafka.
//
//   - It writes what every reader takes: version 1 data pages in the PLAIN encoding.
//   - The same rows always give the same bytes.
//   - A Writer holds a row group of 8 MiB and a batch, however long the file is.
//   - Damage is an error. The footer and every page have a checksum, no row is given out before its
//     pages have passed theirs, and no size in the file is believed beyond the bytes that back it.
//
// A file is a run of row groups, and a row group is a run of batches. A batch is some whole rows,
// stored as one page in each column, so a reader never joins a row from two pages.
//
// The structures, the encoders and the decoders are parquet-go's. Its writer would copy each value several times,
// and its reader allocates whatever size a damaged file asks for, so the pages are put together and taken apart here.
package parquetfile

import (
	"fmt"
	"math"

	"github.com/klease-io/klease/internal/storage/columns"
)

const (
	magic = "PAR1"

	groupBytes = 8 << 20 // a row group is cut at this size, compressed
	groupRows  = 1 << 20 // or at this many rows, so that other readers can share the work

	maxBatchBytes  = 1<<30 + 1<<27
	maxGroupBytes  = 1<<30 + 1<<29 // compression can add a sixth
	maxGroups      = math.MaxInt16 // Parquet numbers them in 16 bits
	maxFooterBytes = 256 << 20

	// MaxSparseEntries is how many more entries of lists and maps a batch may have than it has bytes.
	// A null takes next to no room in a file, but it does in its reader's memory.
	MaxSparseEntries = 1 << 26
)

// An allowance is how many more entries the rest of a batch may have.
type allowance int

// spend accounts for a page with so many entries, and so many bytes before compression.
func (a *allowance) spend(entries, bytes int) error {
	room := int(*a) + bytes + columns.MaxRows
	if entries > room {
		return fmt.Errorf("a page claims %d values, and can hold %d", entries, room)
	}
	*a = allowance(room - max(entries, columns.MaxRows))
	return nil
}

// Damaged says what is wrong with the file itself, as opposed to a failure to read it.
func Damaged(what string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+what, args...)
}
