// Package scan reads Kafka's columns back from a table's files, whichever program wrote them.
//
//   - Columns are found by their field IDs, and one that a file lacks is null.
//   - Every page of every column is decoded, and passes its checksum if it has one. Those that klease wrote all have one.
//   - A file must have the size, the rows and the statistics that its manifest gives it.
package scan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

// A Number is an integer or a timestamp that may be null.
type Number struct {
	N     int64
	Valid bool
}

// A Row is what a table has of a record. It is good only until the function that is given it returns.
type Row struct {
	Position int64 // in its file

	Partition, Offset Number // null in a row that another program has inserted
	Micros            Number
	Key, Value        []byte
	Headers           []kgo.RecordHeader

	CRC32                    Number // of the value, whose bytes may then have been dropped
	KeyOmitted, ValueOmitted bool   // there was one, and nothing of it is stored
}

// A leaf gives a column's values in order, as Parquet's PLAIN encoding has them, and nil for a null.
type leaf interface{ Take() []byte }

// A list tells how many of its leaves' values belong to a row.
type list interface {
	TakeEmpty() bool
	More() bool
}

// A run is some whole rows of a file. Its methods return nil for a column that it lacks.
type run interface {
	rows() int64
	leaf(ice.NestedField) leaf
	pairs(column, key, value ice.NestedField) (list, leaf, leaf)
}

// Rows calls each for the rows of a data file, in order. If the file is missing, the error matches fs.ErrNotExist.
func Rows(ctx context.Context, t *meta.Table, file *File, each func(*Row) error) error {
	d := newDecoder(t.Schema, file)
	row := Row{Position: -1}
	err := eachRun(ctx, t, file, func(r run) error {
		d.bind(r)
		for range r.rows() {
			row.Position++
			if err := d.take(&row); err != nil {
				return err
			}
			if err := each(&row); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.checkNulls()
}

// Deletes calls each for the rows of a file of position deletes.
func Deletes(ctx context.Context, t *meta.Table, file *File, each func(path []byte, position int64)) error {
	return eachRun(ctx, t, file, func(r run) error {
		paths, positions := r.leaf(ice.PositionalDeleteSchema.Field(0)), r.leaf(ice.PositionalDeleteSchema.Field(1))
		if paths == nil || positions == nil {
			return errors.New("it lacks the column file_path or pos")
		}
		for range r.rows() {
			path, position := paths.Take(), numberOf(positions.Take())
			if path == nil || !position.Valid {
				return errors.New("it has a null in the column file_path or pos")
			}
			each(path, position.N)
		}
		return nil
	})
}

func eachRun(ctx context.Context, t *meta.Table, file *File, each func(run) error) error {
	f, err := t.Files.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	if f.Size() != file.size {
		return fmt.Errorf("it has %d bytes, and its manifest says %d", f.Size(), file.size)
	}
	var rows int64
	err = readFile(ctx, f, func(r run) error {
		rows += r.rows()
		return each(r)
	})
	if err == nil && rows != file.rows {
		return fmt.Errorf("it has %d rows, and its manifest says %d", rows, file.rows)
	}
	return err
}

func readFile(ctx context.Context, f parquetfile.Source, each func(run) error) error {
	own, ownErr := parquetfile.Open(f, func(string) error { return nil })
	if ownErr == nil {
		return readOwn(ctx, own, each)
	}
	return readForeign(ctx, f, ownErr, each)
}

func numberOf(plain []byte) Number {
	switch len(plain) {
	case 4:
		return Number{int64(int32(binary.LittleEndian.Uint32(plain))), true}
	case 8:
		return Number{int64(binary.LittleEndian.Uint64(plain)), true}
	}
	return Number{}
}

// A decoder puts a file's values together into rows.
type decoder struct {
	columns [columnCount]column

	headersField           [3]ice.NestedField // the list, its key and its value
	headers                list
	headerKey, headerValue leaf
}

func newDecoder(schema *ice.Schema, file *File) *decoder {
	d := new(decoder)
	for i, name := range names {
		d.columns[i].field, _ = schema.FindFieldByNameCaseInsensitive(name)
		d.columns[i].said = file.statistics[i]
	}
	for i, inner := range []string{"", ".element.key", ".element.value"} {
		d.headersField[i], _ = schema.FindFieldByNameCaseInsensitive("kafka_headers" + inner)
	}
	return d
}

func (d *decoder) bind(r run) {
	for i, c := range d.columns {
		d.columns[i].from = r.leaf(c.field)
	}
	d.headers, d.headerKey, d.headerValue = r.pairs(d.headersField[0], d.headersField[1], d.headersField[2])
}

func (d *decoder) take(row *Row) error {
	for i := range d.columns {
		if c := &d.columns[i]; !c.advance() {
			return fmt.Errorf("row %d has a %s outside the bounds in its manifest, so queries can miss it", row.Position, c.field.Name)
		}
	}
	now := func(i int) []byte { return d.columns[i].now }
	row.Partition, row.Offset, row.Micros = numberOf(now(partition)), numberOf(now(offset)), numberOf(now(timestamp))
	row.Key, row.Value, row.CRC32 = now(key), now(value), numberOf(now(checksum))
	row.KeyOmitted, row.ValueOmitted = isTrue(now(keyOmitted)), isTrue(now(valueOmitted))
	row.Headers = row.Headers[:0]
	for more := d.headers != nil && !d.headers.TakeEmpty(); more; more = d.headers.More() {
		row.Headers = append(row.Headers, kgo.RecordHeader{Key: string(d.headerKey.Take()), Value: d.headerValue.Take()})
	}
	if row.Value != nil && row.CRC32.Valid && row.CRC32.N != int64(crc32.ChecksumIEEE(row.Value)) {
		return fmt.Errorf("the kafka_value of row %d does not match its kafka_value_crc32", row.Position)
	}
	return nil
}

func isTrue(plain []byte) bool { return len(plain) == 1 && plain[0] != 0 }

func (d *decoder) checkNulls() error {
	for _, c := range d.columns {
		if c.said.nulls.Valid && c.nulls != c.said.nulls.N {
			return fmt.Errorf("it has %d nulls in %s, and its manifest says %d", c.nulls, c.field.Name, c.said.nulls.N)
		}
	}
	return nil
}

// matches reports whether a file's column is a table's field. A file that was added to the table as it was may have no IDs.
func matches(id int, name string, field ice.NestedField) bool {
	return field.Type != nil && (id == field.ID || id == 0 && strings.EqualFold(name, field.Name))
}
