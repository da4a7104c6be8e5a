package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	kchain "github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// A tableCheck is one reading of a table, at the snapshot that was current when it began.
type tableCheck struct {
	*Verifier
	t     *meta.Table
	topic *kafkaTopic // nil with no Kafka
	seed  maphash.Seed

	files      []*dataFile
	partitions map[int32]*partition // those that are selected and have a chain
	listedRows int64                // in all the data files, by their manifests
	equality   int                  // files that delete rows by their values

	mu sync.Mutex // guards the findings and the partitions' rows while files are read
	findings
}

// findings are what is left of a tableCheck for the report.
type findings struct {
	name                string
	lines               []string
	faults              []*catalog.Fault
	unchecked           []string
	rowCount, fileCount int64
	inserted            int64 // rows with no partition or no offset
	missing             int64 // rows that another program may have deleted
	unread              bool  // a file was not read to its end, so nothing can be said of what the table lacks
}

// A partition is one chain's rows in a table.
type partition struct {
	last    kchain.Info
	skipped []kchain.Range // with no row in them
	joined  []kchain.Range // at most one, which stands for old skipped ranges and for the rows between those
	have    set

	// The rest is for the comparison with Kafka.
	from     int64 // the log's start before the files were read; earlier rows are not in the ledger
	ledger   ledger
	posted   int64 // rows that were added to the ledger
	settled  set   // those that have been taken out again
	compared int64
	logStart int64
	cutShort bool   // the log ends before the chain
	lacking  counts // records that have no row
	extra    counts // rows that have no record, though retention has not reached them
}

// counts says how many offsets there are of some kind, and which is the lowest.
type counts struct{ n, first int64 }

func (c *counts) add(offset int64) {
	if c.n++; c.n == 1 || offset < c.first {
		c.first = offset
	}
}

// checkTable begins again when files that it needs have expired.
func (v *Verifier) checkTable(ctx context.Context, listed *catalog.Table, all writers) (found findings, _ error) {
	err := v.catalog.Read(ctx, listed, func(t *meta.Table) error {
		c := &tableCheck{Verifier: v, t: t, seed: maphash.MakeSeed(), partitions: map[int32]*partition{}, findings: findings{name: listed.Name}}
		err := c.run(ctx, listed, all)
		found = c.findings
		return err
	})
	if fault, ok := errors.AsType[*catalog.Fault](err); ok && ctx.Err() == nil {
		found.name, found.faults, err = listed.Name, append(found.faults, fault), nil
	}
	return found, err
}

func (c *tableCheck) run(ctx context.Context, listed *catalog.Table, all writers) error {
	if err := c.checkMetadata(ctx); err != nil || c.t.FormatVersion != meta.FormatVersion {
		return err
	}
	if err := c.findPartitions(ctx, listed); err != nil {
		return err
	}
	if err := c.readFiles(ctx); err != nil {
		return err
	}
	if c.topic != nil {
		if err := c.compare(ctx); err != nil {
			return err
		}
	}
	c.describe(listed)
	c.checkCount()
	if c.topic == nil {
		return nil
	}
	return c.checkGroup(ctx, all)
}

func (c *tableCheck) faultf(format string, args ...any) {
	c.faults = append(c.faults, catalog.TableFaultf(c.name, format, args...))
}

func (c *tableCheck) notef(format string, args ...any) {
	c.lines = append(c.lines, "table "+c.name+" "+fmt.Sprintf(format, args...))
}

func (c *tableCheck) findPartitions(ctx context.Context, listed *catalog.Table) (err error) {
	var bounds map[int32]catalog.Bounds
	if c.Kafka != nil {
		c.topic, err = describe(ctx, c.Kafka, "table "+c.name, listed.Source)
		if fault, ok := errors.AsType[*catalog.Fault](err); ok { // The files can still be checked by themselves.
			c.faults = append(c.faults, fault)
		} else if err != nil {
			return err
		} else {
			bounds = c.topic.Bounds(ctx)
		}
	}
	for _, id := range table.Partitions(c.t.Metadata) {
		if !c.Only.HasPartition(id) {
			continue
		}
		last, _, err := table.Last(c.t.Metadata, id)
		if err != nil {
			return catalog.TableFaultf(c.name, "cannot be read: %v", err)
		}
		if err := kchain.Differs(listed.Source, last.Source()); err != nil {
			c.faultf("has a partition, %d, that %v", id, err)
		}
		p := &partition{last: last, skipped: slices.Concat(last.SkippedBefore, last.Skipped), from: max(0, bounds[id].Start)}
		// If there is no room for one more range, the oldest may have been joined.
		if more := kchain.SkippedUpTo(kchain.Info{SkippedBefore: last.SkippedBefore, Skipped: make([]kchain.Range, 1)}); len(more) == len(last.SkippedBefore) {
			p.joined, p.skipped = p.skipped[:1], p.skipped[1:]
		}
		c.partitions[id] = p
	}
	return nil
}

func (c *tableCheck) inOrder() []*partition {
	var all []*partition
	for _, id := range slices.Sorted(maps.Keys(c.partitions)) {
		all = append(all, c.partitions[id])
	}
	return all
}

func (c *tableCheck) describe(listed *catalog.Table) {
	c.notef("of topic %s: %s", listed.Source.Topic, rowsIn(c.rowCount, c.fileCount))
	for _, p := range c.inOrder() {
		line := fmt.Sprintf("partition %d: offsets through %d, %s", p.last.Partition, p.last.End-1, plural(p.have.size, "row"))
		if c.topic != nil && !p.cutShort {
			line += fmt.Sprintf(", %d of them still in Kafka", p.compared)
			if p.ledger.difference(p.last.End) == "" {
				line += andTheSame(p.ledger.valueOmitted.size > 0)
			}
		}
		c.notef("%s", line)
		for _, s := range p.joined {
			c.lines = append(c.lines, fmt.Sprintf("  skipped some of the offsets %d through %d, and no longer knows which", s.Start, s.End-1))
		}
		for _, s := range p.skipped {
			c.lines = append(c.lines, fmt.Sprintf("  skipped offsets %d through %d", s.Start, s.End-1))
		}
		if p.extra.n > 0 && c.topic.policyHidden {
			c.lines = append(c.lines, unexplained(p.extra.n))
		}
	}
	if c.inserted > 0 {
		c.notef("has %s with no Kafka partition or offset, which another program has inserted", plural(c.inserted, "row"))
	}
}
