package consumer

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/env"
)

// Start says where a partition with no commit begins. The zero value is the start of the log.
type Start struct {
	set       bool
	timestamp int64 // as ListOffsets takes it
}

// StartLatest begins at the end of the log.
func StartLatest() Start { return Start{true, latest} }

// StartAt begins at the first record from t on.
func StartAt(t time.Time) Start { return Start{true, max(0, t.UnixMilli())} }

// Config is all that a Consumer needs from its pool.
type Config struct {
	Key          Key
	Options      []kgo.Opt
	Start        Start
	SkipGaps     bool
	LeaseTimeout time.Duration
	Env          *env.Env
	Journal      *journal.Journal

	// Released is called, with no lock held, when a lease ends by Release or by its timeout.
	// broken says that the consumer is of no further use.
	Released func(broken bool)
}

// A Consumer is one member of a group. It has one Lease at a time, or none.
type Consumer struct {
	cfg    Config
	env    *env.Env
	log    *slog.Logger
	client *kgo.Client
	topic  topicInfo       // as of opening
	starts map[int32]int64 // where partitions with no commit begin, if not at the start of the log

	readCommitted bool

	ctx        context.Context // ends the client and all work in the background
	cancel     context.CancelFunc
	background sync.WaitGroup // chores and probes, which only a live lease starts

	commitTimer, leaseTimer *env.Timer
	inFlight                inFlight

	// The package comment gives the order of these locks.
	fetchSlot, commitSlot slot
	assigning, journaling sync.Mutex
	mu                    sync.Mutex

	// mu guards the rest.
	lease     *Lease
	lastUse   time.Time      // of the lease, if there is a lease timeout
	used      bool           // it has had a lease
	parts     []*partition   // by number; nil where not owned
	awaited   map[int32]bool // assigned, with their commits still being fetched
	joined    bool           // it has been given an assignment, if only an empty one
	turn      int            // where Poll looks first, so that partitions take turns
	paused    map[int32]bool // as franz-go has it; pauses outlive rebalances
	interrupt func()         // wakes the poll of franz-go
	shuffled  signal         // a partition came or went, or a claim began again
	commits   commitState
	watching  watchState
	err       error // for Poll or Claims to report once
	lastErr   error // for the status page
	broken    error // for every call: the topic is gone
	closed    bool
	abandoned []Uncommitted // what closing could not commit
}

// owned yields the partitions in order. The caller holds mu.
func (c *Consumer) owned() iter.Seq[*partition] {
	return func(yield func(*partition) bool) {
		for _, p := range c.parts {
			if p != nil && !yield(p) {
				return
			}
		}
	}
}

func (c *Consumer) partitionLocked(id int32) *partition {
	if id < 0 || int(id) >= len(c.parts) {
		return nil
	}
	return c.parts[id]
}

// ownsLocked reports whether p's period of ownership is still running.
func (c *Consumer) ownsLocked(p *partition) bool { return c.parts[p.id] == p && p.stage != leaving }

// wakeLocked has a waiting Poll look at the state again.
func (c *Consumer) wakeLocked() {
	if c.interrupt != nil {
		c.interrupt()
	}
}

// reportLocked has the next Poll or Claims return err.
func (c *Consumer) reportLocked(err error) {
	c.err, c.lastErr = err, err
	c.wakeLocked()
}
