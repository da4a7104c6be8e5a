package main

import (
	"net"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/segment"
)

// ingestFlags are those that run and worker share.
type ingestFlags struct {
	cfg    ingest.Config
	kafka  kafkaFlags
	output outputFlags
	start  start
	flags  *pflag.FlagSet
}

func (f *ingestFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.flags, flags.SortFlags = flags, false
	f.kafka.register(cmd)
	f.cfg.Segments = segment.Config{MaxBytes: 128 << 20, MaxMemory: ingest.DefaultMemory, MaxAge: 10 * time.Minute, Grace: 10 * time.Second}
	f.output.register(cmd, "parquet", "jsonl", "typed", "iceberg")
	flags.Int64Var(&f.cfg.Segments.MaxRows, "segment-rows", 5_000_000, "cut a segment at `N` rows")
	flags.Var((*size)(&f.cfg.Segments.MaxBytes), "segment-bytes", "cut a segment at this size of keys, values and headers")
	flags.Var((*span)(&f.cfg.Segments.MaxAge), "segment-age", "cut a segment this long after its first record")
	flags.Var((*size)(&f.cfg.Segments.MaxMemory), "memory", "for all open segments; past it they spill to disk")
	flags.StringVar(&f.cfg.Segments.SpillDir, "spill-dir", "", "the `DIR` to spill to (default: the temporary folder)")
	flags.Var((*span)(&f.cfg.Segments.Grace), "revoke-grace", "how long a rebalance waits for a partition's open segment to be published; 0 for not at all")
	flags.Var(&f.start, "start", "where a partition with no segment begins; latest and committed take the group's commit if there is one (default: earliest)")
	flags.BoolVar(&f.cfg.SkipGaps, "skip-gaps", false, "go on when retention has deleted unread records")
	flags.StringVar(&f.cfg.Listen, "listen", "", "serve /metrics, /healthz, /readyz and /status at `ADDR`, such as :9464")
}

// complete checks the flags, and fills in the rest of cfg.
func (f *ingestFlags) complete(a *app) (err error) {
	if f.cfg.Output, err = f.output.parsed(); err != nil {
		return err
	}
	switch {
	case f.cfg.Segments.MaxRows <= 0:
		return wrongf("--segment-rows %d must be above zero", f.cfg.Segments.MaxRows)
	case f.cfg.Segments.Grace < 0:
		return wrongf("--revoke-grace %v is negative", f.cfg.Segments.Grace)
	case f.cfg.Segments.MaxAge <= 0:
		return wrongf("--segment-age %v must be above zero", f.cfg.Segments.MaxAge)
	}
	if _, _, err := net.SplitHostPort(f.cfg.Listen); err != nil && f.cfg.Listen != "" {
		return wrongf("--listen %s: write it as :PORT or HOST:PORT", f.cfg.Listen)
	}
	if err := a.fitMemory(f.flags, &f.cfg.Segments.MaxMemory); err != nil {
		return err
	}
	f.cfg.Start, f.cfg.Log, f.cfg.Shutdown = f.start.Start, a.log, a.shutdown
	f.cfg.Settings, err = f.kafka.load(a.log)
	return err
}

// fitMemory holds --memory against the container's limit, and lowers it if it is the default.
func (a *app) fitMemory(flags *pflag.FlagSet, memory *int64) error {
	fitting, err := ingest.FitMemory(*memory, flags.Changed("memory"))
	if err != nil {
		return wrongf("%v", err)
	}
	if fitting < *memory {
		*memory = fitting
		a.log.Info("lowered --memory to fit the container's memory limit", "memory", (*size)(memory).String())
	}
	return nil
}
