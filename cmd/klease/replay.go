package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func (a *app) replayCommand() *cobra.Command {
	var kafka kafkaFlags
	var cfg retry.ReplayConfig
	cmd := &cobra.Command{
		Use:   "replay -b BROKERS -t DEAD_LETTER_TOPIC",
		Short: "Hand dead letters back to the group that failed them",
		Long: `Hand the dead letters of package retry back to the group that failed them, up to the topic's end
as of the start. No other group sees them, and a second replay does not repeat the first.`,
		Example: `  klease replay -b localhost:9092 -t orders-billing-dlt --dry-run
  klease replay -b localhost:9092 -t orders-billing-dlt --limit 100`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := kafka.load(a.log)
			switch {
			case err != nil:
				return err
			case cfg.Topic == "":
				return wrongf("no topic: give -t")
			case cfg.Limit <= 0 && cmd.Flags().Changed("limit"):
				return wrongf("--limit %d must be above zero", cfg.Limit)
			}
			cfg.Cluster = s.Brokers
			if _, err := consumer.Canonical(consumer.Key{Topic: cfg.Topic, Group: "replay", Cluster: cfg.Cluster}); err != nil {
				return usage.Error{Err: err}
			}
			p, err := pool.New(pool.Config{Logger: a.log, Cluster: s.Cluster})
			if err != nil {
				return err
			}
			result, err := retry.Replay(a.stopping, p, cfg)
			if err == nil || result.Replayed > 0 {
				err = errors.Join(err, printReplay(cmd.OutOrStdout(), result, cfg.DryRun))
			}
			return errors.Join(err, p.Close(context.Background()))
		},
	}
	kafka.register(cmd)
	cmd.Flags().StringVarP(&cfg.Topic, "topic", "t", "", "the dead-letter `TOPIC`")
	cmd.Flags().BoolVar(&cfg.DryRun, "dry-run", false, "count, but write and commit nothing")
	cmd.Flags().Int64Var(&cfg.Limit, "limit", 0, "stop after `N` dead letters, and leave the rest for the next replay")
	cmd.Flags().BoolVar(&cfg.Again, "again", false, "begin at the oldest dead letter if Kafka has forgotten where the last replay stopped")
	return cmd
}

func printReplay(w io.Writer, result retry.ReplayResult, dryRun bool) error {
	var text strings.Builder
	verb := "replayed"
	if dryRun {
		verb = "would replay"
	}
	fmt.Fprintf(&text, "%s %s\n", verb, english.Plural(int(result.Replayed), "dead letter", ""))
	for _, group := range slices.Sorted(maps.Keys(result.Groups)) {
		fmt.Fprintf(&text, "  %d to group %q\n", result.Groups[group], group)
	}
	if result.Skipped > 0 {
		fmt.Fprintf(&text, "passed over %d records that do not say which group failed them\n", result.Skipped)
	}
	if result.More {
		text.WriteString("the limit left more for the next replay\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
