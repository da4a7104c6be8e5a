package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/scan"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// rowsAtOnce is how many of a file's rows are accounted for under one hold of the lock.
const rowsAtOnce = 1024

type dataFile struct {
	ice.DataFile
	sequence int64
	byDay    bool
	deleted  set // positions

	posted bool // it has rows in a ledger
	failed bool
	wrong  []wrongRows
}

// wrongRows are those of a file that have the same fault.
type wrongRows struct {
	what  string
	n     int64
	first placed
}

// A placed row has a partition and an offset.
type placed struct {
	partition, offset int64
	offDay            bool
	digest            digest
}

func (f *dataFile) blame(row placed, what string) {
	i := slices.IndexFunc(f.wrong, func(w wrongRows) bool { return w.what == what })
	if i < 0 {
		i, f.wrong = len(f.wrong), append(f.wrong, wrongRows{what: what, first: row})
	}
	f.wrong[i].n++
}

func (c *tableCheck) readFiles(ctx context.Context) error {
	deletes, err := c.listFiles(ctx)
	if err != nil {
		return err
	}
	if err := c.applyDeletes(ctx, deletes); err != nil {
		return err
	}
	err = c.eachRow(ctx, c.files, c.account)
	for _, f := range c.files {
		for _, w := range f.wrong {
			what := fmt.Sprintf("has %s %s, the first at offset %d of partition %d", plural(w.n, "row"), w.what, w.first.offset, w.first.partition)
			if w.what == repeated && c.equality > 0 { // An update leaves the old row in its file.
				c.unchecked = append(c.unchecked, c.nameOf(f)+" "+what)
			} else {
				c.faults = append(c.faults, catalog.Faultf(c.nameOf(f), "%s", what))
			}
		}
	}
	return err
}

func (c *tableCheck) nameOf(f ice.DataFile) string {
	if inside, ok := strings.CutPrefix(meta.Canonical(f.FilePath()), meta.Canonical(c.t.Location)+"/"); ok {
		return c.name + "/" + inside
	}
	return f.FilePath()
}

// listFiles sets the data files, and returns those of position deletes.
func (c *tableCheck) listFiles(ctx context.Context) (deletes []*dataFile, _ error) {
	byDay := map[int32]bool{}
	for entry, err := range table.Live(ctx, c.t) {
		if err != nil {
			return nil, c.catalog.Unlisted(ctx, c.t, err)
		}
		f := &dataFile{DataFile: entry.DataFile(), sequence: entry.SequenceNum()}
		if _, known := byDay[f.SpecID()]; !known {
			spec, err := c.t.SpecOf(int(f.SpecID()))
			byDay[f.SpecID()] = err == nil && table.ByDay(c.t.Metadata, spec)
		}
		switch f.byDay = byDay[f.SpecID()]; {
		case f.ContentType() == ice.EntryContentEqDeletes:
			c.equality++
		case f.ContentType() == ice.EntryContentData && !c.maySelect(f):
		case f.FileFormat() != ice.ParquetFile:
			c.unread, c.unchecked = true, append(c.unchecked, fmt.Sprintf("%s is in the format %s, and klease reads only Parquet", c.nameOf(f), f.FileFormat()))
		case !c.t.Files.Holds(f.FilePath()):
			c.unread, c.unchecked = true, append(c.unchecked, c.nameOf(f)+" is outside its table's location, and klease reaches no further")
		case f.ContentType() == ice.EntryContentData:
			c.files = append(c.files, f)
		default:
			deletes = append(deletes, f)
		}
	}
	if c.equality > 0 {
		c.unchecked = append(c.unchecked, fmt.Sprintf("table %s has %s of equality deletes, which klease does not apply, so readers may see fewer rows; "+
			"a rewrite of the table's data files takes them in", c.name, plural(int64(c.equality), "file")))
	}
	// Reading them as they were added keeps few blocks of offsets open, and blames the later of two copies.
	slices.SortStableFunc(c.files, func(a, b *dataFile) int { return cmp.Compare(a.sequence, b.sequence) })
	c.fileCount = int64(len(c.files))
	return deletes, nil
}

// maySelect goes by the partitions that a file's manifest gives it.
func (c *tableCheck) maySelect(f ice.DataFile) bool {
	low, high := scan.Partitions(c.t.Schema, f)
	return c.Only.HasPartitionIn(low, high)
}

func (c *tableCheck) applyDeletes(ctx context.Context, deletes []*dataFile) error {
	byPath := map[string][]*dataFile{}
	for _, f := range c.files {
		byPath[f.FilePath()] = append(byPath[f.FilePath()], f)
	}
	for _, d := range deletes {
		err := scan.Deletes(ctx, c.t, d, func(path []byte, position int64) {
			for _, f := range byPath[string(path)] {
				if f.sequence <= d.sequence {
					f.deleted.add(position)
				}
			}
		})
		if err := c.explain(ctx, d, err); err != nil {
			return err
		}
	}
	return nil
}

// explain notes why a file could not be read. It returns an error only if the check cannot go on.
func (c *tableCheck) explain(ctx context.Context, f *dataFile, err error) error {
	if err == nil || ctx.Err() != nil || f.failed {
		return ctx.Err()
	}
	fault := catalog.Faultf(c.nameOf(f), "is not sound: %v", err)
	if errors.Is(err, fs.ErrNotExist) {
		if err := c.catalog.Needs(ctx, c.t, f.FilePath()); err != nil {
			return err
		}
		fault.What = "is missing"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.failed, c.unread, c.faults = true, true, append(c.faults, fault)
	return nil
}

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
	h, day := hasher{seed: c.seed}, table.DayOf(f)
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
	return scan.Rows(ctx, c.t, f, func(row *scan.Row) error {
		switch {
		case f.deleted.has(row.Position):
		case !row.Partition.Valid || !row.Offset.Valid:
			inserted++
		default:
			p := placed{partition: row.Partition.N, offset: row.Offset.N, offDay: f.byDay && dayOf(row) != day}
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
