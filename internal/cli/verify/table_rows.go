package verify

import (
	"context"
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/iceberg/scan"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// rowsAtOnce is how many of a file's rows are accounted for under one hold of the lock.
const rowsAtOnce = 1024

// eachRow calls use, under the lock, for the selected rows that have not been deleted. It is given nil for one that is not from Kafka.
func (c *tableCheck) eachRow(ctx context.Context, files []*dataFile, use func(*dataFile, *placed)) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(min(2*runtime.GOMAXPROCS(0), maxChains))
	for _, f := range files {
		reads.Go(func() error { return c.explain(ctx, f, c.readFile(ctx, f, use)) })
	}
	return reads.Wait()
}

func (c *tableCheck) readFile(ctx context.Context, f *dataFile, use func(*dataFile, *placed)) error {
	h := hasher{seed: c.seed}
	var batch []placed
	var inserted int
	flush := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range batch {
			use(f, &batch[i])
		}
		for range inserted {
			use(f, nil)
		}
		batch, inserted = batch[:0], 0
	}
	defer flush()
	defer c.segments.Add(1)
	return scan.Rows(ctx, c.t, f.File, func(row *scan.Row) error {
		switch {
		case f.deleted.has(row.Position):
		case !row.Partition.Valid || !row.Offset.Valid:
			inserted++
		default:
			p := placed{partition: row.Partition.N, offset: row.Offset.N, offDay: f.byDay && dayOf(row) != f.day}
			if c.topic != nil {
				p.digest = h.digest(row)
			}
			if batch = append(batch, p); len(batch) == rowsAtOnce {
				flush()
			}
		}
		return nil
	})
}

func dayOf(row *scan.Row) table.Day {
	if !row.Micros.Valid {
		return table.NoDay
	}
	return table.DayAt(row.Micros.N)
}

// partitionOf returns nil for a row of one that has no chain, or is not selected.
func (c *tableCheck) partitionOf(row *placed) (_ *partition, selected bool) {
	if row.partition < 0 || row.partition > math.MaxInt32 {
		return nil, c.Only.HasAllPartitions()
	}
	return c.partitions[int32(row.partition)], c.Only.HasPartition(int32(row.partition))
}

const repeated = "that the table has twice"

func (c *tableCheck) account(f *dataFile, row *placed) {
	if row == nil {
		c.inserted, c.rowCount = c.inserted+1, c.rowCount+1
		return
	}
	p, selected := c.partitionOf(row)
	if !selected {
		return
	}
	c.rowCount++
	c.rows.Add(1)
	if row.offDay {
		f.blame(*row, "of another day than its own")
	}
	switch {
	case p == nil || row.offset < 0 || row.offset >= p.last.End:
		f.blame(*row, "beyond what klease has committed")
	case skips(p.skipped, row.offset):
		f.blame(*row, "at offsets that were skipped")
	case !p.have.add(row.offset):
		f.blame(*row, repeated)
	case c.topic != nil && row.offset >= p.from:
		p.ledger.addRow(row.offset, row.digest)
		p.posted, f.posted = p.posted+1, true
	}
}
