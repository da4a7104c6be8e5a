// Package compact merges a table's small files, and removes the files that no commit took.
//
//   - Readers see the same rows and values before and after, and a deleted row never comes back.
//   - It may run beside writers, other programs and itself, and may be killed at any point.
//   - A second run right after the first does nothing.
//   - Its memory depends on the number of files, and not on their sizes.
//   - A file is deleted only if it is sure that no snapshot has it, or ever will.
package compact

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// A Result is what was done. It is a segment/iceberg.Compacted, which explains the fields.
type Result struct {
	Merged, Written, LeftAlone, Orphans int
	Note                                string
}

// A Job is the compaction of one table.
type Job struct {
	Catalog meta.Catalog
	Name    string
	Topic   string // which the table must hold
	Log     *slog.Logger
}

// Run also returns, with an error, what it had done by then.
func (j Job) Run(ctx context.Context) (Result, error) {
	m := newMerger(j)
	err := m.run(ctx)
	result := m.result
	if err == nil && len(m.faults) == 0 { // In a damaged table, an orphan may be the only good copy of some rows.
		result.Orphans, result.Note, err = j.removeOrphans(ctx)
	}
	return result, errors.Join(append(m.faults, err)...)
}

func (j Job) load(ctx context.Context) (*meta.Table, error) {
	t, err := j.Catalog.Load(ctx, j.Name)
	if err != nil {
		return nil, err
	}
	if err := j.checkTopic(t); err != nil {
		return nil, err
	}
	return t, table.Check(ctx, t)
}

func (j Job) checkTopic(t *meta.Table) error {
	switch src, taken, err := table.SourceOf(t.Metadata); {
	case err != nil:
		return err
	case !taken:
		return chain.Permanentf("klease has not written to it, and compacts only its own tables")
	case src.Topic != j.Topic:
		return chain.Permanentf("it holds topic %q, not %q", src.Topic, j.Topic)
	}
	return nil
}

// maxRestarts ends the reading of a table whose snapshots expire faster than they can be read.
const maxRestarts = 100

// read calls do with the table as it is now. If do misses a file, which a commit may have expired meanwhile, it starts again.
func (j Job) read(ctx context.Context, do func(*meta.Table) error) error {
	var before *meta.Table
	var failure error
	for range maxRestarts {
		t, err := j.load(ctx)
		if err != nil {
			return err
		}
		if before != nil && t.File == before.File && t.LastSequence == before.LastSequence {
			break
		}
		if before, failure = t, do(t); !errors.Is(failure, fs.ErrNotExist) {
			break
		}
	}
	return failure
}
