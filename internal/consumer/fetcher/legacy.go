package fetcher

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A log that Kafka before 0.11 wrote has messages of formats 0 and 1, and a broker serves them as they are.
// A compressed one is a wrapper around others. franz-go differs from Kafka's Java consumer on two kinds:
//
//   - LZ4 in format 0 has a wrong checksum in its frame's header, and franz-go refuses it.
//   - A broker stamps LogAppendTime on the wrapper alone, and franz-go gives the producer's timestamps from within.
//     No poll shows the wrapper, so those records are fetched a second time, directly.

// Where things are in a message of format 1, or in a batch as far as its magic.
const (
	sizeAt       = 8
	crcAt        = 12
	magicAt      = 16
	attributesAt = 17
	timestampAt  = 18
	format1Head  = 26

	codecBits     = 0b0111
	appendTimeBit = 0b1000
)

// A legacyDecompressor mends LZ4 of format 0, and notices format 1.
type legacyDecompressor struct {
	kgo.Decompressor
	sawFormat1 atomic.Bool
}

func (d *legacyDecompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecLz4 {
		src = mendLZ4(src)
	}
	out, err := d.Decompressor.Decompress(src, codec)
	if m, _ := cutMessage(out); isFormat1(m) && crc32.ChecksumIEEE(m[magicAt:]) == binary.BigEndian.Uint32(m[crcAt:]) {
		d.sawFormat1.Store(true)
	}
	return out, err
}

// cutMessage returns nil if there is no whole message or batch.
func cutMessage(log []byte) (message, rest []byte) {
	if len(log) < crcAt || int64(binary.BigEndian.Uint32(log[sizeAt:])) > int64(len(log)-crcAt) {
		return nil, nil
	}
	end := crcAt + int(binary.BigEndian.Uint32(log[sizeAt:]))
	return log[:end], log[end:]
}

func isFormat1(message []byte) bool { return len(message) >= format1Head && message[magicAt] == 1 }

// mendLZ4 returns a copy with the right header checksum, if the frame's was taken over its magic number too.
func mendLZ4(frame []byte) []byte {
	const magicBytes, hasContentSize = 4, 0b1000
	at := magicBytes + 2
	if len(frame) > at && frame[magicBytes]&hasContentSize != 0 {
		at += 8
	}
	if len(frame) <= at || frame[at] != lz4HeaderChecksum(frame[:at]) {
		return frame
	}
	frame = bytes.Clone(frame)
	frame[at] = lz4HeaderChecksum(frame[magicBytes:at])
	return frame
}

// lz4HeaderChecksum is the second byte of the XXH32 of fewer than 16 bytes. The LZ4 library does not export its own.
func lz4HeaderChecksum(b []byte) byte {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := p5 + uint32(len(b))
	for ; len(b) >= 4; b = b[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(b)*p3, 17) * p4
	}
	for _, c := range b {
		h = bits.RotateLeft32(h+uint32(c)*p5, 11) * p1
	}
	h = (h ^ h>>15) * p2
	h = (h ^ h>>13) * p3
	return byte((h ^ h>>16) >> 8)
}

// appendTimeOf returns the LogAppendTime of a message that is a wrapper and has one.
func appendTimeOf(m []byte) (millis int64, ok bool) {
	if !isFormat1(m) || m[attributesAt]&codecBits == 0 || m[attributesAt]&appendTimeBit == 0 {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(m[timestampAt:])), true
}

// mayBeWrapped holds for each record from a wrapper of format 1. A broker gives any later format a leader epoch.
func mayBeWrapped(r *kgo.Record) bool {
	return r.LeaderEpoch < 0 && r.Attrs.CompressionType() != 0 && r.Attrs.TimestampType() >= 0
}
