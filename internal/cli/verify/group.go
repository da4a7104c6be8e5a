package verify

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/internal/storage/layout"
)

// writers are the groups that write a store.
type writers struct {
	groups   []groups.Group
	outputID string // the store's; empty if no writer has needed one
	named    bool   // the one group was named, and is taken at its word
}

// findWriters returns the group that was named, or else all that we may see. A damaged ID is a *catalog.Fault.
func (v *Verifier) findWriters(ctx context.Context) (w writers, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*catalog.RequestTimeout)
	defer cancel()
	w.named = v.Group != ""
	if w.groups, err = groups.Read(ctx, v.Kafka, v.Group); err != nil {
		return w, err
	}
	f, err := v.Store.Open(ctx, layout.OutputFile)
	if errors.Is(err, fs.ErrNotExist) {
		return w, nil
	}
	if err != nil {
		return w, err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	if w.outputID, err = layout.ReadOutput(f, f.Size()); err != nil {
		return w, catalog.Faultf(layout.OutputFile, "cannot be read: %v", err)
	}
	return w, nil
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
