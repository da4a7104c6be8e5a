package ls

import (
	"context"
	"errors"
	"maps"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// A Table is what a table's metadata and manifests say. Its counts are of all partitions, since a file may have rows of several.
type Table struct {
	Name, Topic        string
	Rows, Files, Bytes int64       // of its data files
	Deletes            int64       // the entries of its delete files, which readers apply to those rows
	Days               []table.Day // that have a file, in order
	Partitions         []Partition // of which only End, Last, Skipped and Lag are known
}

func sumUpTable(ctx context.Context, c *catalog.Catalog, kafka *kgo.Client, listed *catalog.Table) (sum *Table, _ error) {
	var unsound error
	err := c.Read(ctx, listed, func(t *meta.Table) error {
		if t.FormatVersion != meta.FormatVersion {
			return catalog.TableFaultf(t.Name, "has format version %d, and klease reads only version %d", t.FormatVersion, meta.FormatVersion)
		}
		sum = &Table{Name: t.Name, Topic: listed.Source.Topic}
		if err := sum.addFiles(ctx, t); err != nil {
			return c.Unlisted(ctx, t, err)
		}
		if unsound = table.CheckLineage(ctx, t); unsound != nil { // The partitions' ends would claim rows that it may not have.
			unsound = catalog.TableFaultf(t.Name, "cannot be written to: %v", unsound)
		}
		return sum.addPartitions(t, &c.Only)
	})
	if err != nil {
		return nil, err
	}
	if kafka != nil {
		var log *catalog.Log
		if log, err = catalog.FindLog(ctx, kafka, "table "+listed.Name, listed.Source); err == nil {
			sum.Partitions, err = lagBehind(ctx, log, &c.Only, sum.Partitions)
		}
	}
	return sum, errors.Join(unsound, err)
}

func (s *Table) addFiles(ctx context.Context, t *meta.Table) error {
	byDay, days := map[int32]bool{}, map[table.Day]bool{}
	for entry, err := range table.Live(ctx, t) {
		if err != nil {
			return err
		}
		f := entry.DataFile()
		if f.ContentType() != ice.EntryContentData {
			s.Deletes += f.Count()
			continue
		}
		s.Rows, s.Files, s.Bytes = s.Rows+f.Count(), s.Files+1, s.Bytes+f.FileSizeBytes()
		if _, known := byDay[f.SpecID()]; !known {
			spec, err := t.SpecOf(int(f.SpecID()))
			byDay[f.SpecID()] = err == nil && table.ByDay(t.Metadata, spec)
		}
		if day := table.DayOf(f); byDay[f.SpecID()] && day != table.NoDay {
			days[day] = true
		}
	}
	s.Days = slices.Sorted(maps.Keys(days))
	return nil
}

func (s *Table) addPartitions(t *meta.Table, only *catalog.Selection) error {
	for _, id := range table.Partitions(t.Metadata) {
		if !only.HasPartition(id) {
			continue
		}
		last, _, err := table.Last(t.Metadata, id)
		if err != nil {
			return catalog.TableFaultf(t.Name, "cannot be read: %v", err)
		}
		p := Partition{Topic: s.Topic, Partition: id, End: last.End, Skipped: slices.Concat(last.SkippedBefore, last.Skipped)}
		if last.Rows > 0 {
			p.Last = &last.LastTimestamp
		}
		s.Partitions = append(s.Partitions, p)
	}
	return nil
}
