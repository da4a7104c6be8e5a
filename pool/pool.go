package pool

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/env"
)

// carrier lets segment, retry and metrics share the pool's clock and figures.
type carrier = env.Carrier

// A Pool keeps group consumers alive between the tasks that use them. It is safe for concurrent use.
type Pool struct {
	carrier
	cfg     Config
	env     *env.Env
	journal *journal.Journal

	// ctx is the parent of every open and close. Close cancels it when it runs out of time.
	ctx    context.Context
	abort  context.CancelFunc
	work   sync.WaitGroup // the opens and closes under way
	ending shutdown

	// mu guards the rest, and every entry. It is never held across Kafka, the disk or a user's
	// function. A consumer's mutex may be taken under it.
	mu       sync.Mutex
	entries  map[consumer.Key]*entry
	spelled  map[Key]*entry // by a spelling that was used, which spares a warm Acquire the parsing
	idle     idleList
	closing  int       // entries in that state
	waiters  []*waiter // in order of arrival
	reapAt   *env.Timer
	reapSet  bool
	isClosed bool
}

// New returns a Pool with no consumers. It fails on a negative limit, and on a JournalDir that
// cannot be read or that another pool is using.
func New(cfg Config) (*Pool, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, time.Minute)
	e := env.New(cfg.Clock, cfg.Logger)
	j, err := journal.Open(cfg.JournalDir, e.Log)
	if err != nil {
		e.Close(context.Background())
		return nil, fmt.Errorf("pool: %w", err)
	}
	p := &Pool{
		carrier: env.Carry(e),
		cfg:     cfg,
		env:     e,
		journal: j,
		entries: map[consumer.Key]*entry{},
		spelled: map[Key]*entry{},
	}
	p.ctx, p.abort = context.WithCancel(context.Background())
	p.ending.done = make(chan struct{})
	p.reapAt = e.NewTimer(p.reapInBackground)
	e.RefreshEnds = p.refreshEnds
	return p, nil
}
