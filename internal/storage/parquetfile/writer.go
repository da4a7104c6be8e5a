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
	indexer indexer

	dictionaries bool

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

	dictionary     *distinct // nil if every page is PLAIN
	dictionaryPage span
	plain          bool // it has a PLAIN page, and so will have only such from now on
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

// UseDictionaries has the columns that repeat their values stored with dictionaries. It is called before the first row.
func (w *Writer) UseDictionaries() {
	w.dictionaries = true
	w.batch.Enlarge(384 << 10) // Pages of indexes are small, and their headers would weigh more.
}

// Batch returns the columns to fill. Rows are ended through the Writer.
func (w *Writer) Batch() *columns.Batch { return w.batch }

// EndRow ends the open row, and ends the batch and the row group if they are full.
func (w *Writer) EndRow(ctx context.Context) error {
	if err := w.batch.EndRow(); err != nil || !w.batch.Full() {
		return err
	}
	before := len(w.stored)
	if err := w.endBatch(ctx, max(1, groupBytes/w.batch.Bytes())); err != nil {
		return err
	}
	// A wide table has large batches, and another of them may not fit.
	if size, next := len(w.stored)+w.indexer.held, len(w.stored)-before; size >= groupBytes || size+next > storedBytes || w.rows >= groupRows {
		return w.endGroup()
	}
	return nil
}

// Close writes the rest of the file, with the metadata in its footer. A row that is still open is left out.
func (w *Writer) Close(ctx context.Context, metadata string) error {
	w.batch.UndoRow()
	if err := w.endBatch(ctx, 1); err != nil {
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

// endBatch adds a page to each column of the open row group, which is expected to have so many batches.
func (w *Writer) endBatch(ctx context.Context, batches int) error {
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
	chunks := w.chunks
	for c, page := range w.batch.Pages() {
		err := w.addPage(&chunks[0], c, page, batches)
		if chunks = chunks[1:]; err == nil {
			err = entries.spend(len(page.Definitions), int(w.encoder.header.UncompressedSize))
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c, err)
		}
	}
	w.rows += int64(w.batch.Rows())
	w.batch.Reset()
	return nil
}

func (w *Writer) addPage(ch *chunk, c *columns.Column, page columns.Page, batches int) (err error) {
	present := c.Present()
	ch.values += int64(len(page.Definitions))
	ch.nulls += int64(len(page.Definitions) - present)

	encoding, fresh := format.Plain, page.Values // fresh has every value that the bounds may lack
	ch.plain = ch.plain || !w.dictionaries || w.batch.Bytes() > maxDictionaryExpansion
	if !ch.plain {
		d, added := w.indexer.index(ch.dictionary, c, present, batches)
		if ch.plain = d == nil; !ch.plain {
			ch.dictionary, encoding, fresh = d, format.RLEDictionary, added
			if page.Values, err = w.indexer.encode(d); err != nil {
				return err
			}
		}
	}
	var by phrasing
	if ch.plain && w.dictionaries && w.encoder.codec == format.Snappy && w.batch.Bytes() <= maxDictionaryExpansion {
		if words := w.indexer.words(c, present); words != nil {
			by, fresh = phrasing{words, w.indexer.indexes}, words.values
		}
	}
	ch.include(c, fresh)

	var stored span
	w.stored, stored, err = w.encoder.appendData(w.stored, c, page, encoding, by)
	w.pages = append(w.pages, stored)
	ch.count(stored, &w.encoder.header)
	return err
}

// addDictionaries stores the dictionaries of a row group that has all its rows.
func (w *Writer) addDictionaries() (err error) {
	for i := 0; i < len(w.chunks) && err == nil; i++ {
		if ch := &w.chunks[i]; ch.dictionary != nil {
			w.stored, ch.dictionaryPage, err = w.encoder.appendDictionary(w.stored, ch.dictionary)
			ch.count(ch.dictionaryPage, &w.encoder.header)
		}
	}
	return err
}

// count adds a page to the chunk's sizes.
func (ch *chunk) count(page span, h *pageHeader) {
	ch.compressed += int64(page.end - page.body)
	ch.uncompressed += int64(page.end-page.header) + int64(h.UncompressedSize)
}

var (
	plainEncodings      = []format.Encoding{format.Plain, format.RLE}
	dictionaryEncodings = []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}
)

// endGroup writes the open row group out.
func (w *Writer) endGroup() error {
	if w.rows == 0 {
		return nil
	}
	if len(w.groups) == maxGroups {
		return fmt.Errorf("the segment needs more than %d row groups; cut smaller segments", maxGroups)
	}
	if err := w.addDictionaries(); err != nil {
		return err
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
		if ch.dictionary != nil {
			meta.Encodings, meta.DictionaryOffset = dictionaryEncodings, w.written
			meta.Offset += int64(ch.dictionaryPage.end - ch.dictionaryPage.body)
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
	err := w.writePage(w.chunks[leaf].dictionaryPage) // It is empty if there is none.
	for i := leaf; i < len(w.pages) && err == nil; i += len(w.chunks) {
		err = w.writePage(w.pages[i])
	}
	return err
}

func (w *Writer) writePage(p span) error {
	if err := w.write(w.stored[p.header:p.end]); err != nil {
		return err
	}
	return w.write(w.stored[p.body:p.header])
}

func (w *Writer) write(p []byte) error {
	w.written += int64(len(p))
	_, err := w.out.Write(p)
	return err
}

func (w *Writer) resetGroup() {
	w.rows, w.stored, w.pages = 0, w.stored[:0], w.pages[:0]
	w.indexer.held = 0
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
	w.written, w.groups, w.dictionaries = 0, nil, false
	w.batch.Reset()
	w.batch.Enlarge(0)
	w.resetGroup()
	idleWriters.Put(w)
}
