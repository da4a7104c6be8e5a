package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/pool"
)

// Config sets up a Builder. Store and Format are required; zero means the default for the rest.
type Config struct {
	Store  Store  // from [OpenDir] or package s3, or your own
	Format Format // parquet.Format{} or jsonl.Format{}, or your own

	// A segment is cut at the first of these limits.
	MaxRows  int64         // 5,000,000
	MaxBytes int64         // of keys, values and headers; 128 MiB. A larger record gets a segment to itself.
	MaxAge   time.Duration // from the first offset that it passed, on the pool's clock; 10 minutes

	// MaxMemory is for all the records that the Builder has read and not yet published; 256 MiB.
	// Past it they spill to disk, and segments are not cut short. Fetches and encoders are extra.
	MaxMemory int64

	// SpillDir is where they spill to. The default is the system's temporary folder.
	SpillDir string
}

// An Assignment is one task for a Builder. It ends at the first limit reached, and with none
// it runs until Stop is closed or its context is cancelled.
type Assignment struct {
	Key pool.Key

	// MaxRecords ends it after exactly this many rows.
	MaxRecords int64

	// MaxDuration ends it this long after the consumer was acquired, on the pool's clock.
	MaxDuration time.Duration

	// StopAtEnd ends it when the whole topic is published, by whichever member, up to its end as
	// of the start. So it waits out another process's idle member, and logs what it waits for.
	StopAtEnd bool

	// Closing Stop seals what is open and ends it.
	Stop <-chan struct{}

	// OnSegment, if set, gets each segment in place of Result.Segments, which in an assignment with no
	// limit would grow for ever. It is called for one segment at a time, and publishing waits for it.
	OnSegment func(Info)
}

// A Reason says which limit ended an assignment.
type Reason string

// The reasons.
const (
	EndedMaxRecords  Reason = "max_records"
	EndedMaxDuration Reason = "max_duration"
	EndedStopAtEnd   Reason = "stop_at_end"
	EndedStop        Reason = "stop"
)

// Result is what an assignment did. It is valid after an error too.
type Result struct {
	// Segments is what this assignment saw published, each partition's in order. Rivals' results
	// may overlap, and the store has the last word.
	Segments []Info
	Rows     int64 // in those segments

	Reused        bool   // the consumer had been leased before
	CommitPending bool   // the commit may be behind the segments. No error: the pool keeps trying, and nothing repeats
	Ended         Reason // empty after an error
}

// A Builder turns assignments into segments. Assignments may run side by side, and share MaxMemory.
type Builder struct {
	pool    *pool.Pool
	env     *env.Env
	cfg     Config
	archive *archive
	spools  *spool.Space
}

// NewBuilder checks cfg. A Builder holds nothing between assignments, so it needs no closing.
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
	b := &Builder{pool: p, env: env.Of(p), cfg: cfg, spools: spools}
	b.archive = newArchive(b.env, cfg.Store, cfg.Format)
	return b, nil
}

func (c Config) check() error {
	if c.Store == nil || c.Format == nil {
		return errors.New("segment: the Config needs a Store and a Format")
	}
	if ext := c.Format.Extension(); len(ext) < 2 || ext[0] != '.' || strings.ContainsAny(ext, `/\`) {
		return fmt.Errorf("segment: the format's extension %q must be a dot and a name", ext)
	}
	return errors.Join(
		notNegative("MaxRows", c.MaxRows), notNegative("MaxBytes", c.MaxBytes),
		notNegative("MaxAge", c.MaxAge), notNegative("MaxMemory", c.MaxMemory))
}

func notNegative[T ~int64](name string, limit T) error {
	if limit < 0 {
		return fmt.Errorf("segment: %s %v is negative", name, limit)
	}
	return nil
}

// Run carries out an assignment: it acquires the key's consumer, reads, publishes, commits and releases.
//
// A store's errors are retried for two minutes, fs.ErrPermission not at all. After that, an error
// from Poll, or the cancelling of ctx, Run returns the error with what it did publish, and the next
// assignment reads the rest again. To finish early and keep what was read, close a.Stop instead.
func (b *Builder) Run(ctx context.Context, a Assignment) (Result, error) {
	if err := errors.Join(notNegative("MaxRecords", a.MaxRecords), notNegative("MaxDuration", a.MaxDuration)); err != nil {
		return Result{}, err
	}
	return newRun(b, a).run(ctx)
}
