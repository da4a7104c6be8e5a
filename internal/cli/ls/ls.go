// Package ls sums up a store's segments by partition, from their Infos alone, and tables from their metadata and manifests.
package ls

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// atOnce is how many files are open at a time. On S3 most of the time is spent waiting.
const atOnce = 16

// A Partition is what the store holds of one partition.
type Partition struct {
	Topic             string
	Partition         int32
	Segments          int
	Start, End        int64
	Rows              int64
	Typed             bool
	Errors, NewFields int64 // rows, as in an Info
	Bytes             int64
	First             *time.Time // the timestamps of the first and the last row; nil with no rows
	Last              *time.Time
	Skipped           []files.Range
	Lag               *int64 // offsets in Kafka that are past End; nil if that is not known
}

// A Summary is what there is, in order.
type Summary struct {
	Partitions []Partition // of the folders of segments
	Tables     []*Table
}

// Run sums up what is selected. With kafka it adds their lag, and the partitions that have no segment.
// It goes on past what it cannot read, and returns those errors beside the rest.
func Run(ctx context.Context, c *catalog.Catalog, kafka *kgo.Client) (all Summary, _ error) {
	listing, err := c.List(ctx)
	if err != nil {
		return all, err
	}
	var errs []error
	for _, folder := range listing.Folders {
		partitions, err := sumUp(ctx, c, folder)
		if errs = append(errs, err); kafka != nil {
			partitions, err = addLag(ctx, c, kafka, folder.Topic, partitions)
			errs = append(errs, err)
		}
		if ctx.Err() != nil {
			return Summary{}, ctx.Err()
		}
		all.Partitions = append(all.Partitions, partitions...)
	}
	for _, listed := range listing.Tables {
		t, err := sumUpTable(ctx, c, kafka, listed)
		if ctx.Err() != nil {
			return Summary{}, ctx.Err()
		}
		if errs = append(errs, err); t != nil {
			all.Tables = append(all.Tables, t)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listing.Unread)) {
		errs = append(errs, listing.Unread[name])
	}
	return all, errors.Join(errs...)
}

type file struct {
	info  files.Info
	typed bool
	size  int64
	err   error
}

func sumUp(ctx context.Context, c *catalog.Catalog, folder *catalog.Folder) (partitions []Partition, _ error) {
	var reads errgroup.Group
	reads.SetLimit(atOnce)
	files := make([][]file, len(folder.Chains))
	for n, chain := range folder.Chains {
		files[n] = make([]file, len(chain.Places))
		for i := range chain.Places {
			reads.Go(func() error {
				f := &files[n][i]
				s, err := c.Open(ctx, chain, i)
				if f.err = err; err == nil {
					f.info, f.typed, f.size, f.err = s.Info, s.Typed(), s.Size(), s.Close()
				}
				return nil
			})
		}
	}
	_ = reads.Wait() // The errors are with the files.

	var errs []error
	for n, chain := range folder.Chains {
		p := Partition{Topic: chain.Topic, Partition: chain.Partition}
		for i, f := range files[n] {
			switch {
			case errors.Is(f.err, catalog.ErrPruned):
				p = Partition{Topic: chain.Topic, Partition: chain.Partition}
				continue
			case f.err != nil:
				errs = append(errs, f.err)
				continue
			case i > 0 && files[n][i-1].err == nil:
				if fault := chain.Follows(i, p.End); fault != nil {
					errs = append(errs, fault)
				}
			}
			p.add(f)
		}
		partitions = append(partitions, p)
	}
	return partitions, errors.Join(errs...)
}

func (p *Partition) add(f file) {
	if p.Segments == 0 {
		p.Start = f.info.Start
	}
	p.Segments, p.End, p.Rows, p.Bytes = p.Segments+1, f.info.End, p.Rows+f.info.Rows, p.Bytes+f.size
	p.Typed, p.Errors, p.NewFields = f.typed, p.Errors+f.info.Errors, p.NewFields+f.info.NewFields
	if f.info.Rows > 0 {
		p.First, p.Last = cmp.Or(p.First, &f.info.FirstTimestamp), &f.info.LastTimestamp
	}
	p.Skipped = append(p.Skipped, f.info.Skipped...)
}

func addLag(ctx context.Context, c *catalog.Catalog, kafka *kgo.Client, topic string, stored []Partition) ([]Partition, error) {
	manifest, err := c.Manifest(ctx, topic)
	if err != nil {
		return stored, err
	}
	log, err := catalog.FindLog(ctx, kafka, layout.ManifestName(topic), catalog.SourceOf(manifest))
	if err != nil {
		return stored, err
	}
	return lagBehind(ctx, log, &c.Only, stored)
}

func lagBehind(ctx context.Context, log *catalog.Log, only *catalog.Selection, stored []Partition) ([]Partition, error) {
	var errs []error
	bounds := log.Bounds(ctx)
	for _, id := range log.Partitions {
		if !only.HasPartition(id) {
			continue
		}
		i, found := slices.BinarySearchFunc(stored, id, func(p Partition, id int32) int { return cmp.Compare(p.Partition, id) })
		if !found {
			stored = slices.Insert(stored, i, Partition{Topic: log.Topic, Partition: id})
		}
		if b := bounds[id]; b.Err != nil {
			errs = append(errs, b.Err)
		} else {
			stored[i].Lag = new(max(0, b.Stable-max(b.Start, stored[i].End)))
		}
	}
	return stored, errors.Join(errs...)
}
