package fetcher

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Kafka before 0.10 wrote LZ4 with a wrong checksum in the frame's header. A broker serves such
// messages as they are, and Kafka's own consumer takes them. franz-go does not.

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
