package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/settings"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

type runFlags struct {
	ingestFlags
	words      []string // of -t
	partitions partitionList
	end        moment
	exitAtEnd  bool
	keepGoing  bool
}

// errStoppedEarly keeps a job that was interrupted from passing for one that is done.
var errStoppedEarly = errors.New("stopped before the end; run it again to store the rest")

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run -b BROKERS -t TOPIC... -G GROUP --out DIR|s3://BUCKET/PREFIX",
		Short: "Store topics as segments, every record once",
		Long: `Store topics as segments, every record once, until a signal, --exit-at-end or --end.

Several processes with one group and one output share the topics. A broker that is away after
the start is waited for.`,
		Example: `  klease run -b localhost:9092 -t events -G archive --out ./segments --exit-at-end
  klease run -F client.properties -t orders -t refunds -G archive --out s3://lake/raw --listen :9464
  klease run -b localhost:9092 -t '^orders\..*' -G archive --out ./segments
  klease run -b localhost:9092 -t events --partitions 0-3,7 --end 2026-02-01 --out ./segments`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(a, cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.words, "topic", "t", nil, "a `TOPIC` to store, or a pattern that begins with ^; repeat it, or list several with commas")
	flags.StringVarP(&f.kafka.Group, "group", "G", "", "the consumer `GROUP`")
	flags.Var(&f.partitions, "partitions", "read these, such as 0-3,7, or all, and join no group; -G then only keeps the offsets")
	f.register(cmd)
	flags.BoolVar(&f.exitAtEnd, "exit-at-end", false, "exit when the topics are stored up to their ends as of the start")
	flags.Var(&f.end, "end", "store each partition up to where its records go on being from this time on, and exit; joins no group")
	flags.BoolVar(&f.keepGoing, "keep-going", false, "try a topic that fails again while the others go on, as under a pattern")
	return cmd
}

func (f *runFlags) run(a *app, out io.Writer) error {
	s, err := f.check(a)
	if err != nil {
		return err
	}
	if f.finite() {
		f.start.insist()
	}
	storer := &topics.Storer{Limit: a.givenUp, Cluster: &topics.Cluster{Brokers: s.Brokers, Options: clientOptions(s)}, Log: a.log, Plan: segment.Assignment{
		Key: pool.Key{Group: s.Group, Cluster: s.Brokers}, StopAtEnd: f.exitAtEnd,
		Partitions: f.partitions.ids, AllPartitions: f.partitions.ids == nil && f.chooses(),
	}}
	defer storer.Cluster.Close()
	if f.end.given {
		storer.End = &f.end.Time
	}
	selection, err := f.selection(s)
	if err != nil {
		return err
	}
	var consumers *pool.Pool
	keeper, err := topics.Find(a.stopping, topics.Config{
		Selection: selection, Cluster: storer.Cluster, Log: a.log, Store: storer.Store,
		KeepGoing: f.keepGoing || len(selection.Patterns) > 0, Finite: f.finite(),
		LetGo: func(topic string) {
			// It fails only if there is no consumer, or nothing left to commit to.
			_ = consumers.Evict(context.Background(), pool.Key{Topic: topic, Group: s.Group, Cluster: s.Brokers})
		},
	})
	switch {
	case a.stopping.Err() != nil && f.finite():
		return errStoppedEarly
	case a.stopping.Err() != nil:
		return nil //nolint:nilerr // It was only cut short.
	case err != nil:
		return fmt.Errorf("%w%s", err, hint(err))
	case len(keeper.Initial()) == 0 && f.finite():
		return fmt.Errorf("no topic matches %s", strings.Join(f.words, ", "))
	}

	f.subject, f.guard.Topics = f.describe(keeper.Initial()), keeper.Initial()
	f.isLate = keeper.IsLate
	return f.with(a, s, pages{ready: readyOnce(keeper), topics: keeper.States}, func(in ingest) error {
		consumers, storer.Builder = in.pool, in.builder
		if len(keeper.Initial()) == 0 {
			a.log.Warn("no topic matches yet", "pattern", strings.Join(f.words, ", "))
		}
		f.noteUnusedStart(a, storer, in.store, keeper.Initial())
		figures := seam.Of(in.pool).Events
		stopProgress := a.showProgress("reading records", "finished reading", func() (int64, int64) { return figures.Count(events.RowRead), figures.Count(events.SegmentPublished) })
		keeper.Run(a.stopping)
		stopProgress()
		return f.report(out, keeper, storer.Totals())
	})
}

func (f *runFlags) chooses() bool { return f.partitions.text != "" || f.end.given }
func (f *runFlags) finite() bool  { return f.exitAtEnd || f.end.given }

// selection checks the flags that say what to read.
func (f *runFlags) selection(s *settings.Settings) (topics.Selection, error) {
	selection, err := topics.Select(f.words)
	switch {
	case err != nil:
		return selection, wrongCall{err}
	case len(f.words) == 0:
		return selection, wrongf("no topic: give -t")
	case s.Group == "" && !f.chooses():
		return selection, wrongf("no group: give -G, or group.id in the settings")
	case s.Group == "" && f.start.committed:
		return selection, wrongf("--start committed needs the group that has the commits: give -G")
	case f.end.given && f.start.time.given && f.end.Before(f.start.time.Time):
		return selection, wrongf("--end %s is before --start %s", &f.end, &f.start)
	}
	for _, topic := range selection.Names {
		if err := checkKey(pool.Key{Topic: topic, Group: cmp.Or(s.Group, "none"), Cluster: s.Brokers}); err != nil {
			return selection, err
		}
	}
	if len(selection.Patterns) == 0 {
		f.topics = selection.Names
	}
	return selection, nil
}

// readyOnce waits for every topic that is not failing. Once ready, always ready: taking over a
// partition or a topic is no reason to be restarted.
func readyOnce(keeper *topics.Keeper) func(pool.Stats) bool {
	var wasReady atomic.Bool
	return func(stats pool.Stats) bool {
		read := map[string]bool{}
		for _, c := range stats.Consumers {
			read[c.Key.Topic] = caughtUp(pool.Stats{Consumers: []pool.ConsumerStats{c}})
		}
		states := keeper.States()
		behind := slices.ContainsFunc(states, func(t topics.State) bool { return t.Err == nil && !read[t.Name] })
		if !behind && (len(states) == 0 || slices.ContainsFunc(states, func(t topics.State) bool { return t.Err == nil })) {
			wasReady.Store(true)
		}
		return wasReady.Load()
	}
}

// report prints what was stored of each topic, and returns the errors of those that were failing at the end.
func (f *runFlags) report(out io.Writer, keeper *topics.Keeper, totals map[string]topics.Total) error {
	failing := map[string]error{}
	for _, t := range keeper.States() {
		failing[t.Name] = t.Err
	}
	late := slices.DeleteFunc(slices.Sorted(maps.Keys(totals)), func(topic string) bool { return slices.Contains(keeper.Initial(), topic) })
	var errs []error
	var unfinished []string
	for _, topic := range slices.Concat(keeper.Initial(), late) {
		total, err := totals[topic], failing[topic]
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w%s", topic, err, hint(err)))
		} else if f.finite() && total.Stopped {
			unfinished = append(unfinished, topic)
		}
		if err == nil || total.Segments > 0 {
			_, err := fmt.Fprintf(out, "%s: %s\n", topic, verify.Amount(total.Rows, total.Segments))
			errs = append(errs, err)
		}
	}
	if len(unfinished) > 0 {
		errs = append(errs, fmt.Errorf("%s: %w", abridge(unfinished), errStoppedEarly))
	}
	return errors.Join(errs...)
}

// hint adds the way out that only the command has.
func hint(err error) string {
	if gap, ok := errors.AsType[*lease.OutOfRangeError](err); ok && gap.Offset < gap.LogStart {
		return "; to go on without them, use --skip-gaps"
	}
	if strings.Contains(err.Error(), "invalid large response size") { // franz-go has no type for it.
		return "; check security.protocol"
	}
	return ""
}
