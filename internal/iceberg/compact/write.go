package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

// A merge is a file that has the rows of some others, and is not yet in the table.
type merge struct {
	table.File
	sources []source
	omitted map[int]bool // the IDs of the dropped columns that they had
}

// A badSource is a file that cannot be merged, however often it is tried.
type badSource struct {
	path string
	err  error
}

func (e badSource) Error() string { return fmt.Sprintf("cannot read %q: %v", e.path, e.err) }
func (e badSource) Unwrap() error { return e.err }

// A writer writes files for a table as it was at one moment.
type writer struct {
	base *meta.Table
	shape
}

func (w writer) compression() parquetfile.Compression {
	if strings.EqualFold(strings.TrimSpace(w.base.Properties["write.parquet.compression-codec"]), "snappy") {
		return parquetfile.Snappy
	}
	return parquetfile.Zstd
}

// write has one source open at a time, and holds one of its row groups.
func (w writer) write(ctx context.Context, sources []source) (*merge, error) {
	m := &merge{sources: sources, omitted: map[int]bool{}}
	m.Path, m.Day, m.Begun = table.NewDataPath(w.base, sources[0].Day), sources[0].Day, time.Now()
	var fillErr, err error
	m.Size, err = w.base.Files.Create(ctx, m.Path, func(out io.Writer) error {
		fillErr = w.fill(ctx, m, out)
		return fillErr
	})
	if err := cmp.Or(fillErr, err); err != nil { // Create would take a failure to read a source for one that lasts.
		w.discard(ctx, []*merge{m}) // A store can fail after it has taken a file.
		return nil, err
	}
	return m, nil
}

func (w writer) fill(ctx context.Context, m *merge, out io.Writer) error {
	to, err := parquetfile.NewWriter(out, w.fields, w.compression())
	if err != nil {
		return err
	}
	defer to.Release()
	to.UseDictionaries()
	var want int64
	for _, s := range m.sources {
		err := w.open(ctx, s, func(from *parquetfile.File) error {
			w.noteOmitted(m, from.Fields)
			return copyRows(ctx, s, from, to)
		})
		if want += s.Rows; err != nil {
			return err
		}
	}
	if err := to.Close(ctx, rows.Footer); err != nil {
		return err
	}
	if m.File.File = rows.FileOf(to); m.Rows != want {
		return chain.Permanentf("a merged file has %d rows, and its sources %d", m.Rows, want)
	}
	return nil
}

func (w writer) noteOmitted(m *merge, fields []columns.Field) {
	for _, f := range fields {
		if _, found := w.schema.FindColumnName(f.ID); !found {
			m.omitted[f.ID] = true
		}
		w.noteOmitted(m, f.Children)
	}
}

func copyRows(ctx context.Context, s source, from *parquetfile.File, to *parquetfile.Writer) error {
	var pairs []pair
	var count int64
	for batch, err := range from.Batches(ctx, parquetfile.MaxSparseEntries) {
		if err != nil {
			return badSource{s.Path, err}
		}
		if pairs == nil {
			pairs = pairUp(batch.Columns, to.Batch().Columns)
		}
		for range batch.Rows() {
			if err := copyAll(pairs, 0); err != nil {
				return badSource{s.Path, parquetfile.Damaged("%v", err)}
			}
			if err := to.EndRow(ctx); err != nil {
				return err
			}
		}
		count += int64(batch.Rows())
	}
	if count != s.Rows {
		return badSource{s.Path, parquetfile.Damaged("it has %d rows, and the table says %d", count, s.Rows)}
	}
	return nil
}

// open calls use with a source whose fields fit. Its error is a badSource only if the store is not to blame.
func (w writer) open(ctx context.Context, s source, use func(*parquetfile.File) error) error {
	f, err := w.base.Files.Open(ctx, s.Path)
	if err != nil {
		return storeFailure(s, err)
	}
	defer f.Close() //nolint:errcheck // It was only read.
	in := &watchedFile{File: f}
	file, err := parquetfile.Open(in, checkFooter)
	if err == nil {
		err = w.check(file.Fields)
	}
	if err != nil {
		err = badSource{s.Path, err}
	} else if err = use(file); err == nil {
		return nil
	}
	if in.err != nil {
		return storeFailure(s, in.err)
	}
	return cmp.Or(ctx.Err(), err)
}

func storeFailure(s source, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return badSource{s.Path, err}
	}
	return err
}

func checkFooter(text string) error {
	if text != rows.Footer {
		return errors.New("the file is damaged, or a newer klease wrote it")
	}
	return nil
}

// A watchedFile keeps the store's error, which a parser would not tell from its own.
type watchedFile struct {
	chain.File
	err error
}

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection, not the file's end.
		f.err = err
	}
	return n, err
}

// discard deletes files that are sure not to be in the table, also after ctx has ended. What it leaves becomes an orphan.
func (w writer) discard(ctx context.Context, merges []*merge) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for _, m := range merges {
		if w.base.Files.Delete(ctx, m.Path) != nil {
			return
		}
	}
}
