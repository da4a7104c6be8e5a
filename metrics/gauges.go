package metrics

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/pool"
)

// A snapshot is the state of some pools, added up.
type snapshot struct {
	consumers map[pool.State]int64
	waiting   int64
	damage    map[string]int64 // journal files, by what is wrong with them
	keys      map[pool.Key]backlog
	chosen    map[chosenSet]backlog // these are also counted in keys

	// A zero time means that there is none.
	oldestLease, oldestUnpublished time.Time
	oldestPending                  map[string]time.Time // by cluster
}

// A chosenSet names a consumer with chosen partitions.
type chosenSet struct {
	key        pool.Key
	partitions string
}

type backlog struct{ lag, stalled int64 }

func (b backlog) plus(other backlog) backlog {
	return backlog{b.lag + other.lag, b.stalled + other.stalled}
}

// formatPartitions writes sorted partitions as the command takes them: 0-3,7.
func formatPartitions(partitions []int32) string {
	var runs []string
	for first, i := 0, 0; i < len(partitions); i++ {
		if i+1 < len(partitions) && partitions[i+1] == partitions[i]+1 {
			continue
		}
		run := fmt.Sprint(partitions[first])
		if i > first {
			run += fmt.Sprint("-", partitions[i])
		}
		runs, first = append(runs, run), i+1
	}
	return strings.Join(runs, ",")
}

func takeSnapshot(pools []*pool.Pool) snapshot {
	s := snapshot{
		consumers:     map[pool.State]int64{pool.Opening: 0, pool.Held: 0, pool.Idle: 0, pool.Closing: 0},
		damage:        map[string]int64{},
		keys:          map[pool.Key]backlog{},
		chosen:        map[chosenSet]backlog{},
		oldestPending: map[string]time.Time{},
	}
	for _, p := range pools {
		stats := p.Stats()
		s.waiting += int64(stats.Waiting)
		s.damage["truncated"] += int64(stats.JournalTruncated)
		s.damage["corrupt"] += int64(stats.JournalCorrupt)
		s.damage["newer"] += int64(stats.JournalNewer)
		s.oldestUnpublished = timers.Earlier(s.oldestUnpublished, seam.Of(p).Events.OldestUnpublished())
		for cluster := range seam.Of(p).Events.Clusters() {
			if _, ok := s.oldestPending[cluster]; !ok {
				s.oldestPending[cluster] = time.Time{}
			}
		}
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
	s.oldestLease = timers.Earlier(s.oldestLease, c.HeldSince)
	var b backlog
	for _, p := range c.Partitions {
		s.oldestPending[c.Key.Cluster] = timers.Earlier(s.oldestPending[c.Key.Cluster], p.PendingSince)
		b.lag += p.Lag
		if p.Stalled {
			b.stalled++
		}
	}
	s.keys[c.Key] = s.keys[c.Key].plus(b)
	if c.Chosen != nil {
		ch := chosenSet{c.Key, formatPartitions(c.Chosen)}
		s.chosen[ch] = s.chosen[ch].plus(b)
	}
}

type gauges struct {
	consumers, waiting, damage, lag, stalled      *prometheus.Desc
	chosenLag, chosenStalled                      *prometheus.Desc
	oldestLease, oldestPending, oldestUnpublished *prometheus.Desc
}

func newGauges() gauges {
	return gauges{
		consumers: newDesc("consumers", "Consumers in the pool.", "state"),
		waiting:   newDesc("acquires_waiting", "Calls of Acquire that are waiting."),
		damage:    newDesc("journal_damaged_files", "Journal files that could not be used when the pool started.", "reason"),
		lag:       newDesc("lag_records", "Offsets from the marks to the ends of the partitions that an open consumer owns.", "cluster", "topic", "group"),
		stalled:   newDesc("stalled_partitions", "Partitions of an open consumer that cannot go on without help.", "cluster", "topic", "group"),

		chosenLag:     newDesc("chosen_lag_records", "The lag of one consumer with chosen partitions.", "cluster", "topic", "group", "partitions"),
		chosenStalled: newDesc("chosen_stalled_partitions", "The stalled partitions of one consumer with chosen partitions.", "cluster", "topic", "group", "partitions"),

		oldestLease:       newDesc("oldest_lease_timestamp_seconds", "When the oldest lease that is held began, or 0."),
		oldestPending:     newDesc("oldest_pending_commit_timestamp_seconds", "When the oldest uncommitted mark of an open consumer was made, or 0.", "cluster"),
		oldestUnpublished: newDesc("oldest_unpublished_record_timestamp_seconds", "When the oldest record that is not yet published was read, or 0."),
	}
}

func (g gauges) describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		g.consumers, g.waiting, g.damage, g.lag, g.stalled, g.chosenLag, g.chosenStalled, g.oldestLease, g.oldestPending, g.oldestUnpublished,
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
	for key, b := range s.keys {
		send(g.lag, float64(b.lag), key.Cluster, key.Topic, key.Group)
		send(g.stalled, float64(b.stalled), key.Cluster, key.Topic, key.Group)
	}
	for c, b := range s.chosen {
		send(g.chosenLag, float64(b.lag), c.key.Cluster, c.key.Topic, c.key.Group, c.partitions)
		send(g.chosenStalled, float64(b.stalled), c.key.Cluster, c.key.Topic, c.key.Group, c.partitions)
	}
	for cluster, since := range s.oldestPending {
		send(g.oldestPending, unixSeconds(since), cluster)
	}
	send(g.waiting, float64(s.waiting))
	send(g.oldestLease, unixSeconds(s.oldestLease))
	send(g.oldestUnpublished, unixSeconds(s.oldestUnpublished))
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
