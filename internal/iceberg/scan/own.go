package scan

import (
	"context"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

func readOwn(ctx context.Context, f *parquetfile.File, each func(run) error) error {
	for batch, err := range f.Batches(ctx, parquetfile.MaxSparseEntries) {
		if err == nil {
			err = each(ownRun{batch})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// An ownRun is a batch of a file that klease wrote.
type ownRun struct{ batch *columns.Batch }

func (r ownRun) rows() int64 { return int64(r.batch.Rows()) }

func (r ownRun) leaf(field ice.NestedField) leaf {
	if c := findOwn(r.batch.Columns, field); c != nil && len(c.Children) == 0 {
		return c
	}
	return nil
}

func (r ownRun) pairs(column, key, value ice.NestedField) (list, leaf, leaf) {
	c := findOwn(r.batch.Columns, column)
	if c == nil || c.Field.Type != columns.List {
		return nil, nil, nil
	}
	keys, values := findOwn(c.Children[0].Children, key), findOwn(c.Children[0].Children, value)
	if keys == nil || values == nil {
		return nil, nil, nil
	}
	return c, keys, values
}

func findOwn(among []*columns.Column, field ice.NestedField) *columns.Column {
	for _, c := range among {
		if matches(c.Field.ID, c.Field.Name, field) {
			return c
		}
	}
	return nil
}
