package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/scan"
	"github.com/klease-io/klease/internal/iceberg/table"
)

type dataFile struct {
	*scan.File
	sequence int64
	byDay    bool
	day      table.Day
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

func (c *tableCheck) nameOf(f *dataFile) string {
	if inside, ok := strings.CutPrefix(meta.Canonical(f.Path), meta.Canonical(c.t.Location)+"/"); ok {
		return c.name + "/" + inside
	}
	return f.Path
}

// listFiles sets the data files, and returns those of position deletes.
func (c *tableCheck) listFiles(ctx context.Context) (deletes []*dataFile, _ error) {
	byDay := map[int32]bool{}
	for entry, err := range table.Live(ctx, c.t) {
		if err != nil {
			return nil, c.catalog.Unlisted(ctx, c.t, err)
		}
		listed := entry.DataFile()
		if _, known := byDay[listed.SpecID()]; !known {
			spec, err := c.t.SpecOf(int(listed.SpecID()))
			byDay[listed.SpecID()] = err == nil && table.ByDay(c.t.Metadata, spec)
		}
		f := &dataFile{File: scan.FileOf(c.t.Schema, listed), sequence: entry.SequenceNum(), byDay: byDay[listed.SpecID()], day: table.DayOf(listed)}
		isData := listed.ContentType() == ice.EntryContentData
		if isData {
			c.listedRows += listed.Count()
		}
		switch {
		case listed.ContentType() == ice.EntryContentEqDeletes:
			c.equality++
		case isData && !c.Only.HasPartitionIn(f.Partitions()):
		case !strings.EqualFold(string(listed.FileFormat()), string(ice.ParquetFile)): // DuckDB writes it in lower case.
			c.unread, c.unchecked = true, append(c.unchecked, fmt.Sprintf("%s is in the format %s, and klease reads only Parquet", c.nameOf(f), listed.FileFormat()))
		case !c.t.Files.Holds(f.Path):
			c.unread, c.unchecked = true, append(c.unchecked, c.nameOf(f)+" is outside its table's location, and klease reaches no further")
		case isData:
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

func (c *tableCheck) applyDeletes(ctx context.Context, deletes []*dataFile) error {
	byPath := map[string][]*dataFile{}
	for _, f := range c.files {
		byPath[f.Path] = append(byPath[f.Path], f)
	}
	for _, d := range deletes {
		err := scan.Deletes(ctx, c.t, d.File, func(path []byte, position int64) {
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
		if err := c.catalog.Needs(ctx, c.t, f.Path); err != nil {
			return err
		}
		fault.What = "is missing"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.failed, c.unread, c.faults = true, true, append(c.faults, fault)
	return nil
}
