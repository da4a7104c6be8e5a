package iceberg

import (
	"context"

	"github.com/klease-io/klease/internal/iceberg/compact"
)

// Compacted counts what [Sink.Compact] did.
type Compacted struct {
	Merged  int // small files that were replaced
	Written int // files that took their place

	// LeftAlone counts the small files that klease does not merge: those that another program wrote
	// or has deleted rows from, those of an earlier partition spec, and damaged ones.
	LeftAlone int

	Orphans int    // files removed, which no snapshot had and which were over three days old
	Note    string // why orphans were not looked for, or were kept; usually empty
}

// Compact merges each day's small files in a topic's table, and removes old files that no commit took. It is safe beside
// writers and other programs, and may be stopped at any point. With an error it also returns what it had done by then.
//
// It waits for a catalog that is away. The files that it replaces stay until their snapshots expire.
func (s *Sink) Compact(ctx context.Context, topic string) (Compacted, error) {
	t := s.topic(topic)
	result, err := compact.Job{Catalog: t.view.patient(ctx, t.log), Name: t.view.name, Topic: topic, Log: t.log}.Run(ctx)
	return Compacted(result), t.fail(err)
}
