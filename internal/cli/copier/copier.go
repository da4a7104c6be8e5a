// Package copier carries out the command "copy": it replays stored segments into a sink, with no broker.
//
// It keeps no state of its own. Each partition goes on from the end of the sink's chain, and the sink adds
// a segment only at that end. So a copy can be killed, run again, or run twice at once, and each record is stored once.
package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/runner"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/segment"
)

// topicsAtOnce keeps the cores busy with topics of one partition. More would spread a table's partitions over more commits.
const topicsAtOnce = 4

var errStopped = errors.New("stopped before the end; run it again to copy the rest")

// A Sink is where the records go: a table, or a typed folder.
type Sink interface {
	segment.Sink
	Prepare(ctx context.Context, src segment.Source) error
}

// Config is one call of the command.
type Config struct {
	Source *catalog.Catalog
	Sink   Sink
	Log    *slog.Logger

	// The source's segments are joined up to these limits. One that is larger is never split.
	MaxRows, MaxBytes int64

	MaxMemory int64 // for records that are read and not yet published
	SpillDir  string

	// Progress shows what count gives, until stop is called.
	Progress func(count func() runner.Counts) (stop func())
}

// A copier is what the topics of one call share.
type copier struct {
	Config
	spools *spool.Space
	slots  chan struct{} // has a token for each partition that is being worked on
	large  sync.Mutex    // is held while a segment with a large record is encoded

	read, segments, misfits, newFields atomic.Int64 // for the progress
}

// Run copies the topics of a listing of the source, and then writes to out what it copied of each.
// A topic that fails does not stop the others. It ends early when ctx is done.
func Run(ctx context.Context, cfg Config, listing *catalog.Listing, out io.Writer) error {
	spools, err := spool.NewSpace(cfg.MaxMemory, cfg.SpillDir)
	if err != nil {
		return err
	}
	// There are more slots than cores, since some are always waiting for a store or a commit.
	c := &copier{Config: cfg, spools: spools, slots: make(chan struct{}, runtime.GOMAXPROCS(0)+4)}
	if len(listing.Strays) > 0 {
		c.Log.Warn("files that are not named as segments are left out", "files", len(listing.Strays), "first", listing.Strays[0])
	}
	stopProgress := c.Progress(func() runner.Counts {
		return runner.Counts{Rows: c.read.Load(), Segments: c.segments.Load(), Errors: c.misfits.Load(), NewFields: c.newFields.Load()}
	})
	totals, errs := make([]topics.Total, len(listing.Folders)), make([]error, len(listing.Folders))
	var group errgroup.Group
	group.SetLimit(topicsAtOnce)
	for i, folder := range listing.Folders {
		group.Go(func() error {
			totals[i], errs[i] = c.copyTopic(ctx, folder)
			return nil
		})
	}
	_ = group.Wait() // The errors are kept by topic.
	stopProgress()

	var failures []error
	for i, folder := range listing.Folders {
		if errs[i] == nil || totals[i].Segments > 0 {
			_, err := fmt.Fprintf(out, "%s: %s\n", folder.Topic, runner.Amount(totals[i]))
			failures = append(failures, err)
		}
		if errs[i] != nil {
			failures = append(failures, fmt.Errorf("%s: %w", folder.Topic, errs[i]))
		}
	}
	return errors.Join(failures...)
}

// copyTopic stores nothing unless the footers show that every partition can be copied.
func (c *copier) copyTopic(ctx context.Context, folder *catalog.Folder) (total topics.Total, err error) {
	if len(folder.Chains) == 0 {
		return total, nil
	}
	src, err := c.sourceOf(ctx, folder)
	if err != nil {
		return total, orStopped(ctx, err)
	}
	var all []*partition
	busy := new(atomic.Int64)
	for _, chain := range folder.Chains {
		all = append(all, &partition{copier: c, chain: chain, src: src, busy: busy, mayWait: true})
	}
	if err := c.each(ctx, all, (*partition).survey); err != nil {
		return total, err
	}
	if err := c.retry(ctx, "preparing the destination", func() error { return c.Sink.Prepare(ctx, src) }); err != nil {
		return total, orStopped(ctx, err)
	}
	err = c.each(ctx, all, (*partition).copy)

	// These began with only tombstones or bad records, and the others have now given the topic its columns.
	var putOff []*partition
	for _, p := range all {
		if p.putOff {
			p.mayWait, putOff = false, append(putOff, p)
		}
	}
	if err == nil {
		err = c.each(ctx, putOff, (*partition).copy)
	}
	for _, p := range all {
		total.Rows, total.Segments = total.Rows+p.total.Rows, total.Segments+p.total.Segments
		total.Errors, total.NewFields = total.Errors+p.total.Errors, total.NewFields+p.total.NewFields
	}
	return total, err
}

// each works on the partitions side by side. One that fails does not stop the others.
// It gives the first error in full, since the rest mostly have the same cause.
func (c *copier) each(ctx context.Context, partitions []*partition, work func(*partition, context.Context) error) error {
	errs := make([]error, len(partitions))
	var wg sync.WaitGroup
	for i, p := range partitions {
		p.busy.Add(1) // Before the wait, so that the commit of a partition that gives up its slot waits for this one.
		p.takeSlot()
		wg.Go(func() {
			defer p.busy.Add(-1)
			defer p.giveSlot()
			if errs[i] = ctx.Err(); errs[i] == nil {
				errs[i] = work(p, ctx)
			}
		})
	}
	wg.Wait()
	var failed []int32
	for i, err := range errs {
		if err != nil {
			failed = append(failed, partitions[i].chain.Partition)
		}
	}
	err := orStopped(ctx, cmp.Or(errs...))
	if len(failed) > 1 && ctx.Err() == nil {
		return fmt.Errorf("%w (the first error of the partitions %v)", err, failed)
	}
	return err
}

// orStopped puts a signal in place of the error that it has caused.
func orStopped(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errStopped
	}
	return err
}
