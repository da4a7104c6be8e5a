package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// A pageDecoder is the inverse of a pageEncoder.
type pageDecoder struct {
	zstd *zstd.Decoder // made when first needed
}

func (d *pageDecoder) close() {
	if d.zstd != nil {
		d.zstd.Close()
	}
}

// A storedPage has passed its checksum, and its sizes agree with each other.
type storedPage struct {
	pageHeader
	repetitions, definitions, compressed []byte
}

// cutPage takes the first page off a column chunk.
func cutPage(chunk []byte, col *column) (s storedPage, rest []byte, _ error) {
	n, err := unmarshalThrift(chunk, &s.pageHeader)
	if err != nil {
		return s, nil, fmt.Errorf("page header: %w", err)
	}
	chunk = chunk[n:]
	h := s.Data
	levels := int64(h.RepetitionBytes) + int64(h.DefinitionBytes)
	switch {
	case s.Type != format.DataPageV2 || h.Encoding != col.encoding:
		return s, nil, fmt.Errorf("a page has type %d and encoding %d", s.Type, h.Encoding)
	case s.CompressedSize < 0 || int(s.CompressedSize) > len(chunk):
		return s, nil, fmt.Errorf("a page claims %d of the %d bytes left", s.CompressedSize, len(chunk))
	case h.RepetitionBytes < 0 || h.DefinitionBytes < 0 || levels > int64(min(s.CompressedSize, s.UncompressedSize)):
		return s, nil, errors.New("a page's levels do not fit it")
	case int64(s.UncompressedSize)-levels > maxPageBytes:
		return s, nil, fmt.Errorf("a page of %d bytes is over the limit of %d", s.UncompressedSize, maxPageBytes)
	case h.Rows < 1 || h.Rows > maxBatchRows || h.Values < h.Rows || (col.repetition == 0 && h.Values != h.Rows):
		return s, nil, fmt.Errorf("a page claims %d values in %d rows", h.Values, h.Rows)
	}
	body := chunk[:s.CompressedSize]
	if int32(crc32.ChecksumIEEE(body)) != s.CRC {
		return s, nil, errors.New("a page's checksum does not match")
	}
	s.repetitions, s.definitions, s.compressed = body[:h.RepetitionBytes], body[h.RepetitionBytes:levels], body[levels:]
	return s, chunk[len(body):], nil
}

// decode fills p from s, and refuses more than maxValues. p.values is new memory, which records may point into.
func (d *pageDecoder) decode(p *page, s storedPage, col *column, codec format.CompressionCodec, maxValues func() int) (err error) {
	p.reset()
	if p.values, err = d.decompress(codec, s.compressed, int(s.UncompressedSize)-len(s.repetitions)-len(s.definitions)); err != nil {
		return err
	}
	count := int(s.Data.Values)
	if count > maxValues() {
		return fmt.Errorf("a page claims %d values, and can hold %d", count, maxValues())
	}
	if p.repetitions, err = decodeLevels(p.repetitions, s.repetitions, col.repetition, count); err != nil {
		return err
	}
	if p.definitions, err = decodeLevels(p.definitions, s.definitions, col.definition, count); err != nil {
		return err
	}
	if nulls := countNulls(col, p); nulls != s.Data.Nulls {
		return fmt.Errorf("a page claims %d nulls, and has %d", s.Data.Nulls, nulls)
	}
	if col.encoding == format.DeltaBinaryPacked {
		p.numbers, err = decodeDeltas(p.numbers, p.values, count)
		p.values = nil
	}
	return err
}

// decompress never returns nil, so that an empty value in the result is not taken for null.
func (d *pageDecoder) decompress(codec format.CompressionCodec, src []byte, size int) ([]byte, error) {
	// Snappy's best is 64 bytes from 3.
	const snappyRatio = 22
	errSize := func() error {
		return fmt.Errorf("a page of %d bytes does not expand to the %d it claims", len(src), size)
	}

	switch codec {
	case format.Snappy:
		if n, err := s2.DecodedLen(src); err != nil || n != size || size/snappyRatio > len(src) {
			return nil, errSize()
		}
		return s2.Decode(make([]byte, size), src)
	case format.Zstd:
		if d.zstd == nil {
			var err error
			if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow)); err != nil {
				return nil, err
			}
		}
		if err := d.zstd.Reset(bytes.NewReader(src)); err != nil {
			return nil, err
		}
		// Zstd has no useful best ratio, so memory follows the bytes that really come out.
		out := bytes.NewBuffer(make([]byte, 0, min(size, 2*batchBytes)+bytes.MinRead))
		if _, err := out.ReadFrom(io.LimitReader(d.zstd, int64(size)+1)); err != nil {
			return nil, err
		}
		if out.Len() != size {
			return nil, errSize()
		}
		return out.Bytes(), nil
	default:
		return nil, fmt.Errorf("unknown compression %d", codec)
	}
}

var errEncoding = errors.New("a page's values do not match its header")

// decodeLevels appends exactly count levels from Parquet's mix of repeats and bit-packed runs.
func decodeLevels(dst, src []byte, width, count int) ([]byte, error) {
	if width == 0 {
		count = 0
	}
	for len(dst) < count {
		header, n := binary.Uvarint(src)
		run, left := header>>1, uint64(count-len(dst))
		if n <= 0 || n == len(src) || run > left {
			return nil, errEncoding
		}
		src = src[n:]
		if header&1 == 0 {
			for range run {
				dst = append(dst, src[0])
			}
			src = src[1:]
			continue
		}
		// A packed run is counted in eights, and the last eight may be padded.
		if run > uint64(len(src)/width) || run > (left+7)/8 {
			return nil, errEncoding
		}
		for i := range int(min(run*8, left)) {
			dst = append(dst, byte(unpack(src, i, width)))
		}
		src = src[int(run)*width:]
	}
	if len(src) > 0 {
		return nil, errEncoding
	}
	return dst, nil
}

// decodeDeltas appends exactly count numbers from Parquet's DELTA_BINARY_PACKED. Sums wrap around,
// as they do when encoded, so numbers of 32 bits come out right once they are narrowed.
func decodeDeltas(dst []int64, src []byte, count int) ([]int64, error) {
	var head [3]uint64 // numbers in a block, parts in a block, numbers in all
	for i := range head {
		var n int
		if head[i], n = binary.Uvarint(src); n <= 0 || head[i] == 0 || head[i] > maxBatchRows {
			return nil, errEncoding
		}
		src = src[n:]
	}
	parts, partSize := int(head[1]), int(head[0]/head[1])
	last, n := binary.Varint(src)
	if n <= 0 || int(head[2]) != count || partSize == 0 || partSize%8 != 0 {
		return nil, errEncoding
	}
	src, dst = src[n:], append(dst, last)

	for len(dst) < count {
		least, n := binary.Varint(src)
		if n <= 0 || len(src)-n < parts {
			return nil, errEncoding
		}
		widths := src[n : n+parts]
		src = src[n+parts:]
		for _, w := range widths {
			if len(dst) == count {
				break
			}
			size := partSize * int(w) / 8
			if w > 64 || size > len(src) {
				return nil, errEncoding
			}
			for i := range min(partSize, count-len(dst)) {
				last += least + int64(unpack(src, i, int(w)))
				dst = append(dst, last)
			}
			src = src[size:]
		}
	}
	return dst, nil
}

// unpack returns the i-th number of the given width, low bits first.
func unpack(src []byte, i, width int) (v uint64) {
	for at, done := i*width, 0; done < width; {
		take := min(8-at%8, width-done)
		v |= uint64(src[at/8]>>(at%8)) & (1<<take - 1) << done
		at, done = at+take, done+take
	}
	return v
}
