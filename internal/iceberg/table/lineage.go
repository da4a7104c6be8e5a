package table

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// Check says why klease must not commit to a table, if it must not.
func Check(ctx context.Context, t *meta.Table) error {
	if err := checkLayout(t); err != nil {
		return err
	}
	return CheckLineage(ctx, t)
}

// CheckLineage makes sure that the current snapshot descends from klease's last. A rollback or a
// CREATE OR REPLACE drops rows and keeps the properties, so going on from those would leave the rows out.
func CheckLineage(ctx context.Context, t *meta.Table) error {
	ours, found, err := property[mark](t.Metadata, snapshotKey)
	if err != nil || !found {
		return err
	}
	kin, unknown := descends(t.Metadata, t.CurrentID, ours)
	// Where expiry has cut the line, earlier metadata files still have the missing snapshots.
	for _, earlier := range slices.Backward(t.MetadataLog) {
		if unknown == nil || !t.Files.Holds(earlier.File) {
			break
		}
		data, err := t.Files.Read(ctx, earlier.File)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if m, err := meta.Parse(data); err == nil {
			kin, unknown = descends(m, unknown, ours)
		}
	}
	if unknown != nil {
		if kin, err = hasFileOf(ctx, t, ours); err != nil {
			return err
		}
	}
	const goOn = "To go on with the rows that it has now, unset its property " + snapshotKey +
		". To store everything again, empty it and unset all its properties that start with klease., or use a new table"
	switch {
	case kin:
		return nil
	case unknown != nil:
		return chain.Permanentf("so much of its history has expired that klease cannot tell whether it was rolled back past klease's last snapshot, %d. %s", ours.ID, goOn)
	case t.Snapshot(ours.ID) != nil:
		return chain.Permanentf("it was rolled back or replaced, and may lack rows that klease had stored. To get them back, make snapshot %d the current one. %s", ours.ID, goOn)
	}
	return chain.Permanentf("it was rolled back or replaced, and may lack rows that klease had stored. %s", goOn)
}

// descends follows the parents of a snapshot, if there is one. If it comes to one that m does not have, it returns that one's ID.
func descends(m *meta.Metadata, id *int64, ours mark) (kin bool, unknown *int64) {
	if id == nil || *id == ours.ID {
		return id != nil, nil
	}
	for s := range m.Ancestry(m.Snapshot(*id)) {
		if id = s.Parent; id == nil || s.Sequence <= ours.Sequence {
			return false, nil
		}
		if *id == ours.ID || s.Sequence == ours.Sequence+1 { // Any other parent is older than ours.
			return *id == ours.ID, nil
		}
	}
	return false, id
}

// hasFileOf reports whether the table has a file with the snapshot's sequence number, which no other line of history can have.
// A compaction by Spark hands on the number of the snapshot that it began with.
func hasFileOf(ctx context.Context, t *meta.Table, ours mark) (bool, error) {
	for entry, err := range Live(ctx, t) {
		if err != nil || entry.SequenceNum() == ours.Sequence {
			return err == nil, err
		}
	}
	return false, nil
}
