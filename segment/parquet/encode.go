package parquet

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// zstdWindow bounds the memory of a zstd encoder, and of a decoder whatever the file says.
const zstdWindow = 512 << 10

// A pageEncoder turns pages into their stored form.
type pageEncoder struct {
	codec format.CompressionCodec
	zstd  *zstd.Encoder // made when first needed

	narrow  []int32
	scratch []byte
}

func (e *pageEncoder) use(c Compression) (err error) {
	switch c {
	case Snappy:
		e.codec = format.Snappy
	case Zstd:
		e.codec = format.Zstd
		if e.zstd == nil {
			e.zstd, err = zstd.NewWriter(nil,
				zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow), zstd.WithSingleSegment(false),
				zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
		}
	default:
		err = fmt.Errorf("unknown compression %d; use parquet.Snappy or parquet.Zstd", c)
	}
	return err
}

// appendBody appends the body of p's stored form to dst, and returns the header that goes before it.
func (e *pageEncoder) appendBody(dst []byte, col *column, p *page, rows int) (_ []byte, h pageHeader, err error) {
	start := len(dst)
	h.Type = format.DataPageV2
	h.Data = dataPageHeader{Rows: int32(rows), Values: int32(rows), Encoding: col.encoding}
	if col.repetition > 0 {
		if dst, h.Data.RepetitionBytes, err = e.appendLevels(dst, p.repetitions, col.repetition); err != nil {
			return nil, h, err
		}
	}
	if col.definition > 0 {
		if dst, h.Data.DefinitionBytes, err = e.appendLevels(dst, p.definitions, col.definition); err != nil {
			return nil, h, err
		}
		h.Data.Values = int32(len(p.definitions))
		h.Data.Nulls = countNulls(col, p)
	}
	values, err := e.encodeValues(col, p)
	if err != nil {
		return nil, h, err
	}
	h.UncompressedSize = int32(len(dst) - start + len(values))
	dst = e.appendCompressed(dst, values)
	h.CompressedSize = int32(len(dst) - start)
	h.CRC = int32(crc32.ChecksumIEEE(dst[start:]))
	return dst, h, nil
}

func countNulls(col *column, p *page) int32 {
	return int32(len(p.definitions) - bytes.Count(p.definitions, []byte{byte(col.definition)}))
}

func (e *pageEncoder) appendLevels(dst, levels []byte, width int) (_ []byte, size int32, err error) {
	e.scratch, err = (&rle.Encoding{BitWidth: width}).EncodeLevels(e.scratch, levels)
	return append(dst, e.scratch...), int32(len(e.scratch)), err
}

func (e *pageEncoder) encodeValues(col *column, p *page) (_ []byte, err error) {
	var deltas delta.BinaryPackedEncoding
	switch col.kind {
	case format.Int32:
		e.narrow = e.narrow[:0]
		for _, n := range p.numbers {
			e.narrow = append(e.narrow, int32(n))
		}
		e.scratch, err = deltas.EncodeInt32(e.scratch, e.narrow)
		return e.scratch, err
	case format.Int64:
		e.scratch, err = deltas.EncodeInt64(e.scratch, p.numbers)
		return e.scratch, err
	default:
		return p.values, nil
	}
}

func (e *pageEncoder) appendCompressed(dst, values []byte) []byte {
	if e.codec == format.Zstd {
		return e.zstd.EncodeAll(values, dst)
	}
	// Given room, EncodeSnappy writes in place.
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(values)))
	return dst[:len(dst)+len(s2.EncodeSnappy(dst[len(dst):cap(dst)], values))]
}

func marshalThrift[T pageHeader | format.FileMetaData](v *T) ([]byte, error) {
	return thrift.Marshal(&thrift.CompactProtocol{}, v)
}
