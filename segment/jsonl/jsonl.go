// Package jsonl stores segments as gzipped JSON Lines, which zcat and jq can read.
//
//   - Records come back exactly. Text is a JSON string, other bytes are base64, and null stays null.
//   - Write holds about 2 MiB, plus its longest line.
//   - Reading the Info takes two reads of the file, and shows a damaged Info or a file cut short.
//     Records are read 4 MiB at a time, and are the caller's to keep.
//   - Damage among the records is an error too, but gzip has its checksum at the end:
//     trust the records once the last has been read without one.
//
// The layout is in docs/segment-format.md.
package jsonl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/klauspost/compress/gzip"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/recordline"
	"github.com/klease-io/klease/segment"
)

const (
	maxLineBytes = 1 << 30
	writeBytes   = 64 << 10
	readBytes    = 4 << 20 // a read may be a request to an object store
)

// Format is a [segment.Format].
type Format struct{}

// Extension returns ".jsonl.gz".
func (Format) Extension() string { return ".jsonl.gz" }

// Write writes a line for each record, with info in the gzip header.
func (Format) Write(ctx context.Context, w io.Writer, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	if err := write(ctx, w, info, records); err != nil {
		return fmt.Errorf("jsonl: write: %w", err)
	}
	return nil
}

func write(ctx context.Context, w io.Writer, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	out, err := newEnvelope(w, info)
	if err != nil {
		return err
	}
	var lines []byte
	flush := func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		_, err := out.Write(lines)
		lines = lines[:0]
		return err
	}
	for r, err := range records {
		if err != nil {
			return err
		}
		start := len(lines)
		if lines = recordline.Append(lines, r); len(lines)-start > maxLineBytes {
			return fmt.Errorf("the record at offset %d takes %d bytes, over the limit of %d", r.Offset, len(lines)-start, maxLineBytes)
		}
		if len(lines) >= writeBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	return out.close()
}

// Read returns the file's Info, and its records for as long as f is open.
func (Format) Read(ctx context.Context, f segment.File) (segment.Info, iter.Seq2[*kgo.Record, error], error) {
	if err := ctx.Err(); err != nil {
		return segment.Info{}, nil, fmt.Errorf("jsonl: read header: %w", err)
	}
	info, err := readInfo(f)
	if err != nil {
		return segment.Info{}, nil, fmt.Errorf("jsonl: read header: %w", err)
	}
	return info, func(yield func(*kgo.Record, error) bool) {
		if err := readRecords(ctx, f, info.Topic, yield); err != nil {
			yield(nil, fmt.Errorf("jsonl: read records: %w", err))
		}
	}, nil
}

// readRecords yields records until yield or an error stops it.
func readRecords(ctx context.Context, f segment.File, topic string, yield func(*kgo.Record, error) bool) error {
	size := f.Size() - trailerBytes
	text, err := gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(f, 0, size), int(min(size, readBytes))))
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLineBytes)
	for n := 1; lines.Scan(); n++ {
		// After a failed read, Scan still gives the start of the line that it was on.
		if err := errors.Join(lines.Err(), ctx.Err()); err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
		r, err := recordline.Parse(lines.Bytes())
		if err != nil {
			return fmt.Errorf("the file is damaged: line %d: %w", n, err)
		}
		r.Topic = topic
		if !yield(r, nil) {
			return nil
		}
	}
	return lines.Err()
}
