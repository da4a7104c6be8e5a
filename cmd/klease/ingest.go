package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/internal/cli/settings"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

// fetchMemory is for what all topics together have fetched, and not yet copied into segments.
const fetchMemory = 64 << 20

// headroom is the memory that the garbage collector may use beyond --memory: for fetches, and for the encoders, of which each core adds one.
func headroom() int64 { return int64(144+24*runtime.GOMAXPROCS(0)) << 20 }

// ingestFlags are those that run and worker share.
type ingestFlags struct {
	kafka    kafkaFlags
	topics   []string // of run; a worker learns them later
	out      string
	s3       s3.Config
	format   choice
	codec    choice
	typed    typedFlags
	segments segment.Config
	start    start
	skipGaps bool
	listen   string
	pool     pool.Config
	subject  []slog.Attr // what the first log line says of the work
	guard    groups.Guard
	isLate   func(topic string) bool // of run: it has appeared since the start
}

func (f *ingestFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	f.kafka.register(cmd)
	f.segments = segment.Config{MaxBytes: 128 << 20, MaxMemory: 256 << 20, MaxAge: 10 * time.Minute, Grace: 10 * time.Second}
	flags.StringVar(&f.out, "out", "", "where segments go, `DIR|s3://BUCKET/PREFIX`")
	flags.StringVar(&f.s3.KMSKey, "s3-kms-key", "", "have S3 encrypt each file with this KMS `KEY`: an ID, an ARN or an alias")
	f.format.register(cmd, flags, "format", "the segments' format", "parquet", "jsonl", "typed")
	f.codec.register(cmd, flags, "compression", "for parquet and typed: zstd is smaller and slower; jsonl is always gzip", "snappy", "zstd")
	f.typed.register(cmd)
	flags.Int64Var(&f.segments.MaxRows, "segment-rows", 5_000_000, "cut a segment at `N` rows")
	flags.Var((*size)(&f.segments.MaxBytes), "segment-bytes", "cut a segment at this size of keys, values and headers")
	flags.Var((*span)(&f.segments.MaxAge), "segment-age", "cut a segment this long after its first record")
	flags.Var((*size)(&f.segments.MaxMemory), "memory", "for all open segments; past it they spill to disk")
	flags.StringVar(&f.segments.SpillDir, "spill-dir", "", "the `DIR` to spill to (default: the temporary folder)")
	flags.Var((*span)(&f.segments.Grace), "revoke-grace", "how long a rebalance waits for a partition's open segment to be published; 0 for not at all")
	flags.Var(&f.start, "start", "where a partition with no segment begins; latest and committed take the group's commit if there is one (default: earliest)")
	flags.BoolVar(&f.skipGaps, "skip-gaps", false, "go on when retention has deleted unread records")
	flags.StringVar(&f.listen, "listen", "", "serve /metrics, /healthz, /readyz and /status at `ADDR`, such as :9464")
}

// check returns the client settings, if the flags make sense.
func (f *ingestFlags) check(a *app) (*settings.Settings, error) {
	switch {
	case f.out == "":
		return nil, wrongf("no output: give --out")
	case f.s3.KMSKey != "" && !strings.HasPrefix(f.out, "s3://"):
		return nil, wrongf("--s3-kms-key needs --out s3://BUCKET/PREFIX; a folder is not encrypted")
	case f.segments.MaxRows <= 0:
		return nil, wrongf("--segment-rows %d must be above zero", f.segments.MaxRows)
	case f.segments.Grace < 0:
		return nil, wrongf("--revoke-grace %v is negative", f.segments.Grace)
	case f.segments.MaxAge <= 0:
		return nil, wrongf("--segment-age %v must be above zero", f.segments.MaxAge)
	}
	if _, _, err := net.SplitHostPort(f.listen); err != nil && f.listen != "" {
		return nil, wrongf("--listen %s: write it as :PORT or HOST:PORT", f.listen)
	}
	s, err := f.kafka.load(a.log)
	if err == nil {
		f.start.defaultTo(s)
	}
	return s, err
}

// An ingest is a pool and a builder, set up from the flags.
type ingest struct {
	pool    *pool.Pool
	builder *segment.Builder
	store   segment.Store
}

// with runs work on an ingest, and then has its consumers leave their groups.
func (f *ingestFlags) with(a *app, s *settings.Settings, pages pages, work func(ingest) error) (err error) {
	cfg := f.segments
	cfg.StartAtCommit = f.start.committed
	if cfg.Format, err = f.newFormat(a, s); err != nil {
		return err
	}
	if f.s3.KMSKey != "" {
		cfg.Store, err = f.s3.Open(a.stopping, f.out)
	} else {
		cfg.Store, err = openStore(a.stopping, f.out, segment.OpenDir)
	}
	if err != nil {
		return err
	}
	a.log.LogAttrs(a.stopping, slog.LevelInfo, "starting to store", slices.Concat(f.subject, []slog.Attr{slog.String("out", f.out)}, f.start.describe())...)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MaxMemory + headroom())
	}

	f.pool.Logger, f.pool.MaxFetchMemory, f.pool.Cluster = a.log, fetchMemory, clientOptions(s)
	f.pool.Consumer = func(_ context.Context, key pool.Key) (pool.ConsumerConfig, error) {
		start := f.start.forConsumer()
		// A late topic is read from its beginning. Earliest is not committed, so after a crash the topic would be one of the first, and get --start.
		if f.isLate != nil && f.isLate(key.Topic) && start != lease.Earliest() {
			start = lease.At(time.UnixMilli(0))
		}
		return pool.ConsumerConfig{Start: start, SkipGaps: f.skipGaps}, nil
	}
	in := ingest{store: cfg.Store}
	if in.pool, err = pool.New(f.pool); err != nil {
		return err
	}
	if f.guard.Store, f.guard.Formats = cfg.Store, slices.Collect(maps.Values(formats())); !s.GroupIsFlag {
		f.guard.Borrowed = s.Group
	}
	seam.Of(in.pool).Admit = f.guard.Admit
	a.figures.Store(seam.Of(in.pool).Events)
	defer func() {
		leaving, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(a.givenUp, func() { time.AfterFunc(leavePatience, cancel) })()
		closeErr := in.pool.Close(leaving)
		if errors.Is(closeErr, lease.ErrCommitPending) {
			a.log.Warn("the group's offsets are behind the segments; nothing is lost, and the next run mends them", "error", closeErr)
			return
		}
		err = errors.Join(err, closeErr)
	}()
	if in.builder, err = segment.NewBuilder(in.pool, cfg); err != nil {
		return err
	}
	if f.listen != "" {
		stop, err := a.listen(f.listen, in.pool, pages)
		if err != nil {
			return err
		}
		defer stop()
	}
	defer context.AfterFunc(a.stopping, func() { a.log.Info("publishing what is open; a second signal stops at once") })()
	return cmp.Or(work(in), context.Cause(a.givenUp))
}
