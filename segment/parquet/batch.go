package parquet

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A page is one column of a batch, neither encoded nor compressed.
type page struct {
	numbers []int64 // of a column of numbers

	// Of a binary column: two levels for each entry, and each value that is there after its length.
	repetitions, definitions []byte
	values                   []byte
}

func (p *page) reset() {
	*p = page{p.numbers[:0], p.repetitions[:0], p.definitions[:0], p.values[:0]}
}

const lengthBytes = 4

// addOptional adds v at the given level, or a null one level below.
func (p *page) addOptional(v []byte, level byte) {
	if v == nil {
		p.definitions = append(p.definitions, level-1)
		return
	}
	p.definitions = append(p.definitions, level)
	p.values = appendValue(p.values, v)
}

func appendValue[T string | []byte](values []byte, v T) []byte {
	return append(binary.LittleEndian.AppendUint32(values, uint32(len(v))), v...)
}

// A batch collects rows, column by column.
type batch struct {
	pages [columnCount]page
	rows  int
	bytes int
}

func (b *batch) add(r *kgo.Record) error {
	size := int64(len(r.Key)) + int64(len(r.Value)) + 2*lengthBytes
	for _, h := range r.Headers {
		size += int64(len(h.Key)) + int64(len(h.Value)) + 2*lengthBytes
	}
	if size > maxRecordBytes {
		return fmt.Errorf("the record at offset %d takes %d bytes, over the limit of %d", r.Offset, size, maxRecordBytes)
	}
	b.rows++
	b.bytes += int(size)

	p := &b.pages
	p[partitionColumn].numbers = append(p[partitionColumn].numbers, int64(r.Partition))
	p[offsetColumn].numbers = append(p[offsetColumn].numbers, r.Offset)
	p[timestampColumn].numbers = append(p[timestampColumn].numbers, r.Timestamp.UnixMilli())
	p[keyColumn].addOptional(r.Key, present)
	p[valueColumn].addOptional(r.Value, present)
	b.addHeaders(r.Headers)
	return nil
}

func (b *batch) addHeaders(headers []kgo.RecordHeader) {
	keys, values := &b.pages[headerKeyColumn], &b.pages[headerValueColumn]
	keys.repetitions = append(keys.repetitions, firstHeader)
	values.repetitions = append(values.repetitions, firstHeader)
	if len(headers) == 0 {
		keys.definitions = append(keys.definitions, absent)
		values.definitions = append(values.definitions, absent)
	}
	for i, h := range headers {
		if i > 0 {
			keys.repetitions = append(keys.repetitions, laterHeader)
			values.repetitions = append(values.repetitions, laterHeader)
		}
		keys.definitions = append(keys.definitions, present)
		keys.values = appendValue(keys.values, h.Key)
		values.addOptional(h.Value, withValue)
	}
}

func (b *batch) full() bool { return b.bytes >= batchBytes || b.rows == maxBatchRows }

func (b *batch) reset() {
	for c := range b.pages {
		b.pages[c].reset()
	}
	b.rows, b.bytes = 0, 0
}
