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

// Offsets returns those of the partitions that the lease has a claim on.
func (l *Lease) Offsets() map[int32]partition.Offsets {
	l.c.mu.Lock()
	defer l.c.unlock()
	offsets := map[int32]partition.Offsets{}
	for p := range l.c.parts.all() {
		if p.claim != nil && p.claim.lease == l {
			offsets[p.ID()] = p.Offsets()
		}
	}
	return offsets
}

// OffsetsOf returns those of a partition, or zeros if it is not owned.
func (l *Lease) OffsetsOf(id int32) partition.Offsets {
	l.c.mu.Lock()
	defer l.c.unlock()
	if p := l.c.parts.get(id); p != nil {
		return p.Offsets()
	}
	return partition.Offsets{}
}

// Owns reports whether the lease has a claim on the partition.
func (l *Lease) Owns(id int32) bool {
	l.c.mu.Lock()
	defer l.c.unlock()
	p := l.c.parts.get(id)
	return p != nil && p.claim != nil && p.claim.lease == l
}

// Period returns a number for the partition's present period of ownership, or 0 if it is not owned.
func (l *Lease) Period(id int32) uint64 {
	l.c.mu.Lock()
	defer l.c.unlock()
	if p := l.c.parts.get(id); p != nil {
		return p.Period().Period
	}
	return 0
}
