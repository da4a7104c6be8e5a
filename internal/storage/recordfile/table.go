package recordfile

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

// TableFields returns a typed layout's columns as a table has them, with the timestamp in microseconds.
func (l Layout) TableFields() []columns.Field {
	fields := l.fields()
	fields[2].Type = columns.TimestampMicros
	return fields
}

// NewTableWriter starts a table's data file, whose last fields are those of layout.TableFields. They may have IDs,
// be optional, and be Int64 in place of Int32. The caller must call Release.
func NewTableWriter(out io.Writer, layout Layout, fields []columns.Field, c parquetfile.Compression) (*Writer, error) {
	file, err := parquetfile.NewWriter(out, fields, c)
	if err != nil {
		return nil, err
	}
	file.UseDictionaries()
	return &Writer{file, layout.bind(file.Batch())}, nil
}

// CloseTable writes the rest of a table's data file. What it returns is good until Release.
func (w *Writer) CloseTable(ctx context.Context, metadata string) (*parquetfile.Writer, error) {
	return w.file, w.file.Close(ctx, metadata)
}

// Micros returns a record's timestamp as a table has it, or false if it is null there.
func Micros(t time.Time) (us int64, ok bool) {
	millis := kafka.Millis(t)
	if millis == kafka.NoTimestamp || !inYears(millis) {
		return 0, false
	}
	return millis * 1000, true
}

// inYears reports whether a time is in the years 1 to 9999. One outside them fails a whole query in Python.
func inYears(millis int64) bool { return millis >= -62135596800_000 && millis < 253402300800_000 }

// withTimestamp adds to a row's error the timestamp that its column cannot hold.
func withTimestamp(failure string, millis int64) string {
	if failure != "" {
		failure += "; "
	}
	return fmt.Sprintf("%stimestamp: %d ms is not in the years 1 to 9999", failure, millis)
}

// addInt adds a value to a column that a table may have widened.
func addInt(c *columns.Column, v int32) {
	if c.Field.Type == columns.Int64 {
		c.Int64(0, int64(v))
	} else {
		c.Int32(0, v)
	}
}
