package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

// A reader goes through a file's records once.
type reader struct {
	file  segment.File
	topic string

	stored []byte // the current row group
	pages  pageDecoder
	batch  batch
}

// readGroups yields records until yield or an error stops it.
func (r *reader) readGroups(ctx context.Context, groups []groupMetadata, yield func(*kgo.Record, error) bool) error {
	head := make([]byte, len(magic))
	if err := readAt(r.file, head, 0); err != nil {
		return err
	}
	if string(head) != magic {
		return damaged("it does not start as Parquet does")
	}
	for i, g := range groups {
		chunks, err := r.loadGroup(g)
		if err != nil {
			return err
		}
		left := g.Rows
		for slices.ContainsFunc(chunks, func(c []byte) bool { return len(c) > 0 }) {
			if err := ctx.Err(); err != nil {
				return err
			}
			records, err := r.cutBatch(g, chunks)
			if err != nil {
				return damaged("row group %d: %v", i, err)
			}
			for j := range records {
				if !yield(&records[j], nil) {
					return nil
				}
			}
			left -= int64(len(records))
		}
		if left != 0 {
			return damaged("row group %d claims %d rows, and has %d", i, g.Rows, g.Rows-left)
		}
	}
	return nil
}

// loadGroup reads a row group in one go, and returns its column chunks.
func (r *reader) loadGroup(g groupMetadata) ([][]byte, error) {
	first, last := g.Chunks[0].Metadata, g.Chunks[columnCount-1].Metadata
	size := int(last.Offset + last.Size - first.Offset)
	r.stored = slices.Grow(r.stored[:0], size)[:size]
	if err := readAt(r.file, r.stored, first.Offset); err != nil {
		return nil, err
	}
	chunks := make([][]byte, columnCount)
	for c, chunk := range g.Chunks {
		chunks[c] = r.stored[chunk.Metadata.Offset-first.Offset:][:chunk.Metadata.Size]
	}
	return chunks, nil
}

// cutBatch takes a page off each chunk, and joins them into records.
func (r *reader) cutBatch(g groupMetadata, chunks [][]byte) ([]kgo.Record, error) {
	b := &r.batch
	// Levels cost next to nothing in a file, but every header has a key, which takes real bytes.
	maxValues := func() int { return b.rows + len(b.pages[headerKeyColumn].values)/lengthBytes }
	for c := range columns {
		col := &columns[c]
		s, rest, err := cutPage(chunks[c], col)
		if c == 0 {
			b.rows = int(s.Data.Rows)
		}
		if err == nil && int(s.Data.Rows) != b.rows {
			err = fmt.Errorf("a page claims %d rows, and its neighbours %d", s.Data.Rows, b.rows)
		}
		if err == nil {
			err = r.pages.decode(&b.pages[c], s, col, g.Chunks[c].Metadata.Codec, maxValues)
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", strings.Join(col.path, "."), err)
		}
		chunks[c] = rest
	}
	return b.records(r.topic)
}

// records is the inverse of add. It uses the batch's values up.
func (b *batch) records(topic string) ([]kgo.Record, error) {
	p := &b.pages
	records := make([]kgo.Record, b.rows)
	for i := range records {
		key, keyOK := p[keyColumn].cutOptional(i, present)
		value, valueOK := p[valueColumn].cutOptional(i, present)
		if !keyOK || !valueOK {
			return nil, errEncoding
		}
		records[i] = kgo.Record{
			Topic: topic, Partition: int32(p[partitionColumn].numbers[i]), Offset: p[offsetColumn].numbers[i],
			Timestamp: time.UnixMilli(p[timestampColumn].numbers[i]).UTC(), Key: key, Value: value,
		}
	}
	if err := b.fillHeaders(records); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p[:], func(p page) bool { return len(p.values) > 0 }) {
		return nil, errEncoding
	}
	return records, nil
}

func (b *batch) fillHeaders(records []kgo.Record) error {
	errHeaders := errors.New("the header columns do not fit the rows")
	keys, values := &b.pages[headerKeyColumn], &b.pages[headerValueColumn]
	if !bytes.Equal(keys.repetitions, values.repetitions) || keys.repetitions[0] != firstHeader ||
		bytes.Count(keys.repetitions, []byte{firstHeader}) != len(records) {
		return errHeaders
	}
	row := -1
	for i, repetition := range keys.repetitions {
		if repetition == firstHeader {
			row++
			if keys.definitions[i] == absent && values.definitions[i] == absent {
				continue
			}
		}
		key, keyOK := keys.cutOptional(i, present)
		value, valueOK := values.cutOptional(i, withValue)
		if !keyOK || !valueOK || key == nil {
			return errHeaders
		}
		records[row].Headers = append(records[row].Headers, kgo.RecordHeader{Key: string(key), Value: value})
	}
	return nil
}

// cutOptional is the inverse of addOptional, for entry i. Entries are taken in order.
func (p *page) cutOptional(i int, level byte) (v []byte, ok bool) {
	if p.definitions[i] != level || len(p.values) < lengthBytes {
		return nil, p.definitions[i] == level-1
	}
	size, rest := binary.LittleEndian.Uint32(p.values), p.values[lengthBytes:]
	if uint64(size) > uint64(len(rest)) {
		return nil, false
	}
	p.values = rest[size:]
	return rest[:size:size], true // an append must not reach the next record
}
