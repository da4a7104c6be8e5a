package parquetfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// A Compression is a way to compress a file's pages.
type Compression int

// Snappy is the faster, and Zstd makes the smaller files.
const (
	Snappy Compression = iota
	Zstd
	// QuickZstd is for a table's new files. On IDs, hashes and amounts the usual level takes nearly three times as long, and saves 3%.
	QuickZstd
)

// zstdWindow bounds the memory of a zstd encoder, and of a decoder whatever the file says.
const zstdWindow = 512 << 10

// snappyPiece is how much is compressed at once. Snappy needs an output buffer larger than its input, so a very large value goes in pieces.
const snappyPiece = 2 << 20

type compressor struct {
	codec format.CompressionCodec
	zstd  *zstd.Encoder // made when first needed
	kind  Compression   // that zstd was made for
}

func (c *compressor) use(kind Compression) (err error) {
	switch kind {
	case Snappy:
		c.codec = format.Snappy
	case Zstd, QuickZstd:
		level := zstd.SpeedDefault
		if c.codec = format.Zstd; kind == QuickZstd {
			level = zstd.SpeedFastest
		}
		if c.zstd == nil || c.kind != kind {
			c.kind = kind
			c.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(level),
				zstd.WithAllLitEntropyCompression(kind == QuickZstd), // Or else that stores hex digits as they are, where half would do.
				zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow), zstd.WithSingleSegment(false),
				zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
		}
	default:
		err = fmt.Errorf("unknown compression %d; use parquet.Snappy or parquet.Zstd", kind)
	}
	return err
}

// appendCompressed compresses levels and values as one. It may overwrite values.
func (c *compressor) appendCompressed(dst, levels, values []byte) []byte {
	if c.codec == format.Zstd {
		return c.zstd.EncodeAll(slices.Insert(values, 0, levels...), dst) // in place, as one value may be very large
	}
	// Copying levels and values into one buffer would cost a tenth of Snappy's time, so they are compressed apart.
	// That is valid: a Snappy block is a length and then instructions that only refer backwards,
	// so the instructions of several blocks can follow one total length.
	dst = startSnappy(dst, levels, values)
	for piece := range slices.Chunk(values, snappyPiece) {
		dst = appendInstructions(dst, piece)
	}
	return dst
}

// startSnappy appends all of a page's Snappy block but the instructions for its values.
func startSnappy(dst, levels, values []byte) []byte {
	return appendInstructions(binary.AppendUvarint(dst, uint64(len(levels)+len(values))), levels)
}

// appendInstructions appends a Snappy block without its length. The encoder writes that length over the end of dst,
// which is restored afterwards, so dst must have at least as many bytes as the length takes.
func appendInstructions(dst, src []byte) []byte {
	var kept [binary.MaxVarintLen64]byte
	start := len(dst) - binary.PutUvarint(kept[:], uint64(len(src)))
	n := copy(kept[:], dst[start:])
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(src))) // Given room, EncodeSnappy writes in place.
	dst = dst[:start+len(s2.EncodeSnappy(dst[start:cap(dst)], src))]
	copy(dst[start:], kept[:n])
	return dst
}

type decompressor struct {
	zstd *zstd.Decoder // made when first needed
}

func (d *decompressor) close() {
	if d.zstd != nil {
		d.zstd.Close()
	}
}

// decompress returns exactly size bytes, in new memory.
func (d *decompressor) decompress(codec format.CompressionCodec, src []byte, size int) ([]byte, error) {
	// Snappy expands 3 bytes to 64 at most, so a page that claims a higher ratio is damaged.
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
		// Zstd's ratio has no useful bound, so the buffer grows with the bytes that really come out, and not to the claimed size.
		out := bytes.NewBuffer(make([]byte, 0, min(size, zstdWindow)+bytes.MinRead))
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
