package consumer

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/cluster"
	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
)

// Config is all that a Consumer needs from its pool.
type Config struct {
	Key      Key
	Choice   *Choice         // nil lets the group choose
	Options  []kgo.Opt       // with any, the consumer shares nothing
	Common   cluster.Options // the options of its cluster
	Start    Start
	SkipGaps bool
	Output   *output.Output // of the lease that it is opened for, if that is a builder's

	Log      *slog.Logger
	Journal  *journal.Journal // for a key with no group, one that keeps every mark, in memory
	Perturb  perturb.Hook
	Clock    *timers.Clock
	Events   *events.Recorder // its cluster's Recorder
	Clusters *cluster.Set

	Admit func(context.Context, Applicant) error // may be nil

	LeaseTimeout time.Duration
	Keeper       Keeper
}

// A Keeper is the pool's entry for a Consumer.
type Keeper interface {
	// Released is called, with no lock held, when a lease ends by Release or by its timeout.
	// broken says that the consumer is of no further use.
	Released(broken bool)
}

// A Consumer reads some partitions of one topic. It has one Lease at a time, or none.
type Consumer struct {
	// mu guards this group of fields and the next, and every Lease and Claim. Release it with the unlock method.
	// This group is all that a warm Acquire and Release touch. It lies together, since among many keys it is seldom in the CPU's cache.
	mu             sync.Mutex
	lease          *Lease
	broken         error    // every call returns it: the topic is gone, or another output has the group
	later          []func() // log lines and hooks, for once mu is free
	journalChanged bool     // the journal has changed in memory, and its write has not been started
	leases         leases

	refusal   error   // why the group refuses the member; Poll or Claims reports it once
	failure   failure // a background request's error, also reported once
	parts     table
	changed   signal // pulses on any change that a waiter may be waiting for
	lastErr   error  // for the status page
	closed    bool
	topic     topicWatch
	fetches   fetches
	questions questions
	commits   committer
	strays    strays
	ownership ownership
	census    census

	cfg     Config
	log     *slog.Logger
	cluster *cluster.Cluster
	member  member.Member
	reader  *fetcher.Reader

	ctx        context.Context // ends all work in the background
	cancel     context.CancelFunc
	background sync.WaitGroup // added to under mu, while not closed
}

// An owned is a partition that the consumer owns. It adds what package partition must not know of: the holder, and times.
type owned struct {
	claim     *Claim // under the current lease; nil until one begins
	claimedBy uint64 // the number of the lease that had the last claim
	partition.Partition

	fetching

	leaving  bool      // it is being given up
	asking   bool      // a request for its commit, its bounds or an epoch's end is under way
	failures int       // of that request, in a row
	askAt    time.Time // real time before which that request is not retried
	resumeAt time.Time // real time before which a failed Resume function is not called again

	pendingSince time.Time
	markedBy     *Lease // whose marks are pending
}

// A table has the owned partitions by number, and nil for the others.
type table []*owned

func (t table) get(id int32) *owned {
	if id < 0 || int(id) >= len(t) {
		return nil
	}
	return t[id]
}

func (t table) all() iter.Seq[*owned] {
	return func(yield func(*owned) bool) {
		for _, p := range t {
			if p != nil && !yield(p) {
				return
			}
		}
	}
}

func (t table) ids() (ids []int32) {
	for p := range t.all() {
		ids = append(ids, p.ID())
	}
	return ids
}

// answerLocked hands an answer to its partition, which drops it if it was asked for in an earlier period of ownership.
func (c *Consumer) answerLocked(a partition.Answer) {
	if p := c.parts.get(a.For().Partition); p != nil {
		c.stepLocked(p, a)
	}
}

func (c *Consumer) stepLocked(p *owned, ev partition.Event) { c.applyLocked(p, p.Step(ev)) }

// applyLocked carries out effects. None of them waits, so the partition cannot be revoked between them.
func (c *Consumer) applyLocked(p *owned, effects []partition.Effect) {
	for _, effect := range effects {
		switch e := effect.(type) {
		case partition.EndClaim:
			p.claim.lease.workLost = p.claim.lease.workLost || e.WorkLost
			p.claim.endLocked(e.Cause)
			c.ownership.claimsChangedLocked()
		case partition.ScheduleCommit:
			c.commits.scheduleLocked(p)
		case partition.PutJournal:
			c.commits.putJournalLocked(p.ID(), e.Entry)
		case partition.DropJournal:
			c.commits.dropJournalLocked(p.ID())
		case partition.Skip:
			c.cfg.Events.Add(events.OffsetSkipped, e.To-e.From)
			c.later = append(c.later, func() {
				c.log.Warn("skipped offsets that were deleted before they were read", "partition", p.ID(), "from", e.From, "to", e.To)
			})
		case partition.Warn:
			if c.lastErr = e.Err; e.Loss {
				c.later = append(c.later, func() { c.log.Error("records were lost", "error", e.Err) })
			}
		}
	}
	if !p.Pending() {
		p.pendingSince, p.markedBy = time.Time{}, nil
	}
	c.fetches.tellLocked(p)
}

// unlock releases mu, and then writes the log lines and calls the hooks that were put off while it was held.
func (c *Consumer) unlock() {
	if c.journalChanged {
		c.commits.syncJournalLocked()
	}
	later := c.later
	c.later = nil
	c.mu.Unlock()
	for _, do := range later {
		do()
	}
}

// wakeLocked has every waiter check the state again.
func (c *Consumer) wakeLocked() { c.changed.pulse() }

// awaitRelocking returns when ready is true or ctx is done. It releases mu while it waits.
func (c *Consumer) awaitRelocking(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		changed := c.changed.context()
		c.unlock()
		select {
		case <-changed.Done():
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return nil
}

// goLocked runs work in the background, unless the consumer is closing.
func (c *Consumer) goLocked(work func()) {
	if !c.closed {
		c.background.Go(work)
	}
}

// persist repeats ask, with backoff, until it succeeds, the cluster refuses, or ctx is done.
func (c *Consumer) persist(ctx context.Context, ask func(context.Context) error) error {
	return requestBackoff.Retry(ctx, func() error { return ask(ctx) }, func(err error, _ int) bool {
		if isPermanent(err) {
			return false
		}
		if ctx.Err() == nil {
			c.log.Warn("request failed; will try again", "error", err)
		}
		return true
	})
}

func isPermanent(err error) bool {
	return kafka.Refused(err) || errors.Is(err, ErrTopicRecreated) || errors.Is(err, output.ErrShared)
}
