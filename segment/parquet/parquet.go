// Package parquet stores segments as Parquet files.
//
//   - Records come back exactly. Keys, values and header keys are plain binary columns,
//     so bytes that are not text stay as they are and trouble no other reader.
//     A record with no timestamp has a null there, and comes back with Kafka's -1 ms.
//   - Write holds at most 16 MiB however large the segment, plus two copies of its largest record.
//   - Reading the Info takes one read of the file, or two if the footer is over 64 KiB.
//     Records are read a row group at a time, and are the caller's to keep.
//   - Damage is an error. The footer and every page have a checksum, no record is yielded before its
//     pages have passed theirs, and no size that the file claims is allocated before it is checked.
//
// Read is for the files that Write wrote, not for Parquet at large. The columns and the footer are in docs/segment-format.md.
//
// # Pages and encodings
//
// Raw and typed segments have one writer. All columns' pages end at the same rows, after 256 KiB in all, or up to 4 MiB
// in a wide table. A row group ends at 8 MiB compressed or about a million rows. It has each column's least and greatest
// value, except for bytes, JSON, text over 64 bytes and floats with a NaN.
//
// Raw columns are PLAIN, so with Snappy the offsets and timestamps are much of a file of tiny records. Zstd packs them far better.
// A header's key is binary because Kafka does not check that it is UTF-8. A record with no headers has an empty list.
//
// A typed column has a dictionary while its values repeat: up to 32,768 values and 1 MiB, and 4 MiB for a row group.
// Its later pages are PLAIN. Strings outside lists and maps have none, since fastparquet gives nulls for them
// if only some files have one.
//
// A file is refused if a dictionary has over 1,048,576 values, or if one page of each column takes over 8 MiB in all from dictionaries.
package parquet

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/segment"
)

// Format is a [segment.Format]. The zero value compresses with Snappy.
type Format struct {
	// Compression is used by Write. Read takes either kind, so a chain may change between them.
	Compression Compression
}

// A Compression is a way to compress a file's pages.
type Compression int

// Snappy is the faster, and Zstd makes the smaller files.
const (
	Snappy Compression = iota
	Zstd
)

// Extension returns ".parquet".
func (Format) Extension() string { return ".parquet" }

// Write writes a Parquet file of the records, with info in its footer.
func (f Format) Write(ctx context.Context, w io.Writer, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	if err := f.write(ctx, w, info, records); err != nil {
		return fmt.Errorf("parquet: write: %w", err)
	}
	return nil
}

func (f Format) write(ctx context.Context, w io.Writer, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	out, err := recordfile.NewWriter(w, recordfile.Raw, nil, parquetfile.Compression(f.Compression))
	if err != nil {
		return err
	}
	defer out.Release()
	for r, err := range records {
		if err != nil {
			return err
		}
		if err := out.Add(ctx, r, recordfile.Decoded{}); err != nil {
			return err
		}
	}
	return out.Close(ctx, info)
}

// Read returns the file's Info, and its records for as long as f is open.
func (Format) Read(ctx context.Context, f segment.File) (segment.Info, iter.Seq2[*kgo.Record, error], error) {
	file, err := recordfile.Open(ctx, f)
	if err == nil && (file.Info.Version > 1 || file.Layout != recordfile.Raw) {
		err = fmt.Errorf("version %d is newer than a raw segment's; read a typed segment with package typed", file.Info.Version)
	}
	if err != nil {
		return segment.Info{}, nil, fmt.Errorf("parquet: read footer: %w", err)
	}
	return file.Info, func(yield func(*kgo.Record, error) bool) {
		for r, err := range file.Records(ctx) {
			if err != nil {
				err = fmt.Errorf("parquet: read records: %w", err)
			}
			if !yield(r, err) {
				return
			}
		}
	}, nil
}
