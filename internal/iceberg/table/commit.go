package table

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// A Commit makes one Edit to a table, and tries again while other writers come first.
type Commit struct {
	Catalog meta.Catalog
	Name    string
	Log     *slog.Logger
	Pace    Pace // which a writer hands on from one Commit to the next

	// Plan is called before each try with the table as it is then, which has passed [Check]. It returns nil if there is nothing to do.
	// If it returns the same Edit as before, unchanged, the manifests of the try that lost are used again.
	Plan func(*meta.Table) (*Edit, error)

	// InDoubt is set while an Edit that was sent is not known to have failed. Its files must then be left alone, even if Plan
	// can no longer use them: it may yet land, or it may have landed in a snapshot that has expired since.
	InDoubt bool
}

// Run returns the table once it has Plan's last Edit, or as it was when Plan had none.
func (c *Commit) Run(ctx context.Context) (*meta.Table, error) {
	var lost *draft // the last try, if it is sure to have failed
	defer func() { lost.discard(ctx) }()
	t, err := c.load(ctx)
	for losses, oddities := 1, 0; err == nil; losses++ {
		var edit *Edit
		if err = Check(ctx, t); err == nil {
			edit, err = c.Plan(t)
		}
		if err != nil || edit == nil {
			return t, err
		}
		began, d := time.Now(), newDraft(t)
		d.follow(lost, edit)
		next, sent, failure := c.try(ctx, d, edit)
		lost.discard(ctx)
		lost, d.lost = nil, nil
		if failure == nil {
			c.Pace.won(time.Since(began))
			return next, nil
		}
		doubted := c.InDoubt
		c.InDoubt = c.InDoubt || sent
		c.Pace.lose(time.Since(began), losses)

		// No error is believed until the table has been read. A commit that landed and was sent again is refused as a conflict.
		if next, err = c.load(ctx); err != nil {
			break
		}
		if next.Snapshot(d.snapshot.ID) != nil {
			return next, CheckLineage(ctx, next)
		}
		if !sent || slices.ContainsFunc(next.Snapshots, func(s *meta.Snapshot) bool { return s.Sequence == d.snapshot.Sequence }) {
			c.InDoubt = doubted // Another snapshot has its sequence number, so it has not landed and never will.
			lost = d
		}
		// A rival can also cause other errors, as by expiring a manifest. But it must not hide a lasting one for ever.
		moved, conflict := next.File != t.File || next.LastSequence != t.LastSequence, errors.Is(failure, meta.ErrConflict)
		if !moved || !conflict {
			if oddities++; oddities > 3 || !moved && !conflict || errors.Is(failure, ErrFileGone) {
				return nil, failure
			}
		}
		c.Log.Debug("lost a commit to another writer", "table", c.Name)
		t = next
	}
	return nil, err
}

func (c *Commit) load(ctx context.Context) (*meta.Table, error) {
	if err := backoff.Sleep(ctx, time.Until(c.Pace.next)); err != nil {
		return nil, err
	}
	return c.Catalog.Load(ctx, c.Name)
}

// try reports whether the commit was sent.
func (c *Commit) try(ctx context.Context, d *draft, edit *Edit) (_ *meta.Table, sent bool, _ error) {
	change, err := d.write(ctx, edit)
	if err != nil {
		return nil, false, err
	}
	next, err := c.Catalog.Commit(ctx, d.base, change)
	if err != nil {
		return nil, true, err
	}
	if err := deleteExpired(ctx, d.base, next, change.Expire); err != nil {
		c.Log.Debug("could not delete the files of expired snapshots; compaction will", "table", c.Name, "error", err)
	}
	return next, true, nil
}
