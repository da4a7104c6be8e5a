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
	entries  int // its values, nulls included
	encoding format.Encoding
	body     []byte
}

// cutPage takes the first page off a column chunk.
func cutPage(chunk []byte, c *columns.Column) (p storedPage, rest []byte, _ error) {
	n, err := unmarshalThrift(chunk, &p.pageHeader)
	if err != nil {
		return p, nil, fmt.Errorf("page header: %w", err)
	}
	chunk = chunk[n:]
	var known bool
	switch p.Type {
	case format.DataPage:
		p.entries, p.encoding = int(p.V1.Values), p.V1.Encoding
		known = p.V1 == newHeaderV1(p.V1.Values, p.encoding) && (p.encoding == format.Plain || p.encoding == format.RLEDictionary) && p.V2 == headerV2{}
	case format.DataPageV2:
		p.entries, p.encoding = int(p.V2.Values), p.V2.Encoding
		known = p.encoding == encodingV2(c) && p.V1 == headerV1{}
	case format.DictionaryPage:
		p.entries, p.encoding = int(p.Dictionary.Values), p.Dictionary.Encoding
		known = p.encoding == format.Plain && c.Field.Type != columns.Bool && p.V1 == headerV1{} && p.V2 == headerV2{}
	default:
	}
	levels := int64(p.V2.RepetitionBytes) + int64(p.V2.DefinitionBytes)
	switch {
	case !known:
		return p, nil, fmt.Errorf("a page has type %d, or an encoding, that klease does not write", p.Type)
	case p.CompressedSize < 0 || int(p.CompressedSize) > len(chunk):
		return p, nil, fmt.Errorf("a page claims %d of the %d bytes left", p.CompressedSize, len(chunk))
	case p.V2.RepetitionBytes < 0 || p.V2.DefinitionBytes < 0 || levels > int64(min(p.CompressedSize, p.UncompressedSize)):
		return p, nil, errors.New("a page's levels do not fit it")
	case p.UncompressedSize > maxGroupBytes:
		return p, nil, fmt.Errorf("a page of %d bytes is over the limit of %d", p.UncompressedSize, maxGroupBytes)
	case p.Type != format.DictionaryPage && (p.entries < 1 || c.Repetition == 0 && p.entries > columns.MaxRows):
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
type pageDecoder struct {
	decompressor

	// What the remaining pages of the current batch may still claim.
	entries        entryBudget
	fromDictionary int // bytes
}

// decode sets c's page from the next data page of its chunk. The values are new memory.
func (d *pageDecoder) decode(c *columns.Column, p storedPage, chunk *chunkReader) (err error) {
	// Version 2 has its levels before the compressed bytes, and version 1 within them.
	levels := int(p.V2.RepetitionBytes + p.V2.DefinitionBytes)
	repetitions, definitions := p.body[:p.V2.RepetitionBytes], p.body[p.V2.RepetitionBytes:levels]
	if c.Values, err = d.decompress(chunk.codec, p.body[levels:], int(p.UncompressedSize)-levels); err != nil {
		return err
	}
	if err := d.entries.spend(p.entries, len(c.Values)); err != nil {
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
	switch {
	case p.Type == format.DataPageV2:
		err = finishV2(c, p.V2)
	case p.encoding == format.RLEDictionary:
		c.Values, err = chunk.dictionary.lookUp(c.Values, c.Present(), d.fromDictionary)
		d.fromDictionary -= len(c.Values)
	case c.Field.Type == columns.Bool:
		c.Values, err = unpackBooleans(c.Values, c.Present())
	}
	return err
}

// cutLevels takes the levels off the front of a version 1 page. If their length is wrong it returns none, which decodeLevels refuses.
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
	if !holdsRuns(src, width, count, 0) {
		return nil, columns.ErrMismatch
	}
	return levelEncodings[width].DecodeLevels(dst, src)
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
	if !holdsDeltas(c.Values, present) {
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
