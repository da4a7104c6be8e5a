// Package spool keeps copies of records until they are published: in memory up to a budget, and
// on disk past it. Copies, because one record kept from a fetch would pin all of that fetch.
package spool

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Spool is a sequence of one partition's records. One goroutine at a time may use it.
type Spool struct {
	space     *Space
	topic     string
	partition int32

	spilled  []extent // the older records
	chunks   [][]byte // the newer ones; no record spans two
	inMemory int64
	size     int64
}

// New returns an empty Spool, which must be freed.
func (s *Space) New(topic string, partition int32) *Spool {
	return &Spool{space: s, topic: topic, partition: partition}
}

// InMemory returns how much of the budget the Spool takes.
func (s *Spool) InMemory() int64 { return s.inMemory }

// Size returns how many bytes it holds, in memory and on disk.
func (s *Spool) Size() int64 { return s.size }

// A record is its offset, its timestamp and its number of headers, and then its fields: key, value,
// and each header's key and value. A field is its length, -1 for null, and its bytes.
const (
	headBytes   = 8 + 8 + 4
	lengthBytes = 4
)

var order = binary.LittleEndian

// Add copies r. While the budget has no room for it, the Spool that victim picks is spilled.
func (s *Spool) Add(r *kgo.Record, victim func() *Spool) error {
	size := headBytes + 2*lengthBytes + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 2*lengthBytes + len(h.Key) + len(h.Value)
	}
	if n := len(s.chunks); n == 0 || cap(s.chunks[n-1])-len(s.chunks[n-1]) < size {
		chunk, err := s.space.newChunk(max(size, int(min(max(s.inMemory, minChunkBytes), chunkBytes))), victim)
		if err != nil {
			return err
		}
		s.chunks = append(s.chunks, chunk)
		s.inMemory += int64(cap(chunk))
	}

	last := &s.chunks[len(s.chunks)-1]
	b := order.AppendUint64(*last, uint64(r.Offset))
	b = order.AppendUint64(b, uint64(r.Timestamp.UnixMilli()))
	b = order.AppendUint32(b, uint32(len(r.Headers)))
	b = appendField(appendField(b, r.Key), r.Value)
	for _, h := range r.Headers {
		b = append(order.AppendUint32(b, uint32(len(h.Key))), h.Key...)
		b = appendField(b, h.Value)
	}
	*last = b
	s.size += int64(size)
	return nil
}

func appendField(b, field []byte) []byte {
	length := int32(len(field))
	if field == nil {
		length = -1
	}
	return append(order.AppendUint32(b, uint32(length)), field...)
}

func cutField(b []byte) (field, rest []byte) {
	length := int32(order.Uint32(b))
	b = b[lengthBytes:]
	if length < 0 {
		return nil, b
	}
	return b[:length:length], b[length:]
}

// Records yields the records in order, each valid until the next. It can be ranged over again.
func (s *Spool) Records() iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		var r kgo.Record
		var headers []kgo.RecordHeader
		each := func(chunk []byte) bool {
			for len(chunk) > 0 {
				r.Topic, r.Partition = s.topic, s.partition
				if chunk = decode(chunk, &r, &headers); !yield(&r, nil) {
					return false
				}
			}
			return true
		}
		var buf []byte
		for _, e := range s.spilled {
			var err error
			if buf, err = s.space.file.read(e, buf); err != nil {
				yield(nil, err)
				return
			}
			if !each(buf) {
				return
			}
		}
		for _, chunk := range s.chunks {
			if !each(chunk) {
				return
			}
		}
	}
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

// Seal says that no more records will be added, and that no victim function will pick the Spool
// again. So this is the last chance to spill it, if the budget is overdrawn.
func (s *Spool) Seal() error {
	if s.space.used.Load() > s.space.budget {
		return s.spill()
	}
	return nil
}

// spill moves the chunks to disk. After an error the Spool still has every record.
func (s *Spool) spill() error {
	for len(s.chunks) > 0 {
		chunk := s.chunks[0]
		e, err := s.space.file.write(chunk)
		if err != nil {
			return err
		}
		s.spilled = append(s.spilled, e)
		s.chunks[0], s.chunks = nil, s.chunks[1:]
		s.inMemory -= int64(cap(chunk))
		s.space.freeChunk(chunk)
	}
	return nil
}

// Free gives back the Spool's memory and disk.
func (s *Spool) Free() {
	for _, chunk := range s.chunks {
		s.space.freeChunk(chunk)
	}
	s.space.file.free(s.spilled)
	s.chunks, s.spilled, s.inMemory, s.size = nil, nil, 0, 0
}
