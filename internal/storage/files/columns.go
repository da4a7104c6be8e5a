package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/columnsfile"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// This file keeps a typed folder's columns files ahead of its segments: see package columnsfile.
//
// Rivals meet in partition 0's folder, at the next lower number. The loser reads the winner's file and adds to that.
// Every other partition gets a copy, for those who read it alone. None is deleted, since a writer that was paused could take its name.

// folderColumns is a topic's newest columns file that is known. Its number is above the first if there is none yet.
type folderColumns struct {
	*Sink
	topic  string
	number int
	union  columnsfile.Union
}

// columnsOf reads the file anew each time, since an expiry rule may have deleted it. A folder with none gets one from its segments.
func (s *Sink) columnsOf(ctx context.Context, topic string) (*folderColumns, error) {
	c := &folderColumns{Sink: s, topic: topic}
	if number, ok := s.columnsNumbers.Load(topic); ok {
		if err := c.load(ctx, number.(int)); !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
	}
	for name, err := range s.store.List(ctx, layout.ColumnsPrefix(topic, 0), "") {
		if err != nil {
			return nil, err
		}
		if number, ok := layout.ParseColumns(name); ok {
			return c, c.load(ctx, number)
		}
	}
	c.number = layout.FirstColumns + 1
	return c, c.coverStored(ctx, topic+"/")
}

// coverStored covers the segments whose names start with prefix.
func (c *folderColumns) coverStored(ctx context.Context, prefix string) error {
	stored, partitions, err := c.scan(ctx, prefix)
	for _, partition := range partitions {
		if err == nil {
			err = c.cover(ctx, stored, partition)
		}
	}
	return err
}

func (c *folderColumns) load(ctx context.Context, number int) error {
	err := read(ctx, c.store, layout.ColumnsName(c.topic, 0, number), func(f File) (err error) {
		c.union, err = columnsfile.Read(f)
		return err
	})
	if err == nil {
		c.number = number
		c.columnsNumbers.Store(c.topic, number)
	}
	return err
}

// scan unites the columns in the footers of those segments.
func (c *folderColumns) scan(ctx context.Context, prefix string) (all columnsfile.Union, partitions []int32, _ error) {
	var names []string
	for name, err := range c.store.List(ctx, prefix, "") {
		if err != nil {
			return all, nil, err
		}
		if place, ok := layout.Parse(name); ok && place.Extension == c.format.Extension() {
			names, partitions = append(names, name), append(partitions, place.Partition)
		}
	}
	const atOnce = 16 // On S3 most of the time is spent waiting.
	for batch := range slices.Chunk(names, atOnce) {
		var reads errgroup.Group
		found := make([]columnsfile.Union, len(batch))
		for i, name := range batch {
			reads.Go(func() (err error) {
				found[i], err = c.columnsIn(ctx, name)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return all, nil, err
		}
		for _, union := range found {
			all = all.With(union)
		}
	}
	return all, slices.Compact(partitions), nil
}

// columnsIn passes over a segment that is gone or damaged, which no reader gets a wrong value from.
func (c *folderColumns) columnsIn(ctx context.Context, name string) (union columnsfile.Union, _ error) {
	var unreadable error
	err := read(ctx, c.store, name, func(f File) error {
		file, err := recordfile.Open(ctx, f)
		if unreadable = err; err == nil {
			union = columnsfile.Of(file.Summary())
		}
		return err
	})
	switch {
	case unreadable != nil && chain.IsPermanent(err):
		c.log.Warn("a segment's columns are not in its folder's columns file", "error", err)
	case !errors.Is(err, fs.ErrNotExist):
		return union, err
	}
	return union, nil
}

// cover returns once a partition's folder begins with a file that has the needed columns.
func (c *folderColumns) cover(ctx context.Context, needed columnsfile.Union, partition int32) error {
	for c.number > layout.FirstColumns || !c.union.Covers(needed) {
		if err := c.widen(ctx, needed); err != nil {
			return err
		}
	}
	if partition == 0 {
		return nil
	}
	name := layout.ColumnsName(c.topic, partition, c.number)
	if there, err := Exists(ctx, c.store, name); there || err != nil {
		return err
	}
	if err := c.Create(ctx, name, c.union); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// widen moves on to the next number, whoever creates that file.
func (c *folderColumns) widen(ctx context.Context, needed columnsfile.Union) error {
	if c.number == 0 {
		return chain.Permanentf("the columns of topic %q have changed %d times; %s", c.topic, layout.FirstColumns, startAnew)
	}
	wider := c.union.With(needed)
	switch err := c.Create(ctx, layout.ColumnsName(c.topic, 0, c.number-1), wider); {
	case errors.Is(err, fs.ErrExist):
		return c.load(ctx, c.number-1)
	case err != nil:
		return err
	}
	known := c.union.Conflicts()
	for _, path := range wider.Conflicts() {
		if !slices.Contains(known, path) {
			c.log.Warn("no one type holds a column in all of a folder's segments, so readers refuse it; read the old and the new segments apart", "topic", c.topic, "column", path)
		}
	}
	c.number, c.union = c.number-1, wider
	c.columnsNumbers.Store(c.topic, c.number)
	return nil
}

func (c *folderColumns) Create(ctx context.Context, name string, union columnsfile.Union) error {
	data, err := union.Bytes()
	if err != nil {
		return chain.Permanentf("the segments of topic %q would together have too many columns: %w; %s", c.topic, err, startAnew)
	}
	return Create(ctx, c.store, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
