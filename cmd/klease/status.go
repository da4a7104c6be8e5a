package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/pool"
)

type status struct {
	Consumers []consumerStatus `json:"consumers"`
	Waiting   int              `json:"waiting"`
	Failing   []failingTopic   `json:"failing,omitempty"`
}

type failingTopic struct {
	Topic string    `json:"topic"`
	Since time.Time `json:"since"`
	Error string    `json:"error"`
}

type consumerStatus struct {
	Topic      string            `json:"topic"`
	Group      string            `json:"group"`
	Cluster    string            `json:"cluster"`
	Chosen     []int32           `json:"chosen,omitzero"`
	State      pool.State        `json:"state"`
	CaughtUp   bool              `json:"caught_up"`
	HeldSince  time.Time         `json:"held_since,omitzero"`
	ReapAt     time.Time         `json:"reap_at,omitzero"`
	LastError  string            `json:"last_error,omitempty"`
	Partitions []partitionStatus `json:"partitions"`
}

type partitionStatus struct {
	Partition     int32     `json:"partition"`
	Committed     int64     `json:"committed"`
	Marked        int64     `json:"marked"`
	Position      int64     `json:"position"`
	End           int64     `json:"end"`
	Lag           int64     `json:"lag"`
	CommitPending bool      `json:"commit_pending"`
	PendingSince  time.Time `json:"pending_since,omitzero"`
	Stalled       bool      `json:"stalled"`
}

func (pg pages) status(stats pool.Stats) status {
	s := status{Consumers: []consumerStatus{}, Waiting: stats.Waiting}
	for _, c := range stats.Consumers {
		cs := consumerStatus{
			Topic: c.Key.Topic, Group: c.Key.Group, Cluster: c.Key.Cluster, Chosen: c.Chosen,
			State: c.State, CaughtUp: c.CaughtUp, HeldSince: c.HeldSince, ReapAt: c.ReapAt,
			Partitions: []partitionStatus{},
		}
		if c.LastError != nil {
			cs.LastError = c.LastError.Error()
		}
		for _, p := range c.Partitions {
			cs.Partitions = append(cs.Partitions, partitionStatus{
				Partition: p.Partition, Committed: p.Committed, Marked: p.Marked, Position: p.Position, End: p.End, Lag: p.Lag,
				CommitPending: !p.PendingSince.IsZero(), PendingSince: p.PendingSince, Stalled: p.Stalled,
			})
		}
		s.Consumers = append(s.Consumers, cs)
	}
	if pg.topics != nil {
		for _, t := range pg.topics() {
			if t.Err != nil {
				s.Failing = append(s.Failing, failingTopic{t.Name, t.Since, t.Err.Error()})
			}
		}
	}
	return s
}

// failureMetrics has series for each topic that has ever failed, and so none in a healthy run.
func failureMetrics(states func() []topics.State) prometheus.Collector {
	failing := prometheus.NewDesc("klease_topic_failing", "1 while a topic fails and is being tried again.", []string{"topic"}, nil)
	failures := prometheus.NewDesc("klease_topic_failures_total", "Times that storing a topic ended with an error.", []string{"topic"}, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, t := range states() {
			if t.Failures == 0 {
				continue
			}
			now := 0.0
			if t.Err != nil {
				now = 1
			}
			out <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, now, t.Name)
			out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(t.Failures), t.Name)
		}
	})
}
