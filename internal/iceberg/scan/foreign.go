package scan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/parquetfile"
)

// readBytes is read ahead for each column, since every read is a request on S3.
const readBytes = 1 << 20

// A failure ends the reading of a file from inside a Take, which has no error to return.
type failure struct{ error }

// readForeign reads a file that klease's own reader has refused with ownErr.
func readForeign(ctx context.Context, source parquetfile.Source, ownErr error, each func(run) error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default: // parquet-go trusts its input.
			err = parquetfile.Damaged("%v", cause)
		}
	}()
	f, err := parquet.OpenFile(source, source.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(readBytes))
	if err != nil {
		return err
	}
	if strings.HasPrefix(f.Metadata().CreatedBy, "klease") {
		return ownErr
	}
	for _, group := range f.RowGroups() {
		if err := readGroup(ctx, f.Root(), group, each); err != nil {
			return err
		}
	}
	return nil
}

func readGroup(ctx context.Context, root *parquet.Column, group parquet.RowGroup, each func(run) error) error {
	r := &foreignRun{ctx: ctx, root: root, group: group, opened: map[int]*foreignLeaf{}}
	defer func() {
		for _, l := range r.opened {
			_ = l.reader.Close() // It was only read.
		}
	}()
	if err := each(r); err != nil {
		return err
	}
	for i, chunk := range group.ColumnChunks() {
		if l := r.opened[i]; l == nil {
			if err := checkChunk(ctx, chunk); err != nil {
				return err
			}
		} else if l.fill() {
			return parquetfile.Damaged("column %s has more rows than its row group", l.column.Name())
		}
	}
	return nil
}

// checkChunk decodes the pages of a column whose values are not needed.
func checkChunk(ctx context.Context, chunk parquet.ColumnChunk) error {
	pages := chunk.Pages()
	defer pages.Close() //nolint:errcheck // It was only read.
	for values := int64(0); ctx.Err() == nil; {
		page, err := pages.ReadPage()
		switch {
		case errors.Is(err, io.EOF) && values != chunk.NumValues():
			return parquetfile.Damaged("column %d has %d values in a row group, and claims %d", chunk.Column(), values, chunk.NumValues())
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		values += page.NumValues()
		parquet.Release(page)
	}
	return ctx.Err()
}

// A foreignRun is a row group of a file that another program wrote.
type foreignRun struct {
	ctx    context.Context // Take has none
	root   *parquet.Column
	group  parquet.RowGroup
	opened map[int]*foreignLeaf
}

func (r *foreignRun) rows() int64 { return r.group.NumRows() }

func (r *foreignRun) leaf(field ice.NestedField) leaf {
	if c := findForeign(r.root, field); c != nil && c.Leaf() {
		return r.open(c)
	}
	return nil
}

func (r *foreignRun) pairs(column, key, value ice.NestedField) (list, leaf, leaf) {
	element := findForeign(r.root, column)
	var l foreignList
	// Writers put one or two levels between a list and its element's fields.
	for element != nil && len(element.Columns()) == 1 {
		if element = element.Columns()[0]; element.Repeated() {
			l.present = element.MaxDefinitionLevel()
		}
	}
	if element == nil {
		return nil, nil, nil
	}
	keys, values := findForeign(element, key), findForeign(element, value)
	if keys == nil || values == nil {
		return nil, nil, nil
	}
	l.keys, l.values = r.open(keys), r.open(values)
	return l, l.keys, l.values
}

func findForeign(parent *parquet.Column, field ice.NestedField) *parquet.Column {
	for _, c := range parent.Columns() {
		if matches(c.ID(), c.Name(), field) {
			return c
		}
	}
	return nil
}

func (r *foreignRun) open(c *parquet.Column) *foreignLeaf {
	l := &foreignLeaf{ctx: r.ctx, column: c, reader: parquet.NewColumnChunkValueReader(r.group.ColumnChunks()[c.Index()]), plain: []byte{}}
	if logical := c.Type().LogicalType(); logical != nil {
		if t, ok := logical.Value.(*format.TimestampType); ok {
			l.unit = t.Unit
		}
	}
	r.opened[c.Index()] = l
	return l
}

type foreignLeaf struct {
	ctx    context.Context
	column *parquet.Column
	unit   format.TimeUnit // of a timestamp
	reader parquet.ColumnChunkValueReader

	buffer [256]parquet.Value
	unread []parquet.Value
	plain  []byte
}

// fill reports whether there is another value.
func (l *foreignLeaf) fill() bool {
	if len(l.unread) > 0 {
		return true
	}
	n, err := l.reader.ReadValues(l.buffer[:])
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, l.ctx.Err()); err != nil {
		panic(failure{fmt.Errorf("column %s: %w", l.column.Name(), err)})
	}
	l.unread = l.buffer[:n]
	return n > 0
}

func (l *foreignLeaf) peek() parquet.Value {
	if !l.fill() {
		panic(failure{parquetfile.Damaged("column %s has fewer rows than its row group", l.column.Name())})
	}
	return l.unread[0]
}

// Take copies the value, since its page is reused once the next one is read.
func (l *foreignLeaf) Take() []byte {
	v := l.peek()
	if l.unread = l.unread[1:]; v.IsNull() {
		return nil
	}
	switch l.unit.Value.(type) {
	case *format.MilliSeconds:
		return binary.LittleEndian.AppendUint64(nil, uint64(v.Int64()*1000))
	case *format.NanoSeconds:
		return binary.LittleEndian.AppendUint64(nil, uint64(v.Int64()/1000))
	}
	if l.column.MaxRepetitionLevel() > 0 { // A row needs several at once.
		return v.AppendBytes([]byte{})
	}
	l.plain = v.AppendBytes(l.plain[:0])
	return l.plain
}

type foreignList struct {
	keys, values *foreignLeaf
	present      int // the definition level from which it has an element
}

func (l foreignList) TakeEmpty() bool {
	if l.keys.peek().DefinitionLevel() >= l.present {
		return false
	}
	l.keys.Take()
	l.values.Take()
	return true
}

func (l foreignList) More() bool { return l.keys.fill() && l.keys.peek().RepetitionLevel() > 0 }
