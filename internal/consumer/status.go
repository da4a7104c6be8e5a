package consumer

import (
	"cmp"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
)

// Status is a snapshot of a consumer.
type Status struct {
	Polling    bool // a Poll is waiting for records
	CaughtUp   bool // it has joined, and each partition has reached its end once
	LastError  error
	Partitions []PartitionStatus
}

// PartitionStatus is a snapshot of an owned partition. pool.PartitionStats documents it.
type PartitionStatus struct {
	Partition                        int32
	Committed, Marked, Position, End int64
	Lag                              int64
	PendingSince                     time.Time
	Stalled, Revoking                bool
}

// Status does no I/O.
func (c *Consumer) Status() Status {
	c.mu.Lock()
	defer c.unlock()
	s := Status{CaughtUp: c.ownership.settledLocked(), LastError: cmp.Or(c.reader.Trouble(), c.lastErr), Polling: c.fetches.waiting > 0}
	for p := range c.parts.all() {
		at := p.Offsets()
		s.CaughtUp = s.CaughtUp && at.CaughtUp
		s.Partitions = append(s.Partitions, PartitionStatus{
			Partition: p.ID(), Committed: at.Committed, Marked: at.Mark, Position: at.Position, End: at.End, Lag: at.Lag,
			PendingSince: p.pendingSince, Stalled: p.Stage() == partition.Stalled, Revoking: p.Stage() >= partition.Revoking,
		})
	}
	return s
}

// Report makes err the consumer's last error.
func (l *Lease) Report(err error) {
	l.c.mu.Lock()
	defer l.c.unlock()
	l.c.lastErr = err
}

// Trouble says why the cluster cannot be read just now, or returns nil.
func (l *Lease) Trouble() error {
	l.c.mu.Lock()
	defer l.c.unlock()
	return cmp.Or(l.c.reader.Trouble(), l.c.topic.trouble)
}

// State is a snapshot of a partition for its holder. lease.PartitionState documents it.
type State struct {
	Period                           uint64
	Claimed                          bool
	Committed, Marked, Position, End int64
	AtLogStart                       bool
	OutputID                         string
}

// State returns zero for a partition that is not owned.
func (l *Lease) State(id int32) State {
	l.c.mu.Lock()
	defer l.c.unlock()
	if p := l.c.parts.get(id); p != nil {
		return l.stateLocked(p)
	}
	return State{}
}

// Claimed returns the State of each partition that the lease has a claim on.
func (l *Lease) Claimed() map[int32]State {
	l.c.mu.Lock()
	defer l.c.unlock()
	states := map[int32]State{}
	for p := range l.c.parts.all() {
		if state := l.stateLocked(p); state.Claimed {
			states[p.ID()] = state
		}
	}
	return states
}

func (l *Lease) stateLocked(p *owned) State {
	at := p.Offsets()
	return State{
		Period: p.Period().Period, Claimed: p.claim != nil && p.claim.lease == l,
		Committed: at.Committed, Marked: at.Mark, Position: at.Position, End: at.End, AtLogStart: at.AtLogStart, OutputID: at.Output,
	}
}
