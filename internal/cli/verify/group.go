package verify

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/storage/layout"
)

// writers are the groups that write a store.
type writers struct {
	groups   []groups.Group
	outputID string // the store's; empty if no writer has needed one
	named    bool   // the one group was named, and is taken at its word
}

// findWriters returns the group that was named, or else all that we may see.
func (v *Verifier) findWriters(ctx context.Context, outputID string) (writers, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*catalog.RequestTimeout)
	defer cancel()
	found, err := groups.Read(ctx, v.Kafka, v.Group)
	return writers{found, outputID, v.Group != ""}, err
}

// outputID returns "" for a store that has none. One that is damaged is added to the report.
func (v *Verifier) outputID(ctx context.Context, report *Report) (string, error) {
	if v.Store == nil {
		return "", nil
	}
	f, err := v.Store.Open(ctx, layout.OutputFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	id, err := layout.ReadOutput(f, f.Size())
	if err != nil {
		report.faults = append(report.faults, catalog.Faultf(layout.OutputFile, "cannot be read: %v", err))
	}
	return id, f.Close()
}

// tablesID returns the ID by which a builder's commits name the tables, or "" if they have none.
func (v *Verifier) tablesID(ctx context.Context) (string, error) {
	id, err := v.Tables.ID(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return output.Shown(id), err
}

// of keeps the groups whose commits on a topic name the store.
func (w writers) of(topic string) writers {
	if !w.named {
		w.groups = slices.DeleteFunc(slices.Clone(w.groups), func(g groups.Group) bool { return w.outputID == "" || !g.Names(topic, w.outputID) })
	}
	return w
}

// committed returns the highest commit that was made for the store, or -1, and its group.
func (w writers) committed(topic string, partition int32) (highest int64, by string) {
	highest = -1
	for _, g := range w.groups {
		if at, id := g.Commit(topic, partition); at > highest && (id == w.outputID || id == "" && w.named) {
			highest, by = at, g.Name
		}
	}
	return highest, by
}

func (w writers) active() bool {
	return slices.ContainsFunc(w.groups, func(g groups.Group) bool { return g.Active })
}
