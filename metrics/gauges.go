package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/pool"
)

// A snapshot is the state of some pools, added up.
type snapshot struct {
	consumers map[pool.State]int64
	waiting   int64
	damage    map[string]int64 // journal files, by what is wrong with them
	readers   map[reader]backlog

	oldestLease, oldestPending, oldestUnpublished time.Time // zero for none
}

// A reader leaves out the cluster, whose spelling would make a poor label.
type reader struct{ topic, group string }

type backlog struct{ lag, stalled int64 }

func takeSnapshot(pools []*pool.Pool) snapshot {
	s := snapshot{
		consumers: map[pool.State]int64{pool.Opening: 0, pool.Held: 0, pool.Idle: 0, pool.Closing: 0},
		damage:    map[string]int64{},
		readers:   map[reader]backlog{},
	}
	for _, p := range pools {
		stats := p.Stats()
		s.waiting += int64(stats.Waiting)
		s.damage["truncated"] += int64(stats.JournalTruncated)
		s.damage["corrupt"] += int64(stats.JournalCorrupt)
		s.damage["newer"] += int64(stats.JournalNewer)
		s.oldestUnpublished = env.Earlier(s.oldestUnpublished, env.Of(p).OldestUnpublished())
		for _, c := range stats.Consumers {
			s.add(c)
		}
	}
	return s
}

func (s *snapshot) add(c pool.ConsumerStats) {
	s.consumers[c.State]++
	if c.State != pool.Held && c.State != pool.Idle {
		return
	}
	s.oldestLease = env.Earlier(s.oldestLease, c.HeldSince)
	r := reader{c.Key.Topic, c.Key.Group}
	b := s.readers[r]
	for _, p := range c.Partitions {
		s.oldestPending = env.Earlier(s.oldestPending, p.PendingSince)
		b.lag += p.Lag
		if p.Stalled {
			b.stalled++
		}
	}
	s.readers[r] = b
}

type gauges struct {
	consumers, waiting, damage, lag, stalled      *prometheus.Desc
	oldestLease, oldestPending, oldestUnpublished *prometheus.Desc
}

func newGauges() gauges {
	return gauges{
		consumers: newDesc("consumers", "Consumers in the pool.", "state"),
		waiting:   newDesc("acquires_waiting", "Calls of Acquire that are waiting."),
		damage:    newDesc("journal_damaged_files", "Journal files that could not be used when the pool started.", "reason"),
		lag:       newDesc("lag_records", "Offsets from the marks to the ends of the partitions that an open consumer owns.", "topic", "group"),
		stalled:   newDesc("stalled_partitions", "Partitions of an open consumer that cannot go on without help.", "topic", "group"),

		oldestLease:       newDesc("oldest_lease_timestamp_seconds", "When the oldest lease that is held began, or 0."),
		oldestPending:     newDesc("oldest_pending_commit_timestamp_seconds", "When the oldest uncommitted mark of an open consumer was made, or 0."),
		oldestUnpublished: newDesc("oldest_unpublished_record_timestamp_seconds", "When the oldest record that is not yet published was read, or 0."),
	}
}

func (g gauges) describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		g.consumers, g.waiting, g.damage, g.lag, g.stalled, g.oldestLease, g.oldestPending, g.oldestUnpublished,
	} {
		out <- d
	}
}

func (g gauges) collect(out chan<- prometheus.Metric, s snapshot) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for state, n := range s.consumers {
		send(g.consumers, float64(n), string(state))
	}
	for reason, n := range s.damage {
		send(g.damage, float64(n), reason)
	}
	for r, b := range s.readers {
		send(g.lag, float64(b.lag), r.topic, r.group)
		send(g.stalled, float64(b.stalled), r.topic, r.group)
	}
	send(g.waiting, float64(s.waiting))
	send(g.oldestLease, unixSeconds(s.oldestLease))
	send(g.oldestPending, unixSeconds(s.oldestPending))
	send(g.oldestUnpublished, unixSeconds(s.oldestUnpublished))
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
