// Package ingest sets up the pool and the segment builder of the commands "run" and "worker", and takes them down again.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/klease-io/klease/internal/cli/format"
	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/internal/cli/shutdown"
	"github.com/klease-io/klease/internal/cli/status"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/settings"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// Config is what run and worker both need to store records.
type Config struct {
	Settings *settings.Settings
	Pool     pool.Config    // only its limits
	Segments segment.Config // but for where they go
	Output   Output
	Start    Start
	SkipGaps bool
	Listen   string // the address of the status pages, or ""
	Log      *slog.Logger
	Shutdown *shutdown.Shutdown

	// Only run sets these. A worker learns its topics later.
	Keeper  *topics.Keeper
	Topics  []string    // all that will be stored, or nil under a pattern
	Finite  bool        // the work ends by itself
	Subject []slog.Attr // what the first log line says of the work
}

// An Ingest is a pool, and a builder that writes to an output.
type Ingest struct {
	Pool    *pool.Pool
	Builder *segment.Builder
	Output  Opened

	// Started is to be told of each task, so that the status pages can show what holds it up.
	Started func(topic string, task *segment.Task)
}

// With runs work on an Ingest, and then has its consumers leave their groups.
func (c *Config) With(work func(Ingest) error) (err error) {
	stopping, cfg := c.Shutdown.Stopping, c.Segments
	cfg.StartAtCommit = c.Start.Committed
	out, err := c.Output.Open(stopping, c.Settings, c.Topics, c.Log)
	if err != nil {
		return err
	}
	if out.Tables != nil {
		cfg.Sink = out.Tables
	} else {
		cfg.Store, cfg.Format = out.Store, out.Format
	}
	c.Log.LogAttrs(stopping, slog.LevelInfo, "starting to store", slices.Concat(c.Subject, c.Output.Describe(), c.describeStart())...)

	tasks := new(status.Tasks)
	in := Ingest{Output: out, Started: tasks.Add}
	if in.Pool, err = c.newPool(cfg.Store); err != nil {
		return err
	}
	defer func() {
		closeErr := c.Shutdown.Leave(in.Pool.Close)
		if errors.Is(closeErr, lease.ErrCommitPending) {
			c.Log.Warn("the group's offsets are behind the segments; nothing is lost, and the next run mends them", "error", closeErr)
			return
		}
		err = errors.Join(err, closeErr)
	}()
	if in.Builder, err = segment.NewBuilder(in.Pool, cfg); err != nil {
		return err
	}
	if c.Listen != "" {
		stop, err := status.Serve(stopping, c.Listen, in.Pool, c.Keeper, tasks, c.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	defer context.AfterFunc(stopping, func() { c.Log.Info("publishing what is open; a second signal stops at once") })()
	return cmp.Or(work(in), context.Cause(c.Shutdown.GivenUp))
}

// newPool returns a pool that keeps out of other programs' groups. store is nil for tables.
func (c *Config) newPool(store segment.Store) (*pool.Pool, error) {
	cfg := c.Pool
	cfg.Logger, cfg.MaxFetchMemory, cfg.Cluster = c.Log, fetchMemory, c.Settings.Cluster
	cfg.Consumer = func(_ context.Context, key pool.Key) (pool.ConsumerConfig, error) {
		return pool.ConsumerConfig{Start: c.startOf(key.Topic), SkipGaps: c.SkipGaps}, nil
	}
	p, err := pool.New(cfg)
	if err != nil {
		return nil, err
	}
	guard := &groups.Guard{Store: store, Formats: format.Readers()}
	if c.Keeper != nil {
		guard.Topics = c.Keeper.Initial()
	}
	if !c.Settings.GroupIsFlag {
		guard.Borrowed = c.Settings.Group
	}
	seam.Of(p).Admit = guard.Admit
	c.Shutdown.Follow(seam.Of(p).Events)
	return p, nil
}
