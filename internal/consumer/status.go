package consumer

import "time"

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
	Stalled                          bool
}

// Status does no I/O.
func (c *Consumer) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Status{CaughtUp: c.joined && len(c.awaited) == 0, LastError: c.lastErr, Polling: c.interrupt != nil}
	for p := range c.owned() {
		s.CaughtUp = s.CaughtUp && p.watch.caughtUp
		s.Partitions = append(s.Partitions, PartitionStatus{
			Partition: p.id,
			Committed: p.committed, Marked: p.marked.Offset, Position: p.delivered.Offset, End: p.watch.end,
			Lag:          max(0, p.watch.end-max(p.marked.Offset, p.skipTo)),
			PendingSince: p.pendingSince,
			Stalled:      p.stage == stalled,
		})
	}
	return s
}
