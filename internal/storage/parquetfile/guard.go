package parquetfile

import (
	"encoding/binary"

	"github.com/klease-io/klease/internal/storage/columns"
)

// parquet-go's decoders trust their input: they allocate whatever count it claims, and some panic if it is cut short.
// The functions here check the input first, and allocate nothing.

// holdsRuns reports whether src is whole runs of Parquet's RLE encoding, with count numbers of width bits.
// A last run that is bit-packed may have up to padding numbers more.
func holdsRuns(src []byte, width, count, padding int) bool {
	for len(src) > 0 {
		header, n := binary.Uvarint(src)
		if n <= 0 || header>>1 == 0 || count <= 0 || header>>1 > uint64(count) {
			return false
		}
		run, size := int(header>>1), (width+7)/8
		if packed := header&1 == 1; packed {
			run, size = 8*run, width*run
		}
		if size > len(src)-n {
			return false
		}
		src, count = src[n+size:], count-run
	}
	return -padding <= count && count <= 0
}

// holdsDeltas reports whether src is whole blocks of Parquet's DELTA_BINARY_PACKED encoding, with count numbers.
func holdsDeltas(src []byte, count int) bool {
	var head [4]uint64 // numbers in a block, parts in a block, numbers in all, the first number
	for i := range head {
		var n int
		if head[i], n = binary.Uvarint(src); n <= 0 || (i < 3 && (head[i] == 0 || head[i] > columns.MaxRows)) {
			return false
		}
		src = src[n:]
	}
	parts, partSize := int(head[1]), int(head[0]/head[1])
	if int(head[2]) != count || partSize == 0 {
		return false
	}
	for count--; count > 0; {
		_, n := binary.Uvarint(src) // the least delta
		if n <= 0 || len(src)-n < parts {
			return false
		}
		widths := src[n : n+parts]
		src = src[n+parts:]
		for ; len(widths) > 0 && count > 0; widths, count = widths[1:], count-partSize {
			size := partSize * int(widths[0]) / 8
			if widths[0] > 64 || size > len(src) {
				return false
			}
			src = src[size:]
		}
	}
	return true
}
