// Package runner carries out the command "run": it checks the job, stores its topics and reports on them.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// A Job is one call of the command.
type Job struct {
	Ingest ingest.Config
	Topics []string // lists of names and patterns, as given with -t

	PartitionList string  // as the user wrote it; "" leaves the choice to the group, unless there is an End
	Partitions    []int32 // nil for all

	End       *time.Time
	ExitAtEnd bool
	KeepGoing bool

	// Progress shows what count gives, until stop is called.
	Progress func(count func() Counts) (stop func())
}

// Counts say how far a command has come. Errors and NewFields count rows of published typed segments.
type Counts struct{ Rows, Segments, Errors, NewFields int64 }

func (j Job) choosesPartitions() bool { return j.PartitionList != "" || j.End != nil }
func (j Job) finite() bool            { return j.ExitAtEnd || j.End != nil }

// Run stores the topics until the job's end or a signal, and then writes to out what was stored of each.
func (j Job) Run(out io.Writer) error {
	selection, err := j.selection()
	if err != nil {
		return err
	}
	cfg := j.Ingest
	s, stopping := cfg.Settings, cfg.Shutdown.Stopping
	cluster := &topics.Cluster{Brokers: s.Brokers, Options: s.Cluster}
	defer cluster.Close()
	storer := &topics.Storer{Limit: cfg.Shutdown.GivenUp, Cluster: cluster, Log: cfg.Log, End: j.End, Plan: segment.Assignment{
		Key: pool.Key{Group: s.Group, Cluster: s.Brokers}, StopAtEnd: j.ExitAtEnd,
		Partitions: j.Partitions, AllPartitions: j.Partitions == nil && j.choosesPartitions(),
	}}
	var consumers *pool.Pool
	keeper, err := topics.Find(stopping, topics.Config{
		Selection: selection, Cluster: cluster, Log: cfg.Log, Store: storer.Store,
		KeepGoing: j.KeepGoing || len(selection.Patterns) > 0, Finite: j.finite(),
		LetGo: func(topic string) {
			// It fails only if there is no consumer, or nothing left to commit to.
			_ = consumers.Evict(context.Background(), pool.Key{Topic: topic, Group: s.Group, Cluster: s.Brokers})
		},
	})
	switch {
	case stopping.Err() != nil && j.finite():
		return errStoppedEarly
	case stopping.Err() != nil:
		return nil //nolint:nilerr // It was only cut short.
	case err != nil:
		return fmt.Errorf("%w%s", err, hint(err))
	case len(keeper.Initial()) == 0 && j.finite():
		return fmt.Errorf("no topic matches %s", strings.Join(j.Topics, ", "))
	}

	cfg.Keeper, cfg.Finite, cfg.Subject = keeper, j.finite(), j.describe(keeper.Initial())
	if len(selection.Patterns) == 0 {
		cfg.Topics = selection.Names
	} else if err := cfg.Output.Format.CheckOmitted(keeper.Initial()); err != nil {
		return err
	}
	return cfg.With(func(in ingest.Ingest) error {
		consumers, storer.Builder, storer.Started = in.Pool, in.Builder, in.Started
		if len(keeper.Initial()) == 0 {
			cfg.Log.Warn("no topic matches yet", "pattern", strings.Join(j.Topics, ", "))
		}
		j.noteUnusedStart(cluster, in.Output, keeper.Initial())
		figures := seam.Of(in.Pool).Events
		stopProgress := j.Progress(func() Counts {
			return Counts{figures.Count(events.RowRead), figures.Count(events.SegmentPublished), figures.Count(events.Undecodable), figures.Count(events.NewFields)}
		})
		keeper.Run(stopping)
		stopProgress()
		return j.report(out, keeper, storer.Totals())
	})
}

// selection checks what the job is to read.
func (j Job) selection() (topics.Selection, error) {
	s, start := j.Ingest.Settings, j.Ingest.Start
	selection, err := topics.Select(j.Topics)
	switch {
	case err != nil:
		return selection, usage.Error{Err: err}
	case len(j.Topics) == 0:
		return selection, usage.Errorf("no topic: give -t")
	case s.Group == "" && !j.choosesPartitions():
		return selection, usage.Errorf("no group: give -G, or group.id in the settings")
	case s.Group == "" && start.Committed:
		return selection, usage.Errorf("--start committed needs the group that has the commits: give -G")
	case j.End != nil && start.Time != nil && j.End.Before(*start.Time):
		return selection, usage.Errorf("--end %s is before --start %s", j.End.Format(time.RFC3339Nano), start.Text)
	}
	for _, topic := range selection.Names {
		if _, err := consumer.Canonical(consumer.Key{Topic: topic, Group: cmp.Or(s.Group, "none"), Cluster: s.Brokers}); err != nil {
			return selection, usage.Error{Err: err}
		}
	}
	return selection, nil
}
