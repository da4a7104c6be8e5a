package parquetfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

// A storedPage has passed its checksum, and its sizes agree with each other.
type storedPage struct {
	pageHeader
	entries int
	body    []byte
}

// cutPage takes the first page off a column chunk.
func cutPage(chunk []byte, c *columns.Column) (p storedPage, rest []byte, _ error) {
	n, err := unmarshalThrift(chunk, &p.pageHeader)
	if err != nil {
		return p, nil, fmt.Errorf("page header: %w", err)
	}
	chunk = chunk[n:]
	v1 := p.Type == format.DataPage && p.V1 == plainHeader(p.V1.Values) && p.V2 == headerV2{}
	v2 := p.Type == format.DataPageV2 && p.V2.Encoding == encodingV2(c) && p.V1 == headerV1{}
	p.entries = int(p.V1.Values + p.V2.Values)
	levels := int64(p.V2.RepetitionBytes) + int64(p.V2.DefinitionBytes)
	switch {
	case !v1 && !v2:
		return p, nil, fmt.Errorf("a page has type %d, or an encoding, that klease does not write", p.Type)
	case p.CompressedSize < 0 || int(p.CompressedSize) > len(chunk):
		return p, nil, fmt.Errorf("a page claims %d of the %d bytes left", p.CompressedSize, len(chunk))
	case p.V2.RepetitionBytes < 0 || p.V2.DefinitionBytes < 0 || levels > int64(min(p.CompressedSize, p.UncompressedSize)):
		return p, nil, errors.New("a page's levels do not fit it")
	case p.UncompressedSize > maxGroupBytes:
		return p, nil, fmt.Errorf("a page of %d bytes is over the limit of %d", p.UncompressedSize, maxGroupBytes)
	case p.entries < 1 || (c.Repetition == 0 && p.entries > columns.MaxRows):
		return p, nil, fmt.Errorf("a page claims %d values in at most %d rows", p.entries, columns.MaxRows)
	}
	p.body = chunk[:p.CompressedSize]
	if int32(crc32.ChecksumIEEE(p.body)) != p.CRC {
		return p, nil, errors.New("a page's checksum does not match")
	}
	return p, chunk[len(p.body):], nil
}

func encodingV2(c *columns.Column) format.Encoding {
	if p := c.Field.Type.Physical(); p == columns.PhysicalInt32 || p == columns.PhysicalInt64 {
		return format.DeltaBinaryPacked
	}
	return format.Plain
}

// A pageDecoder is the inverse of a pageEncoder.
type pageDecoder struct{ decompressor }

// decode sets c's page. Its values are new memory.
func (d *pageDecoder) decode(c *columns.Column, p storedPage, codec format.CompressionCodec, entries *allowance) (err error) {
	// Version 2 has its levels before the compressed bytes, and version 1 within them.
	levels := int(p.V2.RepetitionBytes + p.V2.DefinitionBytes)
	repetitions, definitions := p.body[:p.V2.RepetitionBytes], p.body[p.V2.RepetitionBytes:levels]
	if c.Values, err = d.decompress(codec, p.body[levels:], int(p.UncompressedSize)-levels); err != nil {
		return err
	}
	if err := entries.spend(p.entries, len(c.Values)); err != nil {
		return err
	}
	if p.Type == format.DataPage {
		repetitions, c.Values = cutLevels(c.Values, c.Repetition)
		definitions, c.Values = cutLevels(c.Values, c.Definition)
	}
	if c.Repetitions, err = decodeLevels(c.Repetitions, repetitions, c.Repetition, p.entries); err != nil {
		return err
	}
	if c.Definitions, err = decodeLevels(c.Definitions, definitions, c.Definition, p.entries); err != nil {
		return err
	}
	if c.Definition == 0 {
		c.Definitions = append(c.Definitions, make([]columns.Level, p.entries)...)
	}
	if p.Type == format.DataPageV2 {
		return finishV2(c, p.V2)
	}
	if c.Field.Type == columns.Bool {
		c.Values, err = unpackBooleans(c.Values, c.Present())
	}
	return err
}

// cutLevels returns no levels if their length is wrong.
func cutLevels(body []byte, highest columns.Level) (levels, rest []byte) {
	if highest == 0 || len(body) < 4 || uint64(binary.LittleEndian.Uint32(body)) > uint64(len(body)-4) {
		return nil, body
	}
	end := 4 + binary.LittleEndian.Uint32(body)
	return body[4:end], body[end:]
}

// decodeLevels returns exactly count levels, or none if the highest is 0.
func decodeLevels(dst, src []byte, highest columns.Level, count int) ([]columns.Level, error) {
	width := bits.Len8(highest)
	if width == 0 {
		count = 0
	}
	if !claimsLevels(src, uint64(width), uint64(count)) {
		return nil, columns.ErrMismatch
	}
	return levelEncodings[width].DecodeLevels(dst, src)
}

// claimsLevels reports whether the runs in src add up to count. The decoder would make room for whatever they claim.
func claimsLevels(src []byte, width, count uint64) bool {
	for len(src) > 0 {
		header, n := binary.Uvarint(src)
		run, size := header>>1, uint64(1)
		if n <= 0 || run == 0 || run > count {
			return false
		}
		if packed := header&1 == 1; packed {
			run, size = 8*run, width*run
		}
		if run > count || size > uint64(len(src)-n) {
			return false
		}
		src, count = src[uint64(n)+size:], count-run
	}
	return count == 0
}

func unpackBooleans(packed []byte, count int) ([]byte, error) {
	if len(packed) != (count+7)/8 {
		return nil, columns.ErrMismatch
	}
	values := make([]byte, count)
	for i := range values {
		values[i] = packed[i/8] >> (i % 8) & 1
	}
	return values, nil
}

// finishV2 checks the counts that only a version 2 header has, and turns deltas into plain numbers.
func finishV2(c *columns.Column, h headerV2) error {
	present, rows := c.Present(), len(c.Definitions)
	if c.Repetition > 0 {
		rows = bytes.Count(c.Repetitions, []byte{0})
	}
	if nulls := len(c.Definitions) - present; int(h.Nulls) != nulls || int(h.Rows) != rows {
		return fmt.Errorf("a page claims %d nulls and %d rows, and has %d and %d", h.Nulls, h.Rows, nulls, rows)
	}
	if h.Encoding == format.Plain {
		return nil
	}
	if !claimsDeltas(c.Values, present) {
		return columns.ErrMismatch
	}
	// Sums wrap around, as they do when encoded, so numbers of 32 bits come out right once they are narrowed.
	numbers, err := new(delta.BinaryPackedEncoding).DecodeInt64(nil, c.Values)
	c.Values = make([]byte, 0, 8*len(numbers))
	for _, n := range numbers {
		if c.Field.Type.Physical() == columns.PhysicalInt32 {
			c.Values = binary.LittleEndian.AppendUint32(c.Values, uint32(n))
		} else {
			c.Values = binary.LittleEndian.AppendUint64(c.Values, uint64(n))
		}
	}
	return err
}

// claimsDeltas reports whether src is whole blocks of count numbers. The decoder would make room for
// whatever count it claims, take any width, and pad a block that is cut short.
func claimsDeltas(src []byte, count int) bool {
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
