// Package prune deletes old segments in a way that writers can live with.
//
//   - A partition's segments go oldest first, one at a time, so there is no hole at any moment, even after a kill.
//   - Its newest segment stays, since writers go on from there. If that cannot be read, all stay.
//   - Age counts from when the file was written, not from its records' timestamps, so readers have had that long to take it.
//   - Nothing but segments is deleted.
package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// atOnce is how many partitions are pruned at a time.
const atOnce = 16

// A Store is what pruning needs besides files.Store.
type Store interface {
	files.Stater
	files.Deleter
}

// A Segment is one that was deleted, or would be.
type Segment struct {
	Name      string    `json:"name"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Start     int64     `json:"start"`
	Bytes     int64     `json:"bytes"`
	Written   time.Time `json:"written"`
	Deleted   bool      `json:"deleted"`
}

// Run finds the segments that were written before cutoff and may go, and deletes them if really is set.
// Trouble with one partition does not stop the others, so there may be segments beside an error.
func Run(ctx context.Context, c *catalog.Catalog, cutoff time.Time, really bool) ([]Segment, error) {
	store, ok := c.Store.(Store)
	if !ok {
		return nil, errors.New("this store cannot delete")
	}
	listing, err := c.List(ctx)
	if err != nil {
		return nil, err
	}
	p := pruner{c, store, cutoff, really}
	type outcome struct {
		segments []Segment
		err      error
	}
	var outcomes []*outcome
	var work errgroup.Group
	work.SetLimit(atOnce)
	for _, folder := range listing.Folders {
		manifest, err := c.Manifest(ctx, folder.Topic)
		if err != nil {
			outcomes = append(outcomes, &outcome{err: fmt.Errorf("topic %q is left alone: %w", folder.Topic, err)})
			continue
		}
		for _, chain := range folder.Chains {
			o := new(outcome)
			outcomes = append(outcomes, o)
			work.Go(func() error {
				o.segments, o.err = p.prune(ctx, manifest, chain)
				return nil
			})
		}
	}
	_ = work.Wait() // The errors are in the outcomes.

	var all []Segment
	var errs []error
	for _, o := range outcomes {
		all, errs = append(all, o.segments...), append(errs, o.err)
	}
	errs = append(errs, listing.NotSegments("prune", "delete a table's old rows with DELETE in an engine such as Spark, and merge its files with klease compact"))
	return all, cmp.Or(ctx.Err(), errors.Join(errs...))
}

type pruner struct {
	catalog *catalog.Catalog
	store   Store
	cutoff  time.Time
	really  bool
}

func (p *pruner) prune(ctx context.Context, manifest layout.Manifest, chain *catalog.Chain) (done []Segment, _ error) {
	switch err := p.checkChain(ctx, manifest, chain); {
	case errors.Is(err, catalog.ErrPruned): // Nothing shows that a newer segment would stay.
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("partition %d of topic %q is left alone: %w", chain.Partition, chain.Topic, err)
	}
	for _, place := range chain.Places[:len(chain.Places)-1] {
		name := place.Name()
		size, written, err := p.store.Stat(ctx, name)
		switch {
		case errors.Is(err, fs.ErrNotExist): // Another prune is ahead, or the answer is wrong and going on would leave a hole.
			return done, nil
		case err != nil || !written.Before(p.cutoff):
			return done, err
		}
		if p.really {
			if err := p.store.Delete(ctx, name); err != nil {
				return done, err
			}
		}
		done = append(done, Segment{name, chain.Topic, chain.Partition, place.Start, size, written.UTC(), p.really})
	}
	return done, nil
}

// checkChain makes sure that the segment which is sure to stay is one that a writer can go on from.
func (p *pruner) checkChain(ctx context.Context, manifest layout.Manifest, chain *catalog.Chain) error {
	for _, place := range chain.Places {
		if place.Extension != manifest.Extension {
			return catalog.Faultf(place.Name(), "is not in the folder's format, %s", manifest.Extension)
		}
	}
	newest, err := p.catalog.Open(ctx, chain, len(chain.Places)-1)
	if err != nil {
		return err
	}
	defer newest.Close() //nolint:errcheck // It was only read.
	if err := manifest.Differs(newest.Source()); err != nil {
		return catalog.Faultf(newest.Info.Name, "%v", err)
	}
	return nil
}
