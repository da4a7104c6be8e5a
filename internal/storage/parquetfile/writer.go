package parquetfile

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"reflect"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

// storedBytes holds a row group and the batch that takes it over its limit.
const storedBytes = groupBytes + 1<<20

// idleWriters keeps released Writers, so that the next file reuses their buffers. Nothing else carries over.
var idleWriters = sync.Pool{New: func() any {
	return &Writer{out: bufio.NewWriterSize(nil, 64<<10), stored: make([]byte, 0, storedBytes)}
}}

// A Writer writes one file. After an error it can only be released.
type Writer struct {
	out     *bufio.Writer
	written int64
	schema  []format.SchemaElement
	groups  []rowGroup

	batch   *columns.Batch
	encoder pageEncoder

	// The open row group. Its pages lie in stored as they were made, and are sorted by column on the way out.
	rows   int64
	stored []byte
	pages  []span // batch by batch
	chunks []chunk

	oversized bool // a large row has grown the buffers, so they are not kept for the next file
}

// A chunk is one column of the open row group.
type chunk struct {
	values, nulls, compressed, uncompressed int64
	bounds
}

// A span is a page in Writer.stored, where its header follows its body.
type span struct{ body, header, end int32 }

// NewWriter starts a file with these fields. The caller must call Release.
func NewWriter(out io.Writer, fields []columns.Field, c Compression) (*Writer, error) {
	batch, err := columns.NewBatch(fields)
	if err != nil {
		return nil, err
	}
	w := idleWriters.Get().(*Writer)
	if schema := schemaOf(batch.Columns); !reflect.DeepEqual(schema, w.schema) {
		w.schema, w.batch, w.chunks = schema, batch, make([]chunk, len(batch.Leaves))
	}
	w.out.Reset(out)
	if err = w.encoder.use(c); err == nil {
		err = w.write([]byte(magic))
	}
	if err != nil {
		w.Release()
		return nil, err
	}
	return w, nil
}

// Batch returns the columns to fill. Rows are ended through the Writer.
func (w *Writer) Batch() *columns.Batch { return w.batch }

// EndRow ends the open row, and ends the batch and the row group if they are full.
func (w *Writer) EndRow(ctx context.Context) error {
	if err := w.batch.EndRow(); err != nil || !w.batch.Full() {
		return err
	}
	before := len(w.stored)
	if err := w.endBatch(ctx); err != nil {
		return err
	}
	// A wide table has large batches, and another of them may not fit.
	if next := len(w.stored) - before; len(w.stored) >= groupBytes || len(w.stored)+next > storedBytes || w.rows >= groupRows {
		return w.endGroup()
	}
	return nil
}

// Close writes the rest of the file, with the metadata in its footer. A row that is still open is left out.
func (w *Writer) Close(ctx context.Context, metadata string) error {
	w.batch.UndoRow()
	if err := w.endBatch(ctx); err != nil {
		return err
	}
	if err := w.endGroup(); err != nil {
		return err
	}
	footer, err := encodeFooter(w.schema, len(w.chunks), w.groups, metadata)
	if err != nil {
		return err
	}
	if err := w.write(footer); err != nil {
		return err
	}
	return w.out.Flush()
}

// endBatch adds a page to each column of the open row group.
func (w *Writer) endBatch(ctx context.Context) error {
	if err := ctx.Err(); err != nil || w.batch.Rows() == 0 {
		return err
	}
	w.oversized = w.oversized || w.batch.Bytes() > groupBytes
	if w.batch.Bytes() > maxBatchBytes {
		return fmt.Errorf("a row takes about %d bytes, over the limit of %d", w.batch.Bytes(), maxBatchBytes)
	}
	if err := w.batch.CheckPages(); err != nil {
		return err
	}
	entries := entryBudget(MaxSparseEntries)
	for i, c := range w.batch.Leaves {
		err := w.addPage(&w.chunks[i], c)
		if err == nil {
			err = entries.spend(len(c.Definitions), int(w.encoder.header.UncompressedSize))
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c, err)
		}
	}
	w.rows += int64(w.batch.Rows())
	w.batch.Reset()
	return nil
}

func (w *Writer) addPage(ch *chunk, c *columns.Column) error {
	ch.include(c)
	ch.values += int64(len(c.Definitions))
	ch.nulls += int64(len(c.Definitions) - c.Present())

	stored, err := w.encoder.appendBody(w.stored, c)
	if err != nil {
		return err
	}
	header := w.encoder.headerBytes.Bytes()
	w.pages = append(w.pages, span{int32(len(w.stored)), int32(len(stored)), int32(len(stored) + len(header))})
	w.stored = stored
	w.stored = append(w.stored, header...)
	ch.compressed += int64(len(header)) + int64(w.encoder.header.CompressedSize)
	ch.uncompressed += int64(len(header)) + int64(w.encoder.header.UncompressedSize)
	return nil
}

var plainEncodings = []format.Encoding{format.Plain, format.RLE}

// endGroup writes the open row group out.
func (w *Writer) endGroup() error {
	if w.rows == 0 {
		return nil
	}
	if len(w.groups) == maxGroups {
		return fmt.Errorf("the segment needs more than %d row groups; cut smaller segments", maxGroups)
	}
	group := rowGroup{
		Chunks: make([]columnChunk, len(w.chunks)), Rows: w.rows, Ordinal: int16(len(w.groups)),
		Offset: w.written, CompressedSize: int64(len(w.stored)),
	}
	kept := make([]byte, 0, 16*len(w.chunks)) // the bounds, which outlive the chunks
	for i, c := range w.batch.Leaves {
		ch := &w.chunks[i]
		meta := &group.Chunks[i].Metadata
		*meta = columnMetadata{
			Type: physicalTypes[c.Field.Type.Physical()], Encodings: plainEncodings, Path: c.Path, Codec: w.encoder.codec,
			Values: ch.values, UncompressedSize: ch.uncompressed, Size: ch.compressed, Offset: w.written,
			Statistics: statistics{Nulls: ch.nulls},
		}
		if ch.known && !ch.unusable {
			kept = append(append(kept, ch.low...), ch.high...)
			both := kept[len(kept)-len(ch.low)-len(ch.high):]
			meta.Statistics.Low, meta.Statistics.High = both[:len(ch.low)], both[len(ch.low):]
		}
		group.UncompressedSize += ch.uncompressed
		if err := w.writeChunk(i); err != nil {
			return err
		}
	}
	w.groups = append(w.groups, group)
	w.resetGroup()
	return nil
}

func (w *Writer) writeChunk(leaf int) error {
	for i := leaf; i < len(w.pages); i += len(w.chunks) {
		p := w.pages[i]
		if err := w.write(w.stored[p.header:p.end]); err != nil {
			return err
		}
		if err := w.write(w.stored[p.body:p.header]); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) write(p []byte) error {
	w.written += int64(len(p))
	_, err := w.out.Write(p)
	return err
}

func (w *Writer) resetGroup() {
	w.rows, w.stored, w.pages = 0, w.stored[:0], w.pages[:0]
	for i := range w.chunks {
		w.chunks[i].reset()
		w.chunks[i] = chunk{bounds: w.chunks[i].bounds}
	}
}

// Release offers the buffers to the next Writer, in whatever state this one ended. It is called once,
// and neither the Writer nor its columns may be used afterwards.
func (w *Writer) Release() {
	if w.oversized {
		return
	}
	w.out.Reset(nil)
	w.written, w.groups = 0, nil
	w.batch.Reset()
	w.resetGroup()
	idleWriters.Put(w)
}
