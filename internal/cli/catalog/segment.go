package catalog

import (
	"context"
	"errors"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/segment/parquet"
)

// A Segment is an open file whose Info agrees with its name.
type Segment struct {
	files.File
	Info files.Info

	// Parquet is set for such a file, raw or typed. A files.Format could not give a row whose value was dropped.
	Parquet *recordfile.File

	records iter.Seq2[*kgo.Record, error]
}

// ErrPruned is the error for a segment that has been deleted since the listing, as have those before it.
var ErrPruned = errors.New("deleted since it was listed")

// Open opens a chain's i-th segment. Any error but ErrPruned is a *Fault.
func (c *Catalog) Open(ctx context.Context, chain *Chain, i int) (*Segment, error) {
	place := chain.Places[i]
	name := place.Name()
	file, err := c.Store.Open(ctx, name)
	if err != nil {
		if c.pruned(ctx, chain, i) {
			return nil, ErrPruned
		}
		return nil, Faultf(name, "cannot be opened: %v", err)
	}
	s := &Segment{File: file}
	if place.Extension != (parquet.Format{}).Extension() {
		s.Info, s.records, err = c.formatOf(name).Read(ctx, file)
	} else if s.Parquet, err = recordfile.Open(ctx, file); err == nil {
		s.Info = s.Parquet.Info
	}
	switch info := s.Info; {
	case err != nil:
		err = c.Unreadable(ctx, chain, i, err)
	case info.Name != name || !files.Fits(info, place):
		err = Faultf(name, "says that it is %s, with offsets %d through %d of partition %d", info.Name, info.Start, info.End-1, info.Partition)
	default:
		return s, nil
	}
	_ = file.Close()
	return nil, err
}

// Unreadable explains a failure to read a segment that was open: on S3, deleting one breaks its readers.
func (c *Catalog) Unreadable(ctx context.Context, chain *Chain, i int, err error) error {
	if c.pruned(ctx, chain, i) {
		return ErrPruned
	}
	return Faultf(chain.Places[i].Name(), "cannot be read: %v", err)
}

func (c *Catalog) pruned(ctx context.Context, chain *Chain, i int) bool {
	for _, place := range chain.Places[max(0, i-1) : i+1] {
		if there, err := files.Exists(ctx, c.Store, place.Name()); there || err != nil {
			return false
		}
	}
	return true
}

// Typed reports whether the values' fields are columns.
func (s *Segment) Typed() bool { return s.Parquet != nil && s.Parquet.Layout != recordfile.Raw }

// Source returns what the manifest of the segment's folder should say.
func (s *Segment) Source() layout.Manifest {
	place, _ := layout.Parse(s.Info.Name)
	return layout.Manifest{ClusterID: s.Info.ClusterID, Topic: s.Info.Topic, TopicID: s.Info.TopicID, Extension: place.Extension, Typed: s.Typed()}
}

// Rows yields the segment's rows.
func (s *Segment) Rows(ctx context.Context) iter.Seq2[*recordfile.Row, error] {
	if s.Parquet != nil {
		return s.Parquet.Rows(ctx)
	}
	return func(yield func(*recordfile.Row, error) bool) {
		for r, err := range s.records {
			if !yield(&recordfile.Row{Record: r}, err) {
				return
			}
		}
	}
}

// Follows checks that the chain's i-th segment starts at end, where the one before it ended.
func (c *Chain) Follows(i int, end int64) *Fault {
	switch place, before := c.Places[i], c.Places[i-1].Name(); {
	case place.Start > end:
		return Faultf(place.Name(), "has a hole before it: offsets %d through %d are missing after %s", end, place.Start-1, before)
	case place.Start < end:
		return Faultf(place.Name(), "overlaps %s, which runs to offset %d", before, end-1)
	}
	return nil
}
