package parquetfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

// pageHeader is the part of format.PageHeader that is used. Its fields are required, so that
// one lost to damage is missed: a page's checksum does not cover its header.
type pageHeader struct {
	Type             format.PageType  `thrift:"1,required"`
	UncompressedSize int32            `thrift:"2,required"`
	CompressedSize   int32            `thrift:"3,required"`
	CRC              int32            `thrift:"4,required"`
	V1               headerV1         `thrift:"5,optional"`
	Dictionary       headerDictionary `thrift:"7,optional"`
	V2               headerV2         `thrift:"8,optional"`
}

type headerV1 struct {
	Values             int32           `thrift:"1,required"`
	Encoding           format.Encoding `thrift:"2,required"`
	DefinitionEncoding format.Encoding `thrift:"3,required"`
	RepetitionEncoding format.Encoding `thrift:"4,required"`
}

type headerDictionary struct {
	Values   int32           `thrift:"1,required"`
	Encoding format.Encoding `thrift:"2,required"`
}

// Version 2 pages are only read. The first release (407bae7) wrote them, and its files must always open.
type headerV2 struct {
	Values          int32           `thrift:"1,required"`
	Nulls           int32           `thrift:"2,required"`
	Rows            int32           `thrift:"3,required"`
	Encoding        format.Encoding `thrift:"4,required"`
	DefinitionBytes int32           `thrift:"5,required"`
	RepetitionBytes int32           `thrift:"6,required"`
}

func newHeaderV1(values int32, encoding format.Encoding) headerV1 {
	return headerV1{Values: values, Encoding: encoding, DefinitionEncoding: format.RLE, RepetitionEncoding: format.RLE}
}

// A pageEncoder turns pages into their stored form. A wide table has more pages than rows, so it allocates nothing.
type pageEncoder struct {
	compressor

	header       pageHeader // of the last page
	headerBytes  bytes.Buffer
	thrift       *thrift.Encoder
	levels, runs []byte
}

// appendBody appends the body of c's page to dst, and sets the header that goes before it. It may overwrite c's values.
func (e *pageEncoder) appendBody(dst []byte, c *columns.Column) ([]byte, error) {
	e.levels = e.levels[:0]
	if err := e.addLevels(c.Repetitions, c.Repetition); err != nil {
		return nil, err
	}
	if err := e.addLevels(c.Definitions, c.Definition); err != nil {
		return nil, err
	}
	if c.Field.Type == columns.Bool {
		c.Values = packBooleans(c.Values)
	}

	start := len(dst)
	dst = e.appendCompressed(dst, e.levels, c.Values)
	e.header = pageHeader{
		Type: format.DataPage, UncompressedSize: int32(len(e.levels) + len(c.Values)), CompressedSize: int32(len(dst) - start),
		CRC: int32(crc32.ChecksumIEEE(dst[start:])), V1: newHeaderV1(int32(len(c.Definitions)), format.Plain),
	}
	if e.thrift == nil {
		e.thrift = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(&e.headerBytes))
	}
	e.headerBytes.Reset()
	return dst, e.thrift.Encode(&e.header)
}

func (e *pageEncoder) addLevels(levels []columns.Level, highest columns.Level) (err error) {
	if highest > 0 {
		e.runs, err = levelEncodings[bits.Len8(highest)].EncodeLevels(e.runs, levels)
		e.levels = append(binary.LittleEndian.AppendUint32(e.levels, uint32(len(e.runs))), e.runs...)
	}
	return err
}

// levelEncodings is by the width of a level in bits.
var levelEncodings = func() (all [9]rle.Encoding) {
	for width := range all {
		all[width].BitWidth = width
	}
	return all
}()

// packBooleans turns a byte for each value into a bit, in place.
func packBooleans(values []byte) []byte {
	for i, v := range values {
		if i%8 == 0 {
			values[i/8] = 0
		}
		values[i/8] |= v << (i % 8)
	}
	return values[:(len(values)+7)/8]
}
