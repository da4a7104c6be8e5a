package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/segment"
)

const (
	infoKey = "klease"

	// checksumKey holds the CRC-32 of the whole footer, in hex, taken with its own digits at zero.
	// Parquet has no such check, and one wrong digit in Info.End would lose or repeat records.
	checksumKey   = "klease.crc32"
	blankChecksum = "00000000"

	trailerBytes   = 4 + len(magic) // the footer's length, and the magic
	firstReadBytes = 64 << 10       // holds the footer of a file of about 1 GiB
)

// encodeFooter returns all that follows the last row group.
func encodeFooter(infoJSON []byte, groups []format.RowGroup) ([]byte, error) {
	meta := format.FileMetaData{
		Version: 2, CreatedBy: "klease version 1", Schema: schema(), RowGroups: groups,
		KeyValueMetadata: []format.KeyValue{{Key: infoKey, Value: string(infoJSON)}, {Key: checksumKey, Value: blankChecksum}},
		ColumnOrders:     slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, columnCount),
	}
	for _, g := range groups {
		meta.NumRows += g.NumRows
	}
	footer, err := marshalThrift(&meta)
	if err != nil {
		return nil, err
	}
	stampChecksum(footer)
	return append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...), nil
}

// stampChecksum puts the right checksum into an encoded footer, and returns it. It returns "" if there is no place for one.
func stampChecksum(footer []byte) string {
	const key = checksumKey + "\x18\x08" // and Thrift's "next field: 8 bytes"
	at := bytes.LastIndex(footer, []byte(key))
	if at < 0 || len(footer)-at < len(key)+len(blankChecksum) {
		return ""
	}
	digits := footer[at+len(key):]
	copy(digits, blankChecksum)
	sum := fmt.Sprintf("%08x", crc32.ChecksumIEEE(footer))
	copy(digits, sum)
	return sum
}

// fileMetadata is the part of format.FileMetaData that Read needs, at a tenth of the memory.
type fileMetadata struct {
	Groups    []groupMetadata   `thrift:"4,required"`
	KeyValues []format.KeyValue `thrift:"5,optional"`
}

type groupMetadata struct {
	Chunks []struct {
		Metadata chunkMetadata `thrift:"3,required"`
	} `thrift:"1,required"`
	Rows int64 `thrift:"3,required"`
}

type chunkMetadata struct {
	Codec  format.CompressionCodec `thrift:"4,required"`
	Size   int64                   `thrift:"7,required"`
	Offset int64                   `thrift:"9,required"`
}

func (m *fileMetadata) lookup(key string) string {
	for _, kv := range m.KeyValues {
		if kv.Key == key {
			return kv.Value
		}
	}
	return ""
}

// readFooter returns the Info, and row groups that are known to lie end to end inside the file.
func readFooter(f segment.File) (info segment.Info, _ []groupMetadata, _ error) {
	footer, err := footerBytes(f)
	if err != nil {
		return info, nil, err
	}
	var meta fileMetadata
	if _, err := unmarshalThrift(footer, &meta); err != nil {
		return info, nil, damaged("%v", err)
	}
	infoJSON := meta.lookup(infoKey)
	if infoJSON == "" {
		return info, nil, fmt.Errorf("no %q metadata: the file is damaged, or is not a segment", infoKey)
	}
	// The version comes first, as a newer klease may check its files in another way.
	if err := json.Unmarshal([]byte(infoJSON), &info); err != nil {
		return info, nil, fmt.Errorf("%q metadata: %w", infoKey, err)
	}
	if sum := stampChecksum(bytes.Clone(footer)); sum == "" || sum != meta.lookup(checksumKey) {
		return info, nil, damaged("the footer's checksum does not match")
	}
	return info, meta.Groups, checkGroups(meta.Groups, f.Size()-int64(len(footer)+trailerBytes))
}

func footerBytes(f segment.File) ([]byte, error) {
	size := f.Size()
	room := size - int64(len(magic)+trailerBytes)
	if room <= 0 {
		return nil, damaged("%d bytes are too few for a Parquet file", size)
	}
	tail := make([]byte, min(size, firstReadBytes))
	if err := readAt(f, tail, size-int64(len(tail))); err != nil {
		return nil, err
	}
	tail, trailer := tail[:len(tail)-trailerBytes], tail[len(tail)-trailerBytes:]
	if !bytes.HasSuffix(trailer, []byte(magic)) {
		return nil, damaged("it is cut short, or is not Parquet")
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	switch {
	case length > min(room, maxFooterBytes):
		return nil, damaged("a footer of %d bytes is over the limit of %d", length, min(room, maxFooterBytes))
	case length <= int64(len(tail)):
		return tail[len(tail)-int(length):], nil
	}
	footer := make([]byte, length)
	return footer, readAt(f, footer, size-int64(trailerBytes)-length)
}

func checkGroups(groups []groupMetadata, end int64) error {
	at := int64(len(magic))
	for i, g := range groups {
		if len(g.Chunks) != columnCount {
			return damaged("row group %d has %d columns, not %d", i, len(g.Chunks), columnCount)
		}
		limit := min(end, at+maxGroupBytes)
		for _, c := range g.Chunks {
			if m := c.Metadata; m.Offset != at || m.Size <= 0 || m.Size > limit-at {
				return damaged("row group %d has %d bytes at %d, out of place", i, m.Size, m.Offset)
			}
			at += c.Metadata.Size
		}
	}
	if at != end {
		return damaged("the row groups end at %d, and the footer starts at %d", at, end)
	}
	return nil
}

// readAt fills p. A ReaderAt may report io.EOF beside a full read.
func readAt(f io.ReaderAt, p []byte, offset int64) error {
	n, err := f.ReadAt(p, offset)
	if n == len(p) {
		return nil
	}
	if err == nil || err == io.EOF { // ReadAt returns io.EOF itself
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%d bytes at %d: %w", len(p), offset, err)
}
