package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/copier"
	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/runner"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/storage/files"
)

type copyFlags struct {
	cfg    copier.Config
	source storeFlags
	output outputFlags
	kafka  kafkaFlags
}

func (a *app) copyCommand() *cobra.Command {
	f := copyFlags{cfg: copier.Config{MaxBytes: 128 << 20, MaxMemory: ingest.DefaultMemory}}
	cmd := &cobra.Command{
		Use:   "copy DIR|s3://BUCKET/PREFIX --format iceberg|typed --out DIR|s3://BUCKET/PREFIX",
		Short: "Replay stored segments into tables or a typed folder",
		Long: `Replay stored segments into tables or a typed folder, every record once. No broker is needed.
The source is raw, or typed with its records' bytes. It is only read.

A copy that was stopped or killed goes on when it is run again, and run goes on from where a copy ended.
-F and -X are for the schema registry's settings.`,
		Example: `  klease copy ./archive --format iceberg --out ./warehouse --schema order.avsc
  klease copy s3://lake/raw -t orders --format iceberg --catalog https://catalog/api --namespace kafka -r https://registry:8081
  klease copy ./archive --format typed --out ./typed --schema mended.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.copy(cmd, &f, args[0]) },
	}
	flags := cmd.Flags()
	f.source.register(cmd)
	f.output.register(cmd, "iceberg", "typed")
	flags.Lookup("format").DefValue = "" // It must be given.
	flags.Int64Var(&f.cfg.MaxRows, "segment-rows", 5_000_000, "join the source's segments up to `N` rows")
	flags.Var((*size)(&f.cfg.MaxBytes), "segment-bytes", "join the source's segments up to this size of keys, values and headers; none is split")
	flags.Var((*size)(&f.cfg.MaxMemory), "memory", "for records that are read and not yet published; past it they spill to disk")
	flags.StringVar(&f.cfg.SpillDir, "spill-dir", "", "the `DIR` to spill to (default: the temporary folder)")
	f.kafka.registerSettings(cmd)
	return cmd
}

func (a *app) copy(cmd *cobra.Command, f *copyFlags, source string) error {
	cfg := f.cfg
	switch {
	case !cmd.Flags().Changed("format"):
		return wrongf("no format: give --format iceberg or --format typed")
	case cfg.MaxRows <= 0:
		return wrongf("--segment-rows %d must be above zero", cfg.MaxRows)
	}
	to, err := f.output.parsed()
	if err != nil {
		return err
	}
	if err := a.fitMemory(cmd.Flags(), &cfg.MaxMemory); err != nil {
		return err
	}
	settings, err := f.kafka.loadSettings(a.log)
	if err != nil {
		return err
	}
	if cfg.Source, err = f.source.open(a, source, location.ToRead); err != nil {
		return err
	}
	listing, err := cfg.Source.List(a.stopping)
	if err != nil {
		return fmt.Errorf("listing the source: %w", err)
	}
	if err := listing.NotSegments("copy", "fill the new table from an archive of segments, or from Kafka with klease run"); err != nil {
		return err
	}
	var topics []string
	for _, folder := range listing.Folders {
		topics = append(topics, folder.Topic)
	}
	out, err := to.Open(a.stopping, settings, topics, a.log)
	switch {
	case err != nil:
		return err
	case samePlace(cfg.Source.Store, out.Store):
		return wrongf("--out is the source; copy to another place")
	case out.Tables != nil:
		cfg.Sink = out.Tables
	default:
		cfg.Sink = files.NewSink(out.Store, out.Format, a.log)
	}
	a.log.LogAttrs(a.stopping, slog.LevelInfo, "starting to copy", append([]slog.Attr{slog.String("from", source), slog.Int("topics", len(topics))}, to.Describe()...)...)
	cfg.Log = a.log
	cfg.Progress = func(count func() runner.Counts) func() {
		return a.showProgress("copying records", "finished copying", count)
	}
	return copier.Run(a.stopping, cfg, listing, cmd.OutOrStdout())
}

// samePlace sees through relative paths and symbolic links. Either store may be nil.
func samePlace(a, b files.Store) bool {
	path := func(store files.Store) (path string) {
		if located, ok := store.(output.Located); ok {
			_, path = located.Location()
		}
		return path
	}
	return path(a) == path(b)
}
