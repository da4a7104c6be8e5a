package iceberg

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/tally"
)

// A staged segment has its files in the table's folder, where no reader finds them until they are committed.
type staged struct {
	info  chain.Info
	base  *meta.Table // as it was when they were written
	files []table.File

	columns rows.Table        // that they were written with
	altered map[string]string // nil if those are base's; else the properties that come with them
}

func columnsOf(t *meta.Table) rows.Table {
	return rows.Table{Schema: t.Schema, LastID: t.LastColumnID, Properties: t.Properties}
}

func (s *staged) write(ctx context.Context, encoder *rows.Encoder, records iter.Seq2[*kgo.Record, error]) error {
	days, err := countDays(records, s.base.Spec.NumFields() > 0)
	if err != nil || len(days.sizes) == 0 {
		return unencodable(err)
	}
	_, told := tally.In(ctx)
	told.FirstValues = table.RowsAdded(s.base.Metadata) == 0 || !slices.ContainsFunc(s.base.Schema.Fields(), isOfValue)
	segment, err := encoder.Learn(ctx, s.info.Topic, records)
	if err == nil {
		err = s.fit(segment)
	}
	if err != nil {
		return unencodable(err)
	}
	err = days.each(func(day table.Day, records iter.Seq2[*kgo.Record, error]) (err error) {
		f := table.File{Path: table.NewDataPath(s.base, day), Day: day, Begun: time.Now()}
		f.Size, err = s.base.Files.Create(ctx, f.Path, func(w io.Writer) (err error) {
			f.File, err = segment.Write(ctx, s.columns, w, records)
			return err
		})
		if err == nil {
			s.files = append(s.files, f)
		}
		return err
	})
	if err != nil {
		return err
	}
	return unencodable(segment.Finish(ctx))
}

func isOfValue(f ice.NestedField) bool { return !strings.HasPrefix(f.Name, "kafka_") }

func unencodable(err error) error {
	if err == nil {
		return nil
	}
	return chain.EncodeError{Err: err}
}

// fit works out the columns that the records need.
func (s *staged) fit(segment *rows.Segment) error {
	for {
		next, changed, err := segment.Fit(s.columns)
		if err != nil || !changed {
			return err
		}
		s.altered = merged(s.altered, next.Properties)
		s.columns = rows.Table{Schema: next.Schema, LastID: next.LastID, Properties: merged(s.base.Properties, s.altered)}
	}
}

func merged(a, b map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// sameColumns reports whether the same fields go into the same columns.
func sameColumns(a, b rows.Table) bool {
	const fieldsKey = "klease.fields"
	return a.LastID == b.LastID && a.Properties[fieldsKey] == b.Properties[fieldsKey] && a.Schema.Equals(b.Schema)
}

var errOutdated = errors.New("its columns or its layout were changed while a segment was written")

// checkFits says why the segment cannot be committed to a table now. Columns may have been added, widened or renamed since it was written.
func (s *staged) checkFits(t *meta.Table) error {
	if err := checkSource(t, s.info.Source()); err != nil {
		return err
	}
	if err := checkFollows(t, s.info); err != nil {
		return err
	}
	if t.UUID != s.base.UUID || t.SpecID != s.base.SpecID || t.Location != s.base.Location {
		return errOutdated
	}
	if s.altered == nil && t.SchemaID == s.base.SchemaID {
		return nil
	}
	for _, id := range s.columns.Schema.FieldIDs() {
		if _, found := t.Schema.FindColumnName(id); !found { // Its values would be in no column.
			return errOutdated
		}
	}
	return nil
}

// discard deletes the files of a segment that is sure not to be in the table. Compaction removes any that are left.
func (s *staged) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, f := range s.files {
		if s.base.Files.Delete(ctx, f.Path) != nil {
			return
		}
	}
}
