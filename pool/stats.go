package pool

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
)

// State is where a consumer is in its life.
type State string

// The states of a consumer.
const (
	Opening State = "opening"
	Held    State = "held"
	Idle    State = "idle"
	Closing State = "closing"
)

// Stats is a snapshot of a Pool. Later releases may add fields.
type Stats struct {
	Consumers []ConsumerStats // by topic, group, cluster and chosen partitions
	Waiting   int             // calls of Acquire

	// Counts since New.
	Opened, Reused             int64 // leases, on a new consumer and on one that had been leased before
	Reaped, Evicted, Displaced int64 // consumers closed when idle, by Evict, and to make room
	LeaseTimeouts              int64
	Rebalances                 int64 // assignments that the consumers were given, each one's first included
	Commits, FailedCommits     int64 // of single consumers, which may share a request
	SkippedOffsets             int64 // under SkipGaps

	// Files of the journal that New could not use.
	JournalTruncated, JournalCorrupt, JournalNewer int
}

// ConsumerStats is a snapshot of one consumer.
type ConsumerStats struct {
	Key        Key     // with the cluster in its standard spelling
	Chosen     []int32 // in order; nil if the group chooses. Under AllPartitions, those that it has so far
	State      State
	HeldSince  time.Time // zero unless held
	ReapAt     time.Time // zero unless idle
	Polling    bool      // a Poll is waiting for records
	CaughtUp   bool      // it has joined its group, and each of its partitions has been read to its end once
	LastError  error     // the latest trouble, which may be over
	Partitions []PartitionStats
}

// PartitionStats is a snapshot of a partition that a consumer owns.
type PartitionStats struct {
	Partition int32

	// Committed is -1 if the group has no commit. End is the last end that the consumer has heard of, or -1.
	Committed, Marked, Position, End int64

	Lag          int64     // offsets from the mark to End
	PendingSince time.Time // when the oldest uncommitted mark was made; zero if there is none
	Stalled      bool      // it waits for a Seek
	Revoking     bool      // it is being given up
}

// Stats returns a snapshot. It does not wait for the network.
func (p *Pool) Stats() Stats {
	count, damage := p.events.Count, p.journal.Damage()
	s := Stats{
		Opened: count(events.AcquiredNew), Reused: count(events.AcquiredAgain),
		Reaped: count(events.ClosedReaped), Evicted: count(events.ClosedEvicted), Displaced: count(events.ClosedDisplaced),
		LeaseTimeouts: count(events.LeaseTimedOut),
		Rebalances:    count(events.Rebalanced),
		Commits:       count(events.CommitDone), FailedCommits: count(events.CommitFailed),
		SkippedOffsets:   count(events.OffsetSkipped),
		JournalTruncated: damage.Truncated, JournalCorrupt: damage.Corrupt, JournalNewer: damage.Newer,
	}
	p.mu.Lock()
	s.Waiting = len(p.waiters)
	entries := make([]entry, 0, p.entries.count)
	for e := range p.entries.all() {
		entries = append(entries, *e)
	}
	p.mu.Unlock()

	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(compareKeys(a.key, b.key), a.choice.Compare(b.choice)) })
	for i := range entries {
		s.Consumers = append(s.Consumers, p.statsOf(&entries[i]))
	}
	return s
}

func (p *Pool) statsOf(e *entry) ConsumerStats {
	s := ConsumerStats{Key: Key(e.key), State: e.state}
	if e.state == Idle {
		s.ReapAt = p.deadline(e)
	}
	if e.state == Held {
		s.HeldSince = p.clock.TimeAt(e.since)
	}
	if e.choice != nil {
		s.Chosen = append([]int32{}, e.choice.IDs...)
	}
	if e.consumer == nil {
		return s
	}
	status := e.consumer.Status()
	s.Polling, s.CaughtUp, s.LastError = status.Polling, status.CaughtUp, status.LastError
	for _, partition := range status.Partitions {
		s.Partitions = append(s.Partitions, PartitionStats(partition))
		if e.choice != nil && e.choice.IDs == nil {
			s.Chosen = append(s.Chosen, partition.Partition)
		}
	}
	return s
}

// consumers returns those that are held or idle.
func (p *Pool) consumers() (open []*consumer.Consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := range p.entries.all() {
		if e.state == Held || e.state == Idle {
			open = append(open, e.consumer)
		}
	}
	return open
}

// refreshEnds asks where the logs end, so that the lag is right for consumers that nobody polls.
// A consumer whose request fails keeps the ends that it had.
func (p *Pool) refreshEnds(ctx context.Context) {
	var wg sync.WaitGroup
	for _, c := range p.consumers() {
		wg.Go(func() { _ = c.RefreshEnds(ctx) })
	}
	wg.Wait()
}

func (p *Pool) spare(ctx context.Context, topic string) bool {
	return slices.ContainsFunc(p.consumers(), func(c *consumer.Consumer) bool { return c.Spare(ctx, topic) })
}
