package spool

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A record is its offset, its timestamp and its number of headers, and then its fields: key, value,
// and each header's key and value. A field is a varint, 0 for null or else its length plus one, and
// its bytes. So a record of many small headers takes no more room here than in Kafka.
const headBytes = 8 + 8 + 4

var order = binary.LittleEndian

func encodedSize(r *kgo.Record) int {
	size := headBytes + fieldSize(len(r.Key)) + fieldSize(len(r.Value))
	for _, h := range r.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	return size
}

func fieldSize(length int) int { return (bits.Len(uint(length)+1)+6)/7 + length }

func encode(b []byte, r *kgo.Record) []byte {
	b = order.AppendUint64(b, uint64(r.Offset))
	b = order.AppendUint64(b, uint64(r.Timestamp.UnixMilli()))
	b = order.AppendUint32(b, uint32(len(r.Headers)))
	b = appendField(appendField(b, r.Key), r.Value)
	for _, h := range r.Headers {
		b = append(binary.AppendUvarint(b, uint64(len(h.Key))+1), h.Key...)
		b = appendField(b, h.Value)
	}
	return b
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
}

func cutField(b []byte) (field, rest []byte) {
	length, n := binary.Uvarint(b)
	if b = b[n:]; length == 0 {
		return nil, b
	}
	return b[: length-1 : length-1], b[length-1:]
}

// decode reads one record, and reuses headers and their keys.
func decode(b []byte, r *kgo.Record, headers *[]kgo.RecordHeader) (rest []byte) {
	r.Offset, r.Timestamp = int64(order.Uint64(b)), time.UnixMilli(int64(order.Uint64(b[8:])))
	count := int(order.Uint32(b[16:]))
	r.Key, b = cutField(b[headBytes:])
	r.Value, b = cutField(b)
	if r.Headers = nil; count == 0 {
		return b
	}
	if len(*headers) < count {
		*headers = make([]kgo.RecordHeader, count)
	}
	r.Headers = (*headers)[:count:count]
	for i := range r.Headers {
		h := &r.Headers[i]
		var key []byte
		if key, b = cutField(b); h.Key != string(key) {
			h.Key = string(key)
		}
		h.Value, b = cutField(b)
	}
	return b
}
