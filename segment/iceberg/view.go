package iceberg

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/tally"
)

// A view reads one table for all of a topic's partitions. It is the catalog for that table's commits too,
// so that nothing is ever done with a table that has taken the place of the one that it knew.
type view struct {
	meta.Catalog
	name string

	// known is the table's UUID, once it has been seen to have a segment. Until then nothing is lost if it is dropped.
	known atomic.Pointer[string]

	// Those who ask at once share a read. asked counts the questions, and waiting those that have no answer yet.
	asked, waiting atomic.Int64
	turn           chan struct{} // guards the fields below, and is held across a read
	answered       int64         // the questions up to this one were asked before latest was read
	latest         *meta.Table   // nil while nobody waits, since a process may have many tables
}

func newView(catalog meta.Catalog, name string) *view {
	return &view{Catalog: catalog, name: name, turn: make(chan struct{}, 1)}
}

// Load refuses a table that has lost klease's properties, or is another one. It would look like a new table,
// and the partitions that are being read would go on in it from the middle.
func (v *view) Load(ctx context.Context, name string) (*meta.Table, error) {
	known := v.known.Load()
	t, err := v.Catalog.Load(ctx, name)
	if err != nil && !errors.Is(err, meta.ErrNoTable) {
		return nil, err
	}
	if begun := err == nil && v.learn(t); known != nil && (!begun || t.UUID != *known) {
		return nil, chain.Permanentf("it was dropped or replaced while klease wrote to it; start klease again to go on with what is there now")
	}
	return t, err
}

func (v *view) Commit(ctx context.Context, base *meta.Table, c meta.Change) (*meta.Table, error) {
	t, err := v.Catalog.Commit(ctx, base, c)
	if err == nil {
		v.learn(t)
	}
	return t, err
}

// patient returns the catalog for work that has files at stake, and so waits while it is away.
func (v *view) patient(ctx context.Context, log *slog.Logger) meta.Catalog {
	return meta.Patient{Catalog: v, Away: func(err error) {
		log.Warn("waiting for the catalog", "table", v.name, "error", err)
		tally.QueueOf(ctx).Away(err)
	}}
}

// learn reports whether the table has a segment.
func (v *view) learn(t *meta.Table) (begun bool) {
	if begun = len(table.Partitions(t.Metadata)) > 0; begun {
		v.known.CompareAndSwap(nil, new(t.UUID))
	}
	return begun
}

// current returns the table as it was at some time during the call, or nil if there is none. It has passed table.Check.
func (v *view) current(ctx context.Context) (t *meta.Table, err error) {
	question := v.asked.Add(1)
	v.waiting.Add(1)
	select {
	case v.turn <- struct{}{}:
	case <-ctx.Done():
		v.waiting.Add(-1)
		return nil, ctx.Err()
	}
	defer func() {
		if v.latest = t; v.waiting.Add(-1) == 0 {
			v.latest = nil
		}
		<-v.turn
	}()
	if v.latest != nil && question <= v.answered {
		return v.latest, nil
	}
	v.answered = v.asked.Load()
	if t, err = v.Load(ctx, v.name); err == nil {
		err = table.Check(ctx, t)
	}
	switch {
	case errors.Is(err, meta.ErrNoTable):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return t, nil
}
