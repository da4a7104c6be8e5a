package verify

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
)

// A chain is one partition's segments, and what checking them has found.
type chain struct {
	topic     string
	partition int32
	places    []layout.Place

	end, rows, compared int64
	skipped             []segment.Range
	faults              []*fault
}

func (v *Verifier) checkChain(ctx context.Context, f folder, c *chain) error {
	var log *logReader
	if f.topic != nil {
		log = f.topic.reader(c.partition)
	}
	known := false // where the segment before this one ends
	for i, place := range c.places {
		switch {
		case known && place.Start > c.end:
			c.faults = append(c.faults, faultf(place.Name(), "has a hole before it: offsets %d through %d are missing after %s", c.end, place.Start-1, c.places[i-1].Name()))
		case known && place.Start < c.end:
			c.faults = append(c.faults, faultf(place.Name(), "overlaps %s, which runs to offset %d", c.places[i-1].Name(), c.end-1))
		}
		err := v.checkSegment(ctx, f, c, place, log)
		v.segments.Add(1)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fault, atFault := errors.AsType[*fault](err)
		if known = !atFault; atFault {
			c.faults = append(c.faults, fault)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (v *Verifier) checkSegment(ctx context.Context, f folder, c *chain, place layout.Place, log *logReader) error {
	name := place.Name()
	file, err := v.Store.Open(ctx, name)
	if err != nil {
		return faultf(name, "cannot be opened: %v", err)
	}
	defer file.Close() //nolint:errcheck // It was only read.
	info, records, err := v.formatOf(name).Read(ctx, file)
	if err != nil {
		return faultf(name, "cannot be read: %v", err)
	}
	stored := layout.Manifest{ClusterID: info.ClusterID, Topic: info.Topic, TopicID: info.TopicID, Extension: place.Extension}
	if err := f.manifest.Differs(stored); err != nil && f.manifest.Topic != "" {
		return faultf(name, "%v", err)
	}
	if info.Name != name || info.Partition != place.Partition || info.Start != place.Start || info.End <= info.Start {
		return faultf(name, "says that it is %s, with offsets %d through %d of partition %d", info.Name, info.Start, info.End-1, info.Partition)
	}
	c.end, c.rows, c.skipped = info.End, c.rows+info.Rows, append(c.skipped, info.Skipped...)

	if log == nil {
		return v.checkRows(info, records, func(*kgo.Record) error { return nil })
	}
	comparison := log.compare(info)
	defer func() { c.compared += comparison.matched }()
	if err := v.checkRows(info, records, func(r *kgo.Record) error { return comparison.next(ctx, r) }); err != nil {
		return err
	}
	return comparison.finish(ctx)
}

// checkRows checks a segment's rows against its Info, and hands each to also.
func (v *Verifier) checkRows(info segment.Info, records iter.Seq2[*kgo.Record, error], also func(*kgo.Record) error) error {
	var rows int64
	var first, last time.Time
	next := info.Start
	for r, err := range records {
		switch {
		case err != nil:
			return faultf(info.Name, "cannot be read: %v", err)
		case r.Partition != info.Partition:
			return faultf(info.Name, "has a row of partition %d", r.Partition)
		case r.Offset < info.Start || r.Offset >= info.End || skips(info, r.Offset):
			return faultf(info.Name, "has a row at offset %d, outside what its Info covers", r.Offset)
		case r.Offset < next:
			return faultf(info.Name, "has offset %d after %d", r.Offset, next-1)
		}
		if rows == 0 {
			first = r.Timestamp
		}
		rows, next, last = rows+1, r.Offset+1, r.Timestamp
		v.rows.Add(1)
		if err := also(r); err != nil {
			return err
		}
	}
	switch {
	case rows != info.Rows:
		return faultf(info.Name, "has %d rows, and its Info says %d", rows, info.Rows)
	case !first.Equal(info.FirstTimestamp) || !last.Equal(info.LastTimestamp):
		return faultf(info.Name, "has other first and last timestamps than its Info says")
	}
	return nil
}

func skips(info segment.Info, offset int64) bool {
	return slices.ContainsFunc(info.Skipped, func(r segment.Range) bool { return r.Start <= offset && offset < r.End })
}
