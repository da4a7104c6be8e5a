package compact

import (
	"context"
	"errors"
	"slices"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// commit puts merged files in the place of their sources. It leaves out those that another program's work has overtaken.
func (m *merger) commit(ctx context.Context, w writer, step []*merge) (landed []*merge, _ error) {
	standing, edit, deletes := slices.Clone(step), editOf(step), newDeletes()
	c := table.Commit{Catalog: m.Catalog, Name: m.Name, Log: m.Log, Plan: func(t *meta.Table) (*table.Edit, error) {
		if err := m.checkTopic(t); err != nil {
			return nil, err
		}
		if !w.stillFits(t) {
			standing = nil
			return nil, nil
		}
		if err := deletes.include(ctx, t); err != nil {
			return nil, err
		}
		standing = slices.DeleteFunc(standing, func(f *merge) bool { return f.lacksColumnOf(t) || slices.ContainsFunc(f.sources, deletes.mayApplyTo) })
		if edit != nil && len(standing) < len(edit.Add) { // Otherwise it stays the same Edit, whose manifests need not be written again.
			edit = editOf(standing)
		}
		return edit, nil
	}}
	run := func(*meta.Table) error {
		_, err := c.Run(ctx)
		return err
	}
	err := m.read(ctx, run)
	for errors.Is(err, table.ErrFileGone) {
		err = m.read(ctx, func(t *meta.Table) error {
			whole, err := withAllSources(ctx, t, standing)
			if err == nil {
				standing = whole
			}
			return err
		})
		if err == nil {
			err = m.read(ctx, run)
		}
	}
	if err == nil {
		landed = standing
	}
	if !c.InDoubt {
		w.discard(ctx, slices.DeleteFunc(slices.Clone(step), func(f *merge) bool { return slices.Contains(landed, f) }))
	}
	return landed, err
}

// stillFits reports whether the writer's files can be added to the table as it is now.
func (w writer) stillFits(t *meta.Table) bool {
	return t.UUID == w.base.UUID && t.Location == w.base.Location && t.SpecID == w.base.SpecID &&
		(t.SchemaID == w.base.SchemaID || shapeOf(t.Schema).check(w.fields) == nil)
}

// lacksColumnOf reports whether a dropped column is back, as when an earlier schema is made the current one.
func (m *merge) lacksColumnOf(t *meta.Table) bool {
	for id := range m.omitted {
		if _, found := t.Schema.FindColumnName(id); found {
			return true
		}
	}
	return false
}

func editOf(merges []*merge) *table.Edit {
	if len(merges) == 0 {
		return nil
	}
	edit := new(table.Edit)
	for _, m := range merges {
		edit.Add = append(edit.Add, m.File)
		for _, s := range m.sources {
			edit.Remove = append(edit.Remove, s.File)
		}
	}
	return edit
}

// withAllSources is for merges whose commit missed a file. It returns fewer than it is given: those whose sources the table still has.
func withAllSources(ctx context.Context, t *meta.Table, merges []*merge) ([]*merge, error) {
	live := map[string]bool{}
	for entry, err := range table.Live(ctx, t) {
		if err != nil {
			return nil, err
		}
		live[entry.DataFile().FilePath()] = true
	}
	whole := slices.DeleteFunc(slices.Clone(merges), func(m *merge) bool {
		return slices.ContainsFunc(m.sources, func(s source) bool { return !live[s.Path] })
	})
	if len(whole) == len(merges) { // The file is back, or the table has it twice. The next pass starts afresh.
		return nil, nil
	}
	return whole, nil
}
