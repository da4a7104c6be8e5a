package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
)

// A file is a header and a body, each followed by its CRC-32C. Every version keeps this
// header, which is how an old reader tells a newer file from a damaged one.
const (
	magic   = "KLSJ"
	version = 1

	sumSize    = 4
	headerSize = len(magic) + 2 + 4 + sumSize // magic, version, the file's length, checksum
	fixedSize  = 4 + 8 + 8 + 4                // partition, base, mark, epoch

	// maxFileSize leaves room for Kafka's longest group name, of 32 KiB, and a long bootstrap list.
	maxFileSize = 128 << 10
)

var (
	errTruncated = errors.New("truncated")
	errCorrupt   = errors.New("corrupt")
	errNewer     = errors.New("of a newer version")
)

func encode(key Key, e Entry) ([]byte, error) {
	if e.Partition < 0 {
		return nil, errors.New("a partition cannot be negative")
	}
	body := binary.BigEndian.AppendUint32(nil, uint32(e.Partition))
	body = binary.BigEndian.AppendUint64(body, uint64(e.Base))
	body = binary.BigEndian.AppendUint64(body, uint64(e.Mark))
	body = binary.BigEndian.AppendUint32(body, uint32(e.Epoch))
	body = appendStrings(body, key.Topic, key.Group, key.Cluster, e.ClusterID, e.TopicID)
	size := headerSize + len(body) + sumSize
	if size > maxFileSize {
		return nil, fmt.Errorf("the entry takes %d bytes, over the limit of %d; shorten the bootstrap list", size, maxFileSize)
	}
	return append(header(version, uint32(size)), seal(body)...), nil
}

func header(version uint16, size uint32) []byte {
	return seal(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte(magic), version), size))
}

// decode parses a file. Its error matches errTruncated, errCorrupt or errNewer.
func decode(data []byte) (Key, Entry, error) {
	body, err := unwrap(data)
	if err != nil {
		return Key{}, Entry{}, err
	}
	key, e, ok := parseBody(body)
	if !ok {
		return Key{}, Entry{}, fmt.Errorf("%w: the body is malformed", errCorrupt)
	}
	return key, e, nil
}

// unwrap checks the header, the length and the checksums, and returns the body.
func unwrap(data []byte) ([]byte, error) {
	if !strings.HasPrefix(magic, string(data[:min(len(data), len(magic))])) {
		return nil, fmt.Errorf("%w: it does not start with %q", errCorrupt, magic)
	}
	if len(data) < headerSize {
		return nil, fmt.Errorf("%w: %d bytes are less than a header", errTruncated, len(data))
	}
	head, ok := unseal(data[:headerSize])
	if !ok {
		return nil, fmt.Errorf("%w: the header's checksum is wrong", errCorrupt)
	}
	v := binary.BigEndian.Uint16(head[len(magic):])
	size := int64(binary.BigEndian.Uint32(head[len(magic)+2:]))
	switch have := int64(len(data)); {
	case v > version:
		return nil, fmt.Errorf("%w: %d, and this klease reads %d", errNewer, v, version)
	case v < version, size > maxFileSize:
		return nil, fmt.Errorf("%w: the header gives version %d and %d bytes", errCorrupt, v, size)
	case have < size:
		return nil, fmt.Errorf("%w: %d bytes of %d", errTruncated, have, size)
	case have > size:
		return nil, fmt.Errorf("%w: it goes on past its %d bytes", errCorrupt, size)
	}
	body, ok := unseal(data[headerSize:])
	if !ok {
		return nil, fmt.Errorf("%w: the body's checksum is wrong", errCorrupt)
	}
	return body, nil
}

func parseBody(body []byte) (key Key, e Entry, ok bool) {
	if len(body) < fixedSize {
		return key, e, false
	}
	e.Partition = int32(binary.BigEndian.Uint32(body))
	e.Base = int64(binary.BigEndian.Uint64(body[4:]))
	e.Mark = int64(binary.BigEndian.Uint64(body[12:]))
	e.Epoch = int32(binary.BigEndian.Uint32(body[20:]))
	rest := body[fixedSize:]
	for _, s := range []*string{&key.Topic, &key.Group, &key.Cluster, &e.ClusterID, &e.TopicID} {
		if len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-4) {
			return key, e, false
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		*s, rest = string(rest[4:end]), rest[end:]
	}
	return key, e, len(rest) == 0 && e.Partition >= 0
}

func appendStrings(b []byte, values ...string) []byte {
	for _, s := range values {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
	}
	return b
}

func checksum(b []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

func seal(b []byte) []byte { return append(b, checksum(b)...) }

func unseal(b []byte) ([]byte, bool) {
	n := len(b) - sumSize
	if n < 0 {
		return nil, false
	}
	return b[:n], bytes.Equal(b[n:], checksum(b[:n]))
}

var folderPattern = regexp.MustCompile(`^[a-z0-9_-]*\+[a-z0-9_-]*\+[0-9a-f]{32}$`)

// folderName is a hint for people, then a hash that tells keys apart on any file system.
func folderName(key Key) string {
	sum := sha256.Sum256(appendStrings(nil, key.Topic, key.Group, key.Cluster))
	return fmt.Sprintf("%s+%s+%x", hint(key.Topic), hint(key.Group), sum[:16])
}

// hint works on bytes, so that no change to Unicode's tables can rename a folder.
func hint(name string) string {
	b := []byte(name[:min(len(name), 40)])
	for i, c := range b {
		switch {
		case 'A' <= c && c <= 'Z':
			b[i] = c - 'A' + 'a'
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '-':
		default:
			b[i] = '_'
		}
	}
	return string(b)
}

func parseFileName(name string) (partition int32, ok bool) {
	n, err := strconv.ParseInt(name, 10, 32)
	return int32(n), err == nil && n >= 0 && strconv.FormatInt(n, 10) == name
}
