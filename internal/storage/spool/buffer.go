package spool

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Buffer holds copies of some of one partition's records in memory, to be read in any order. It is for one goroutine.
type Buffer struct {
	bytes   []byte
	record  kgo.Record
	headers []kgo.RecordHeader
}

// SizeOf returns the room that a record takes in a Buffer.
func SizeOf(r *kgo.Record) int { return encodedSize(r) }

// Reset empties the Buffer, and makes room for so many bytes.
func (b *Buffer) Reset(size int) { b.bytes = slices.Grow(b.bytes[:0], size) }

// Add copies a record, and returns its place.
func (b *Buffer) Add(r *kgo.Record) (place int) {
	place, b.record.Topic, b.record.Partition = len(b.bytes), r.Topic, r.Partition
	b.bytes = encode(b.bytes, r)
	return place
}

// At returns the record at a place. It is valid until the next call.
func (b *Buffer) At(place int) *kgo.Record {
	decode(b.bytes[place:], &b.record, &b.headers)
	return &b.record
}
