package parquetfile

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/klease-io/klease/internal/storage/columns"
)

// maxDictionaryExpansion is the most bytes that the pages of one batch may take from their dictionaries.
// Without it a few bytes could repeat a large value until memory runs out. A larger batch must have PLAIN pages.
const maxDictionaryExpansion = groupBytes

// A dictionary holds a column chunk's distinct values, in the PLAIN encoding. The zero value has none.
type dictionary struct {
	values []byte
	bounds []uint32 // value i is values[bounds[i]:bounds[i+1]]
}

// newDictionary takes the decompressed body of c's dictionary page, which claims count values.
func newDictionary(c *columns.Column, values []byte, count int) (dictionary, error) {
	// Each value costs 4 bytes in bounds, however little it takes in the file.
	if count > groupRows {
		return dictionary{}, fmt.Errorf("a dictionary of %d values is over the limit of %d", count, groupRows)
	}
	if count < 0 || !c.HoldsValues(values, count) {
		return dictionary{}, columns.ErrMismatch
	}
	bounds := make([]uint32, count+1)
	for i := range count {
		size := uint32(len(values) / count)
		if c.Field.Type.Physical() == columns.PhysicalBytes {
			size = 4 + binary.LittleEndian.Uint32(values[bounds[i]:])
		}
		bounds[i+1] = bounds[i] + size
	}
	return dictionary{values, bounds}, nil
}

// lookUp turns the count indexes of an RLE_DICTIONARY page into PLAIN values, in new memory of at most limit bytes.
func (d dictionary) lookUp(page []byte, count, limit int) ([]byte, error) {
	if d.bounds == nil {
		return nil, errors.New("a page needs a dictionary, and its column has none")
	}
	if count == 0 { // Every entry is null. Writers differ on what such a page holds.
		return nil, nil
	}
	errLimit := func() error {
		return fmt.Errorf("the values that a batch takes from dictionaries are over the limit of %d bytes", maxDictionaryExpansion)
	}
	if count > limit { // Each value takes a byte at least.
		return nil, errLimit()
	}
	// The first byte is the width of an index in bits. Indexes are packed in eights, so seven may be padding.
	if len(page) == 0 || !holdsRuns(page[1:], int(page[0]), count, 7) {
		return nil, columns.ErrMismatch
	}
	indexes, err := new(rle.DictionaryEncoding).DecodeInt32(nil, page)
	if err != nil {
		return nil, err
	}
	indexes = indexes[:count]
	size := 0
	for _, i := range indexes {
		if i < 0 || int(i) >= len(d.bounds)-1 {
			return nil, fmt.Errorf("a page asks for value %d of a dictionary of %d", i, len(d.bounds)-1)
		}
		if size += int(d.bounds[i+1] - d.bounds[i]); size > limit {
			return nil, errLimit()
		}
	}
	values := make([]byte, 0, size)
	for _, i := range indexes {
		values = append(values, d.values[d.bounds[i]:d.bounds[i+1]]...)
	}
	return values, nil
}
