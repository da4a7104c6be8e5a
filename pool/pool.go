package pool

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/consumer/cluster"
	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/timers"
)

// carrier lets segment, retry and metrics share the pool's clock and figures.
type carrier = seam.Carrier

// A Pool keeps consumers alive between the tasks that use them. It is safe for concurrent use.
type Pool struct {
	carrier
	cfg      Config
	clock    *timers.Clock
	events   *events.Recorder
	log      *slog.Logger
	journal  *journal.Journal
	marks    *journal.Journal // carries the marks of keys with no group from one consumer to the next
	clusters *cluster.Set

	// ctx is the parent of every open and close. Close cancels it when it runs out of time.
	ctx    context.Context
	abort  context.CancelFunc
	work   sync.WaitGroup // the opens and closes under way
	ending ending

	// mu guards the rest, and every entry. It is never held across Kafka, the disk or a user's
	// function. A consumer's mutex may be taken under it.
	mu       sync.Mutex
	entries  registry
	idle     idleList
	closing  int       // entries in that state
	waiters  []*waiter // in order of arrival
	reapAt   *timers.Timer
	reapSet  bool
	held     int           // entries in that state
	refusing bool          // Shutdown or Close has been called, so no lease is given out
	drained  chan struct{} // made by Shutdown, and closed when no entry is held
	isClosed bool          // every consumer has been told to close
}

// New returns a Pool with no consumers. It fails on a negative limit, and on a JournalDir that
// cannot be read or that another pool is using.
func New(cfg Config) (*Pool, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, time.Minute)
	log := cmp.Or(cfg.Logger, slog.Default())
	j, err := journal.Open(cfg.JournalDir, log)
	if err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}
	p := &Pool{
		cfg:     cfg,
		clock:   timers.New(cfg.Clock),
		events:  new(events.Recorder),
		log:     log,
		journal: j,
		marks:   journal.InMemory(),
		entries: newRegistry(),
	}
	p.ctx, p.abort = context.WithCancel(context.Background())
	p.clusters = cluster.NewSet(cluster.Config{
		Context: p.ctx, Log: log, Events: p.events, Budget: fetcher.NewBudget(cfg.MaxFetchMemory),
		Perturb: func() perturb.Hook { return seam.Of(p).Perturb },
	})
	p.ending.done = make(chan struct{})
	p.reapAt = p.clock.NewTimer(p.reapInBackground)
	p.carrier = seam.Carry(&seam.Pool{Clock: p.clock, Events: p.events, Log: p.log, Life: p.ctx, RefreshEnds: p.refreshEnds, Spare: p.spare})
	return p, nil
}
