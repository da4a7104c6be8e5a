// Package cat prints a store's records as JSON Lines.
package cat

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/internal/storage/recordline"
)

// A Bound is an offset or a time. The zero value is no bound.
type Bound struct {
	Offset *int64
	Time   *time.Time
}

// A window is the least and the greatest offset and timestamp that are wanted.
type window struct {
	offsets, millis [2]int64
	timed           bool
}

func windowOf(from, until Bound) window {
	w := window{[2]int64{0, math.MaxInt64}, [2]int64{math.MinInt64, math.MaxInt64}, from.Time != nil || until.Time != nil}
	ceiling := func(t *time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
	if from.Offset != nil {
		w.offsets[0] = *from.Offset
	}
	if until.Offset != nil {
		w.offsets[1] = *until.Offset - 1
	}
	if from.Time != nil {
		w.millis[0] = ceiling(from.Time)
	}
	if until.Time != nil {
		w.millis[1] = ceiling(until.Time) - 1
	}
	return w
}

func (w *window) has(row *recordfile.Row) bool {
	offset, millis := row.Record.Offset, kafka.Millis(row.Record.Timestamp)
	return w.offsets[0] <= offset && offset <= w.offsets[1] &&
		(!w.timed || (millis != kafka.NoTimestamp && w.millis[0] <= millis && millis <= w.millis[1]))
}

// Run prints the records from one bound up to the other, which is excluded, by topic, partition and offset.
// It stops at a file that it cannot read, and at a hole or an overlap among the offsets that are wanted.
func Run(ctx context.Context, c *catalog.Catalog, out io.Writer, from, until Bound) (err error) {
	listing, err := c.List(ctx)
	if err != nil {
		return err
	}
	p := printer{catalog: c, window: windowOf(from, until), out: bufio.NewWriterSize(out, 64<<10)}
	defer func() {
		if flushErr := p.out.Flush(); err == nil {
			err = flushErr
		}
	}()
	for _, folder := range listing.Folders {
		for _, chain := range folder.Chains {
			if err := p.printChain(ctx, chain); err != nil {
				return cmp.Or(ctx.Err(), err)
			}
		}
	}
	return listing.NotSegments("cat", "query a table with DuckDB, PyIceberg, polars or Spark")
}

type printer struct {
	catalog *catalog.Catalog
	window
	out  *bufio.Writer
	line []byte
}

func (p *printer) printChain(ctx context.Context, chain *catalog.Chain) error {
	begun := false
	for i, place := range chain.Places {
		last := i+1 == len(chain.Places)
		if !last && chain.Places[i+1].Start <= p.offsets[0] {
			continue
		}
		if place.Start > p.offsets[1] {
			break
		}
		end, err := p.printSegment(ctx, chain, i)
		switch pruned := errors.Is(err, catalog.ErrPruned); {
		case pruned && !begun && end == 0:
			continue
		case pruned:
			return fmt.Errorf("%s was %w", place.Name(), err)
		case err != nil:
			return err
		}
		if begun = true; !last && min(end, chain.Places[i+1].Start) <= p.offsets[1] {
			if fault := chain.Follows(i+1, end); fault != nil {
				return fault
			}
		}
	}
	return nil
}

// printSegment returns the segment's end, or 0 if it could not be opened.
func (p *printer) printSegment(ctx context.Context, chain *catalog.Chain, i int) (end int64, _ error) {
	s, err := p.catalog.Open(ctx, chain, i)
	if err != nil {
		return 0, err
	}
	defer s.Close() //nolint:errcheck // It was only read.
	// Timestamps need not rise with offsets, so those of the first and the last row rule nothing out. Statistics do.
	if s.Info.End <= p.offsets[0] || (s.Parquet != nil && !s.Parquet.Narrow(p.offsets, p.millis)) {
		return s.Info.End, nil
	}
	if s.Parquet != nil {
		s.Parquet.SpellColumns = true
	}
	for row, err := range s.Rows(ctx) {
		if err != nil {
			return s.Info.End, p.catalog.Unreadable(ctx, chain, i, err)
		}
		if !p.has(row) { // It reads on all the same, as gzip has its checksum at the end.
			continue
		}
		p.line = recordline.AppendWith(p.line[:0], row.Record, inPlaceOfBytes(row))
		if _, err := p.out.Write(p.line); err != nil {
			return s.Info.End, err
		}
	}
	return s.Info.End, nil
}

// inPlaceOfBytes returns the members that stand for a value or a key whose bytes are not stored, or nil.
func inPlaceOfBytes(row *recordfile.Row) (members []byte) {
	if row.KeyDropped {
		members = append(members, `"key_omitted":true,`...)
	}
	switch {
	case row.CRC32 != nil:
		members = fmt.Appendf(members, `"value_crc32":%d,`, *row.CRC32)
	case row.Dropped:
		members = append(members, `"value_omitted":true,`...)
	case members == nil:
		return nil
	default: // A tombstone.
		members = append(members, `"value":null,`...)
	}
	return fmt.Appendf(members, `"value_columns":%s`, row.Columns)
}
