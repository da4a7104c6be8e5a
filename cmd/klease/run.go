package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

type runFlags struct {
	ingestFlags
	topics    []string
	exitAtEnd bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run -b BROKERS -t TOPIC... -G GROUP --out DIR|s3://BUCKET/PREFIX",
		Short: "Store topics as segments, every record once",
		Long: `Store topics as segments, every record once, until a signal or --exit-at-end.

Several processes with one group and one output share the topics. A broker that is away after
the start is waited for.`,
		Example: `  klease run -b localhost:9092 -t events -G archive --out ./segments --exit-at-end
  klease run -F client.properties -t orders -t refunds -G archive --out s3://lake/raw --listen :9464`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(a, cmd.OutOrStdout()) },
	}
	cmd.Flags().StringSliceVarP(&f.topics, "topic", "t", nil, "a `TOPIC` to store; repeat it, or list several with commas")
	cmd.Flags().StringVarP(&f.kafka.Group, "group", "G", "", "the consumer `GROUP`")
	f.register(cmd)
	cmd.Flags().BoolVar(&f.exitAtEnd, "exit-at-end", false, "exit when the topics are stored up to their ends as of the start")
	return cmd
}

func (f *runFlags) run(a *app, out io.Writer) error {
	s, err := f.check(a)
	switch {
	case err != nil:
		return err
	case len(f.topics) == 0:
		return wrongf("no topic: give -t")
	case s.Group == "":
		return wrongf("no group: give -G, or group.id in the settings")
	}
	var keys []pool.Key
	for _, topic := range f.topics {
		key := pool.Key{Topic: strings.TrimSpace(topic), Group: s.Group, Cluster: s.Brokers}
		if err := checkKey(key); err != nil {
			return err
		}
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}

	// Once ready, always ready: taking over a partition is no reason to be restarted.
	var wasReady atomic.Bool
	ready := func(stats pool.Stats) bool {
		if len(stats.Consumers) == len(keys) && caughtUp(stats) {
			wasReady.Store(true)
		}
		return wasReady.Load()
	}
	return f.with(a, s, len(keys) > 1, ready, func(in ingest) error { return f.store(a, in, keys, out) })
}

// store runs an assignment for each key. When one fails, the others publish what they have and end.
func (f *runFlags) store(a *app, in ingest, keys []pool.Key, out io.Writer) error {
	stopping, stop := context.WithCancel(a.stopping)
	defer stop()
	figures := seam.Of(in.pool).Events
	stopProgress := a.showProgress(func() (int64, int64) { return figures.Count(events.RowRead), figures.Count(events.SegmentPublished) })

	results := make([]segment.Result, len(keys))
	segments := make([]int64, len(keys))
	errs := make([]error, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		wg.Go(func() {
			results[i], errs[i] = in.builder.Run(context.Background(), segment.Assignment{
				Key: key, StopAtEnd: f.exitAtEnd, Stop: stopping.Done(),
				OnSegment: func(info segment.Info) {
					segments[i]++
					a.log.Debug("published", "segment", info.Name, "rows", info.Rows)
				},
			})
			if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w%s", key.Topic, errs[i], hint(errs[i]))
				stop()
			}
		})
	}
	wg.Wait()
	stopProgress()

	for i, key := range keys {
		if f.exitAtEnd && results[i].Ended == segment.EndedStop {
			a.log.Warn("stopped before the end", "topic", key.Topic)
		}
		if errs[i] == nil || segments[i] > 0 {
			_, err := fmt.Fprintf(out, "%s: %s\n", key.Topic, verify.Amount(results[i].Rows, segments[i]))
			errs = append(errs, err)
		}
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
