package jsonl

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"

	"github.com/klease-io/klease/segment"
)

// A file is two gzip members (RFC 1952). The first has the Info in its header, and the lines.
// The second, the trailer, is empty. Its header has the first member's size and a checksum of the first
// header, which gzip's own does not cover: one wrong digit in Info.End would lose or repeat records.
//
// The members are framed here, not by a gzip.Writer, because the checksum needs the header's very bytes.
const (
	// Deflate, an extra field, no time, an unknown system.
	memberStart = "\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff"
	// The start, the extra field's length, the subfield's name and its length.
	headerBytes = len(memberStart) + 6
	// A deflate stream of nothing, its checksum and its length.
	emptyBody = "\x03\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

	infoSubfield    = "KL"
	trailerSubfield = "KE"
	trailerBytes    = int64(headerBytes + 8 + 4 + len(emptyBody))
	maxInfoBytes    = 60 << 10
)

var le = binary.LittleEndian

func memberHeader(subfield string, data []byte) []byte {
	h := le.AppendUint16([]byte(memberStart), uint16(4+len(data)))
	h = le.AppendUint16(append(h, subfield...), uint16(len(data)))
	return append(h, data...)
}

func trailer(firstHeader []byte, firstSize int64) []byte {
	data := le.AppendUint32(le.AppendUint64(nil, uint64(firstSize)), crc32.ChecksumIEEE(firstHeader))
	return append(memberHeader(trailerSubfield, data), emptyBody...)
}

// An envelope wraps the text that is written to it into a file.
type envelope struct {
	header  []byte
	file    *counter
	out     *bufio.Writer
	deflate *flate.Writer

	checksum, length uint32 // of the text
}

func newEnvelope(w io.Writer, info segment.Info) (*envelope, error) {
	infoJSON, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	if len(infoJSON) > maxInfoBytes {
		return nil, fmt.Errorf("segment info of %d bytes is over the limit of %d", len(infoJSON), maxInfoBytes)
	}
	e := &envelope{header: memberHeader(infoSubfield, infoJSON), out: bufio.NewWriterSize(w, writeBytes)}
	e.file = &counter{w: e.out}
	if e.deflate, err = flate.NewWriter(e.file, flate.DefaultCompression); err != nil {
		return nil, err
	}
	_, err = e.file.Write(e.header)
	return e, err
}

func (e *envelope) Write(text []byte) (int, error) {
	e.checksum = crc32.Update(e.checksum, crc32.IEEETable, text)
	e.length += uint32(len(text))
	return e.deflate.Write(text)
}

func (e *envelope) close() error {
	if err := e.deflate.Close(); err != nil {
		return err
	}
	end := le.AppendUint32(le.AppendUint32(nil, e.checksum), e.length)
	if _, err := e.out.Write(slices.Concat(end, trailer(e.header, e.file.size+int64(len(end))))); err != nil {
		return err
	}
	return e.out.Flush()
}

type counter struct {
	w    io.Writer
	size int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.size += int64(n)
	return n, err
}

func readInfo(f segment.File) (info segment.Info, _ error) {
	firstSize := f.Size() - trailerBytes
	if firstSize < int64(headerBytes) {
		return info, fmt.Errorf("the file is damaged: %d bytes are too few for a segment", f.Size())
	}
	header, err := readAt(f, 0, min(f.Size(), int64(headerBytes+maxInfoBytes)))
	if err != nil {
		return info, err
	}
	end := headerBytes + int(le.Uint16(header[headerBytes-2:]))
	if end > len(header) || !bytes.Equal(header[:end], memberHeader(infoSubfield, header[headerBytes:end])) {
		return info, fmt.Errorf("no whole gzip header with a %s subfield: the file is damaged, or is not a segment", infoSubfield)
	}
	header = header[:end]
	// The version comes first, as a newer klease may check its files in another way.
	if err := json.Unmarshal(header[headerBytes:], &info); err != nil {
		return info, fmt.Errorf("%s subfield: %w", infoSubfield, err)
	}
	tail, err := readAt(f, firstSize, trailerBytes)
	if err != nil {
		return info, err
	}
	if !bytes.Equal(tail, trailer(header, firstSize)) {
		return info, errors.New("the file is damaged or cut short: its trailer does not match its size and its header's checksum")
	}
	return info, nil
}

func readAt(f io.ReaderAt, offset, size int64) ([]byte, error) {
	p := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f, offset, size), p); err != nil {
		return nil, fmt.Errorf("%d bytes at %d: %w", size, offset, err)
	}
	return p, nil
}
