package parquet

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

// idleWriters lends buffers from one Write to the next. Nothing else carries over.
var idleWriters = sync.Pool{New: func() any {
	return &writer{out: bufio.NewWriterSize(nil, 64<<10), stored: make([]byte, 0, storedBytes)}
}}

// storedBytes holds a row group and the batch that takes it over its limit.
const storedBytes = groupBytes + 4*batchBytes

// A writer writes one file at a time.
type writer struct {
	out     *bufio.Writer
	written int64
	groups  []format.RowGroup

	batch   batch
	encoder pageEncoder

	// The open row group. Its pages lie in stored as they were made, and are sorted by column on the way out.
	rows   int64
	stored []byte
	chunks [columnCount]chunk

	swollen bool // by a large record
}

// A chunk is one column of the open row group.
type chunk struct {
	spans                                   []span
	values, nulls, compressed, uncompressed int64
	lowest, highest                         int64
}

// A span is a page's header or its body, in writer.stored.
type span struct{ start, end int }

func (w *writer) writeFile(ctx context.Context, out io.Writer, c Compression, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	infoJSON, err := json.Marshal(info)
	if err != nil {
		return err
	}
	if len(infoJSON) > maxInfoBytes {
		return fmt.Errorf("segment info of %d bytes is over the limit of %d", len(infoJSON), maxInfoBytes)
	}
	if err := w.encoder.use(c); err != nil {
		return err
	}
	w.out.Reset(out)
	if err := w.write([]byte(magic)); err != nil {
		return err
	}
	for r, err := range records {
		if err != nil {
			return err
		}
		if err := w.add(ctx, r); err != nil {
			return err
		}
	}
	if err := w.endBatch(ctx); err != nil {
		return err
	}
	if err := w.endGroup(); err != nil {
		return err
	}
	footer, err := encodeFooter(infoJSON, w.groups)
	if err != nil {
		return err
	}
	if err := w.write(footer); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *writer) add(ctx context.Context, r *kgo.Record) error {
	if err := w.batch.add(r); err != nil || !w.batch.full() {
		return err
	}
	if err := w.endBatch(ctx); err != nil {
		return err
	}
	if len(w.stored) >= groupBytes || w.rows >= groupRows {
		return w.endGroup()
	}
	return nil
}

// endBatch adds a page to each column of the open row group.
func (w *writer) endBatch(ctx context.Context) error {
	w.swollen = w.swollen || w.batch.bytes > 4*batchBytes
	if err := ctx.Err(); err != nil || w.batch.rows == 0 {
		return err
	}
	for c := range columns {
		if err := w.addPage(&w.chunks[c], &columns[c], &w.batch.pages[c]); err != nil {
			return err
		}
	}
	w.rows += int64(w.batch.rows)
	w.batch.reset()
	return nil
}

func (w *writer) addPage(ch *chunk, col *column, p *page) error {
	stored, h, err := w.encoder.appendBody(w.stored, col, p, w.batch.rows)
	if err != nil {
		return err
	}
	header, err := marshalThrift(&h)
	if err != nil {
		return err
	}
	ch.spans = append(ch.spans, span{len(stored), len(stored) + len(header)}, span{len(w.stored), len(stored)})
	w.stored = stored
	w.stored = append(w.stored, header...)

	if len(p.numbers) > 0 {
		if ch.values == 0 {
			ch.lowest, ch.highest = math.MaxInt64, math.MinInt64
		}
		ch.lowest, ch.highest = min(ch.lowest, slices.Min(p.numbers)), max(ch.highest, slices.Max(p.numbers))
	}
	ch.values += int64(h.Data.Values)
	ch.nulls += int64(h.Data.Nulls)
	ch.compressed += int64(len(header)) + int64(h.CompressedSize)
	ch.uncompressed += int64(len(header)) + int64(h.UncompressedSize)
	return nil
}

// endGroup writes the open row group out.
func (w *writer) endGroup() error {
	if w.rows == 0 {
		return nil
	}
	if len(w.groups) == maxGroups {
		return fmt.Errorf("the segment needs more than %d row groups; cut smaller segments", maxGroups)
	}
	group := format.RowGroup{
		NumRows: w.rows, Ordinal: int16(len(w.groups)),
		FileOffset: w.written, TotalCompressedSize: int64(len(w.stored)),
	}
	for c := range w.chunks {
		ch, col := &w.chunks[c], &columns[c]
		group.TotalByteSize += ch.uncompressed
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: format.ColumnMetaData{
			Type: col.kind, PathInSchema: col.path, Encoding: []format.Encoding{format.RLE, col.encoding},
			Codec: w.encoder.codec, NumValues: ch.values, Statistics: ch.statistics(c),
			DataPageOffset: w.written, TotalCompressedSize: ch.compressed, TotalUncompressedSize: ch.uncompressed,
		}})
		for _, s := range ch.spans {
			if err := w.write(w.stored[s.start:s.end]); err != nil {
				return err
			}
		}
	}
	w.groups = append(w.groups, group)
	w.resetGroup()
	return nil
}

// statistics lets other readers skip row groups by offset or time.
func (ch *chunk) statistics(c int) format.Statistics {
	s := format.Statistics{NullCount: ch.nulls}
	// Readers that count in microseconds refuse the whole file over a bound that they cannot convert.
	const maxMillis = math.MaxInt64 / 1000
	if c == timestampColumn && (ch.lowest < -maxMillis || ch.highest > maxMillis) {
		return s
	}
	le := binary.LittleEndian
	switch columns[c].kind {
	case format.Int32:
		s.MinValue, s.MaxValue = le.AppendUint32(nil, uint32(ch.lowest)), le.AppendUint32(nil, uint32(ch.highest))
	case format.Int64:
		s.MinValue, s.MaxValue = le.AppendUint64(nil, uint64(ch.lowest)), le.AppendUint64(nil, uint64(ch.highest))
	default:
	}
	return s
}

func (w *writer) write(p []byte) error {
	w.written += int64(len(p))
	_, err := w.out.Write(p)
	return err
}

func (w *writer) resetGroup() {
	w.rows, w.stored = 0, w.stored[:0]
	for c := range w.chunks {
		w.chunks[c] = chunk{spans: w.chunks[c].spans[:0]}
	}
}

// release offers the buffers to the next Write, in whatever state this one ended.
func (w *writer) release() {
	if w.swollen {
		return
	}
	w.out.Reset(nil)
	w.written, w.groups = 0, nil
	w.batch.reset()
	w.resetGroup()
	idleWriters.Put(w)
}
