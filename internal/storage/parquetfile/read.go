package parquetfile

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Batches yields the file's rows, and takes one read for each row group. The batch is the same each time,
// but its values are new memory, which the caller may keep.
//
// sparse is how many more entries than bytes a batch of these fields can have: 0 if each element of
// every list has a value that is not null, and otherwise [MaxSparseEntries].
func (f *File) Batches(ctx context.Context, sparse int) iter.Seq2[*columns.Batch, error] {
	return func(yield func(*columns.Batch, error) bool) {
		r := reader{File: f, sparse: allowance(sparse)}
		defer r.pages.close()
		if err := r.readGroups(ctx, yield); err != nil {
			yield(nil, err)
		}
	}
}

// A reader goes through a file once.
type reader struct {
	*File
	sparse allowance

	stored []byte   // the current row group
	chunks [][]byte // what is left of each of its columns
	pages  pageDecoder
}

// readGroups yields batches until yield or an error stops it.
func (r *reader) readGroups(ctx context.Context, yield func(*columns.Batch, error) bool) error {
	batch, err := columns.NewBatch(r.Fields)
	if err != nil {
		return err
	}
	head := make([]byte, len(magic))
	if err := readAt(r.source, head, 0); err != nil {
		return err
	}
	if string(head) != magic {
		return Damaged("it does not start as Parquet does")
	}
	for i, g := range r.groups {
		if err := r.loadGroup(g); err != nil {
			return err
		}
		left := g.Rows
		for slices.ContainsFunc(r.chunks, func(c []byte) bool { return len(c) > 0 }) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := r.loadBatch(g, batch); err != nil {
				return Damaged("row group %d: %v", i, err)
			}
			if !yield(batch, nil) {
				return nil
			}
			left -= int64(batch.Rows())
		}
		if left != 0 {
			return Damaged("row group %d claims %d rows, and has %d", i, g.Rows, g.Rows-left)
		}
	}
	return nil
}

func (r *reader) loadGroup(g storedGroup) error {
	first, last := g.Chunks[0].Metadata, g.Chunks[len(g.Chunks)-1].Metadata
	size := int(last.Offset + last.Size - first.Offset)
	r.stored, r.chunks = slices.Grow(r.stored[:0], size)[:size], r.chunks[:0]
	for _, c := range g.Chunks {
		r.chunks = append(r.chunks, r.stored[c.Metadata.Offset-first.Offset:][:c.Metadata.Size])
	}
	return readAt(r.source, r.stored, first.Offset)
}

// loadBatch takes a page off each chunk.
func (r *reader) loadBatch(g storedGroup, batch *columns.Batch) error {
	entries, size := r.sparse, int64(0)
	for i, c := range batch.Leaves {
		page, rest, err := cutPage(r.chunks[i], c)
		if size += int64(page.UncompressedSize); err == nil && size > maxGroupBytes {
			err = errors.New("the pages of a batch are over the limit")
		}
		if err == nil {
			err = r.pages.decode(c, page, g.Chunks[i].Metadata.Codec, &entries)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c, err)
		}
		r.chunks[i] = rest
	}
	return batch.Load()
}
