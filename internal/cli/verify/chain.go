package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// A chain is one partition's segments, and what checking them has found.
type chain struct {
	*catalog.Chain

	start, end     int64
	segments, rows int64
	compared       int64 // rows that Kafka has too
	omitted        bool  // one of them has neither its value's bytes nor their checksum
	unexplained    int64 // rows that Kafka lacks, when it is not known whether the topic is compacted
	oldest, newest int64 // of the rows' timestamps, in milliseconds; 0 if none has one
	skipped        []files.Range
	faults         []*catalog.Fault
	endIsKnown     bool // the last segment so far was sound
}

func (v *Verifier) checkChain(ctx context.Context, f *folder, c *chain) error {
	var log *logReader
	if f.topic != nil {
		log = f.topic.reader(c.Partition)
	}
	c.start = c.Places[0].Start
	for i := range c.Places {
		if c.endIsKnown {
			if fault := c.Follows(i, c.end); fault != nil {
				c.faults = append(c.faults, fault)
			}
		}
		c.segments++
		err := v.checkSegment(ctx, f, c, i, log)
		v.segments.Add(1)
		c.endIsKnown = err == nil
		switch fault, atFault := errors.AsType[*catalog.Fault](err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, catalog.ErrPruned):
			*c = chain{Chain: c.Chain, start: c.Places[min(i+1, len(c.Places)-1)].Start, faults: c.faults}
		case atFault:
			c.faults = append(c.faults, fault)
		case err != nil:
			return err
		}
	}
	return nil
}

func (v *Verifier) checkSegment(ctx context.Context, f *folder, c *chain, i int, log *logReader) error {
	s, err := v.catalog.Open(ctx, c.Chain, i)
	if err != nil {
		return err
	}
	defer s.Close() //nolint:errcheck // It was only read.
	info := s.Info
	if err := f.manifest.Differs(s.Source()); err != nil && f.manifest.Topic != "" {
		return catalog.Faultf(info.Name, "%v", err)
	}
	c.end, c.rows, c.skipped = info.End, c.rows+info.Rows, append(c.skipped, info.Skipped...)

	rows := tally{info: info, next: info.Start}
	var against *comparison
	if log != nil {
		against = log.compare(info, c)
	}
	for row, err := range s.Rows(ctx) {
		if err != nil {
			return v.catalog.Unreadable(ctx, c.Chain, i, err)
		}
		if err = rows.add(row); err == nil && against != nil {
			err = against.next(ctx, row)
		}
		if err != nil {
			return err
		}
		c.date(rows.last)
		v.rows.Add(1)
	}
	if err := rows.finish(); err != nil || against == nil {
		return err
	}
	return against.finish(ctx)
}

func (c *chain) date(millis int64) {
	if millis > 0 && (c.oldest == 0 || millis < c.oldest) {
		c.oldest = millis
	}
	c.newest = max(c.newest, millis)
}

// A tally checks a segment's rows against its Info.
type tally struct {
	info        files.Info
	rows, next  int64
	first, last int64 // timestamps
}

func (t *tally) add(row *recordfile.Row) error {
	switch r, info := row.Record, &t.info; {
	case r.Partition != info.Partition:
		return catalog.Faultf(info.Name, "has a row of partition %d", r.Partition)
	case r.Offset < info.Start || r.Offset >= info.End || skips(info.Skipped, r.Offset):
		return catalog.Faultf(info.Name, "has a row at offset %d, outside what its Info covers", r.Offset)
	case r.Offset < t.next:
		return catalog.Faultf(info.Name, "has offset %d after %d", r.Offset, t.next-1)
	}
	t.rows, t.next, t.last = t.rows+1, row.Record.Offset+1, kafka.Millis(row.Record.Timestamp)
	if t.rows == 1 {
		t.first = t.last
	}
	return nil
}

func (t *tally) finish() error {
	switch info := &t.info; {
	case t.rows != info.Rows:
		return catalog.Faultf(info.Name, "has %d rows, and its Info says %d", t.rows, info.Rows)
	case t.rows > 0 && (t.first != kafka.Millis(info.FirstTimestamp) || t.last != kafka.Millis(info.LastTimestamp)):
		return catalog.Faultf(info.Name, "has other first and last timestamps than its Info says")
	}
	return nil
}

func skips(skipped []files.Range, offset int64) bool {
	return slices.ContainsFunc(skipped, func(r files.Range) bool { return r.Start <= offset && offset < r.End })
}
