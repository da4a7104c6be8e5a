package iceberg

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/tally"
)

// A topic takes segments to one table.
type topic struct {
	view    *view
	commits *commits
	encoder *rows.Encoder
	codec   string
	log     *slog.Logger

	mayCommit atomic.Bool // the catalog has not denied it
}

func (t *topic) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("iceberg: table %q: %w", t.view.name, err)
}

// open returns the table, which it creates if need be.
func (t *topic) open(ctx context.Context, src chain.Source) (*meta.Table, error) {
	current, err := t.view.current(ctx)
	if current == nil && err == nil {
		_, err = t.view.Create(ctx, t.view.name, table.Define(src, t.encoder.Initial(), t.codec))
		if err == nil || errors.Is(err, meta.ErrConflict) {
			current, err = t.view.current(ctx)
		}
		if current == nil && err == nil {
			err = errors.New("it can be neither found nor created; does a view have its name?")
		}
	}
	if err != nil {
		return nil, err
	}
	return current, t.check(current, src)
}

// check says why the topic's records cannot go into a table.
func (t *topic) check(current *meta.Table, src chain.Source) error {
	if err := checkSource(current, src); err != nil {
		return err
	}
	if err := t.encoder.Check(columnsOf(current)); err != nil {
		return chain.Permanentf("%w", err)
	}
	return nil
}

func checkSource(current *meta.Table, src chain.Source) error {
	stored, taken, err := table.SourceOf(current.Metadata)
	if err != nil || !taken {
		return err
	}
	if err := chain.Differs(src, stored); err != nil {
		return chain.Permanentf("it %w; name another table with --table %s=NAME (Config.Tables)", err, src.Topic)
	}
	return nil
}

// checkFollows gives ErrConflict unless a segment starts where its chain ends.
func checkFollows(current *meta.Table, info chain.Info) error {
	last, exists, err := table.Last(current.Metadata, info.Partition)
	if err == nil && exists && last.End != info.Start {
		return chain.ErrConflict
	}
	return err
}

func (t *topic) publish(ctx context.Context, info chain.Info, records iter.Seq2[*kgo.Record, error]) error {
	defer t.commits.expect()()
	ctx, told := tally.In(ctx)
	var s *staged
	for stands := false; !stands; {
		current, err := t.open(ctx, info.Source())
		if err == nil {
			err = checkFollows(current, info)
		}
		if err != nil {
			return err
		}
		s = &staged{info: info, base: current, columns: columnsOf(current)}
		if err = s.write(ctx, t.encoder, records); err == nil {
			stands, err = t.alter(ctx, s)
		}
		if !stands {
			s.discard(ctx)
		}
		if err != nil {
			return err
		}
	}
	s.info.Errors, s.info.NewFields = told.Errors, told.NewFields
	queue := tally.QueueOf(ctx)
	queue.Encoded()
	return t.commits.add(ctx, s, queue.Length)
}

// alter gives the table the columns that a segment's files were written with. That comes after the writing, so that a wrong
// schema leaves no columns behind. If a rival has changed them otherwise meanwhile, the files do not stand, and must be written again.
func (t *topic) alter(ctx context.Context, s *staged) (stands bool, _ error) {
	if s.altered == nil {
		return true, nil
	}
	release, err := t.commits.takeLead(ctx) // The other partitions are likely to want the same change.
	if err != nil {
		return false, err
	}
	defer release()
	commit := table.Commit{Catalog: t.view.patient(ctx, t.log), Name: t.view.name, Log: t.log, Plan: func(current *meta.Table) (*table.Edit, error) {
		if err := checkSource(current, s.info.Source()); err != nil {
			return nil, err
		}
		if stands = sameColumns(s.columns, columnsOf(current)); stands || !sameColumns(columnsOf(s.base), columnsOf(current)) {
			return nil, nil
		}
		stands = true
		edit := &table.Edit{Properties: merged(table.Take(s.info.Source()), s.altered), LastColumnID: s.columns.LastID}
		if !s.columns.Schema.Equals(current.Schema) {
			edit.Schema = s.columns.Schema
		}
		return edit, nil
	}}
	_, err = commit.Run(ctx)
	return stands && err == nil, err
}
