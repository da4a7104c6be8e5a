// Package parquet stores segments as Parquet files.
//
//   - Records come back exactly. Keys, values and header keys are plain binary columns,
//     so bytes that are not text stay as they are and trouble no other reader.
//   - Write holds at most 16 MiB however large the segment, plus two copies of its largest record.
//   - Reading the Info takes one read of the file, or two if the footer is over 64 KiB.
//     Records are read a row group at a time, and are the caller's to keep.
//   - Damage is an error. The footer and every page have a checksum, no record is yielded before its
//     pages have passed theirs, and no size in the file is believed beyond the bytes that back it.
//
// Read is for the files that Write wrote, not for Parquet at large. The layout is in docs/segment-format.md.
package parquet

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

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
	fw := idleWriters.Get().(*writer)
	defer fw.release()
	if err := fw.writeFile(ctx, w, f.Compression, info, records); err != nil {
		return fmt.Errorf("parquet: write: %w", err)
	}
	return nil
}

// Read returns the file's Info, and its records for as long as f is open.
func (Format) Read(ctx context.Context, f segment.File) (segment.Info, iter.Seq2[*kgo.Record, error], error) {
	if err := ctx.Err(); err != nil {
		return segment.Info{}, nil, fmt.Errorf("parquet: read footer: %w", err)
	}
	info, groups, err := readFooter(f)
	if err != nil {
		return segment.Info{}, nil, fmt.Errorf("parquet: read footer: %w", err)
	}
	return info, func(yield func(*kgo.Record, error) bool) {
		r := reader{file: f, topic: info.Topic}
		defer r.pages.close()
		if err := r.readGroups(ctx, groups, yield); err != nil {
			yield(nil, fmt.Errorf("parquet: read records: %w", err))
		}
	}, nil
}
