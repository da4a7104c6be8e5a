package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/pool"
)

// Config sets up a Builder. It needs a Store and a Format, or else a Sink; zero means the default for the rest.
type Config struct {
	Store  Store  // from [OpenDir] or package s3, or your own
	Format Format // parquet.Format{}, jsonl.Format{}, one from typed.New, or your own

	// Sink takes the place of Store and Format.
	Sink Sink

	// Watch, if set, is called as the reading of a partition begins, also if it has no new records. That is once
	// the sink has said where its chain ends, and not while the task is paused; the pool's Stats list all that are owned.
	// start is that end, or 0 for an empty chain. It may return nil for a partition that it has no use for.
	Watch func(src Source, partition int32, start int64) Watcher

	// A segment is cut at the first of these limits.
	MaxRows  int64         // 5,000,000
	MaxBytes int64         // of keys, values and headers; 128 MiB. A larger record gets a segment to itself.
	MaxAge   time.Duration // from the first offset that it passed, on the pool's clock; 10 minutes

	// MaxMemory is for all the records that the Builder has read and not yet published; 256 MiB.
	// Past it they spill to disk, and segments are cut short only if that fails. Fetches and encoders are extra.
	MaxMemory int64

	// SpillDir is where they spill to. The default is the system's temporary folder.
	SpillDir string

	// StartAtCommit has a partition with no segment begin at the group's commit, if it has one, as
	// when taking over from another program. Otherwise it begins where the consumer's Start says, by
	// default at the start of the log, and only [lease.Latest] heeds a commit.
	StartAtCommit bool

	// Grace is how long a revoke waits for the partition's open segment to be sealed and published, on
	// the pool's clock. With none, the segment is kept in case the partition comes back, unless it has a Watcher.
	// Chosen partitions are never revoked, so it does nothing for them.
	Grace time.Duration
}

// A Builder turns assignments into segments. Assignments may run side by side, and share MaxMemory.
type Builder struct {
	pool   *pool.Pool
	clock  *timers.Clock
	cfg    Config
	calls  caller // each assignment makes a copy, with its own log and trouble
	spools *spool.Space
	slots  *slots

	history      history
	watcherLocks partitionLocks
	output       atomic.Pointer[pool.Output] // once an assignment with a group has needed it

	slowPoll    time.Duration
	spillWarned atomic.Int64 // when, in Unix seconds
}

// NewBuilder checks cfg. Between assignments a Builder only remembers where chains end, so it needs no closing.
func NewBuilder(p *pool.Pool, cfg Config) (*Builder, error) {
	if p == nil {
		return nil, errors.New("segment: NewBuilder needs a pool")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.MaxRows = cmp.Or(cfg.MaxRows, 5_000_000)
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, 128<<20)
	cfg.MaxAge = cmp.Or(cfg.MaxAge, 10*time.Minute)
	cfg.MaxMemory = cmp.Or(cfg.MaxMemory, 256<<20)
	spools, err := spool.NewSpace(cfg.MaxMemory, cfg.SpillDir)
	if err != nil {
		return nil, fmt.Errorf("segment: %w", err)
	}
	shared := seam.Of(p)
	calls := caller{sink: cfg.Sink, guard: guard{callee: "the sink", log: shared.Log}, events: shared.Events, retryFor: 2 * time.Minute}
	if cfg.Sink == nil {
		calls.sink, calls.guard.callee = files.NewSink(cfg.Store, cfg.Format, shared.Log), "the store"
	}
	decoder, decodes := cfg.Sink.(interface{ Typed() bool })
	return &Builder{
		pool: p, clock: shared.Clock, cfg: cfg, calls: calls, spools: spools, slowPoll: slowPoll,
		slots:        newSlots(runtime.GOMAXPROCS(0)+4, layout.IsTyped(cfg.Format) || decodes && decoder.Typed()), // There are more than cores, because some are always waiting for the sink.
		history:      history{periods: map[Source]map[int32]uint64{}},
		watcherLocks: partitionLocks{held: map[partitionKey]*partitionLock{}},
	}, nil
}

func (c Config) check() error {
	switch {
	case c.Sink != nil && (c.Store != nil || c.Format != nil):
		return errors.New("segment: the Config has a Sink, which takes the place of Store and Format; give one or the others")
	case c.Sink != nil:
	case c.Store == nil || c.Format == nil:
		return errors.New("segment: the Config needs a Store and a Format, or a Sink")
	default:
		if ext := c.Format.Extension(); len(ext) < 2 || ext[0] != '.' || strings.ContainsAny(ext, `/\`) {
			return fmt.Errorf("segment: the format's extension %q must be a dot and a name", ext)
		}
	}
	return errors.Join(
		notNegative("MaxRows", c.MaxRows), notNegative("MaxBytes", c.MaxBytes),
		notNegative("MaxAge", c.MaxAge), notNegative("MaxMemory", c.MaxMemory), notNegative("Grace", c.Grace))
}

func notNegative[T ~int64](name string, limit T) error {
	if limit < 0 {
		return fmt.Errorf("segment: %s %v is negative", name, limit)
	}
	return nil
}

// Run carries out an assignment: it acquires the key's consumer, reads, publishes, commits and releases.
//
// A sink's or a store's errors are retried for two minutes, fs.ErrPermission not at all. After that, an error
// from Poll, or the cancelling of ctx, Run returns the error with what it did publish, and the next
// assignment reads the rest again. To finish early and keep what was read, close a.Stop instead.
//
// A chain whose end cannot be found holds up its own partition alone. When that
// is given up, the others are stored up to their present ends before Run returns the error.
func (b *Builder) Run(ctx context.Context, a Assignment) (Result, error) {
	return b.Start(ctx, a).Wait()
}

// Start begins an assignment, as [Builder.Run] describes, and returns at once. Any error comes from [Task.Wait].
func (b *Builder) Start(ctx context.Context, a Assignment) *Task {
	a.Partitions, a.From, a.Until = slices.Clone(a.Partitions), maps.Clone(a.From), maps.Clone(a.Until)
	t := &Task{job: a, controls: newControls(a), trouble: newTrouble(), started: make(chan struct{}), done: make(chan struct{})}
	t.aborted, t.abort = context.WithCancelCause(ctx)
	t.stopped, t.stop = context.WithCancelCause(t.aborted)
	go func() {
		defer close(t.done)
		defer t.abort(nil)
		defer t.controls.close()
		t.result, t.err = t.carryOut(ctx, b)
	}()
	return t
}

// warnOfSpill speaks at most once a minute, for all assignments.
func (b *Builder) warnOfSpill(err error) {
	now, last := time.Now().Unix(), b.spillWarned.Load()
	if now-last >= 60 && b.spillWarned.CompareAndSwap(last, now) {
		b.calls.guard.log.Warn("cannot spill, so segments are cut short to fit in memory; give --spill-dir (Config.SpillDir) a folder with room", "error", err)
	}
}
