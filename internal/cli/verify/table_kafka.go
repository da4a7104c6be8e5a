package verify

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
)

// compare takes Kafka's records out of the ledgers, into which the rows have gone.
func (c *tableCheck) compare(ctx context.Context) error {
	reads, readCtx := errgroup.WithContext(ctx)
	reads.SetLimit(min(2*runtime.GOMAXPROCS(0), maxChains))
	for _, p := range c.partitions {
		reads.Go(func() error { return c.readLog(readCtx, p) })
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	// Rows whose records Kafka no longer has are still in the ledgers, and only their files have their hashes.
	if slices.ContainsFunc(c.inOrder(), func(p *partition) bool { return !p.cutShort && p.settled.size < p.posted }) {
		again := slices.DeleteFunc(slices.Clone(c.files), func(f *dataFile) bool { return !f.posted })
		if err := c.eachRow(ctx, again, c.settle); err != nil {
			return err
		}
	}
	for _, p := range c.inOrder() {
		id := p.last.Partition
		if p.cutShort {
			c.faultf("reaches past the end of Kafka's log in partition %d, which may have been truncated", id)
			continue
		}
		if p.extra.n > 0 && !c.topic.policyHidden {
			c.faultf("has %s in partition %d where Kafka has no committed record, the first at offset %d", plural(p.extra.n, "row"), id, p.extra.first)
		}
		// A file that failed only at its second reading has left rows in the ledger, and is a fault already.
		if where := p.ledger.difference(p.last.End); where != "" && p.settled.size == p.posted {
			c.faultf("differs from Kafka in partition %d %s", id, where)
		}
	}
	return nil
}

func (c *tableCheck) readLog(ctx context.Context, p *partition) error {
	log, h := c.topic.reader(p.last.Partition), hasher{seed: c.seed}
	log.seek(p.from)
	for skipped := p.skipped; ; {
		r, err := log.peek(ctx, p.last.End)
		if p.cutShort = errors.Is(err, errPastEnd); p.cutShort {
			return nil
		}
		if p.logStart = log.start; r == nil {
			return err
		}
		for len(skipped) > 0 && skipped[0].End <= r.Offset {
			skipped = skipped[1:]
		}
		switch {
		case len(skipped) > 0 && skipped[0].Start <= r.Offset:
			log.seek(skipped[0].End)
			continue
		case p.have.has(r.Offset):
			p.ledger.takeRecord(&h, r)
			p.settled.add(r.Offset)
			p.compared++
		case !skips(p.joined, r.Offset):
			p.lacking.add(r.Offset)
		}
		log.drop()
	}
}

// settle takes a row that has no record out of its ledger.
func (c *tableCheck) settle(_ *dataFile, row *placed) {
	if row == nil {
		return
	}
	p, _ := c.partitionOf(row)
	if p == nil || p.cutShort || row.offset < p.from || !p.have.has(row.offset) || !p.settled.add(row.offset) {
		return
	}
	p.ledger.takeRow(row.offset, row.digest)
	if row.offset >= p.logStart && !c.topic.compacted {
		p.extra.add(row.offset)
	}
}

// checkGroup needs commits that were read before the table was. A running writer then cannot be ahead of it.
func (c *tableCheck) checkGroup(ctx context.Context, all writers) error {
	f := &folder{topic: c.topic}
	for _, p := range c.inOrder() {
		f.chains = append(f.chains, &chain{Chain: &catalog.Chain{Partition: p.last.Partition}, end: p.last.End, endIsKnown: true})
	}
	e := ends{Verifier: c.Verifier, folder: f, writers: all.of(c.topic.Topic), began: c.earliest()}
	e.noteGroups()
	for _, id := range c.topic.Partitions {
		if !c.Only.HasPartition(id) {
			continue
		}
		what, err := e.doubt(ctx, id)
		if err != nil {
			return err
		}
		if what != "" {
			c.faultf("partition %d %s", id, what)
		}
	}
	c.lines = append(c.lines, f.notes...)
	return nil
}

// earliest returns the first time at which the table is known to have been there.
func (c *tableCheck) earliest() time.Time {
	millis := c.t.LastUpdated
	for _, s := range c.t.Snapshots {
		millis = min(millis, s.Time)
	}
	for _, m := range c.t.MetadataLog {
		millis = min(millis, m.Time)
	}
	return time.UnixMilli(millis)
}
