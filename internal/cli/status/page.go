package status

import (
	"time"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/pool"
)

// A Page is the answer of /status.
type Page struct {
	Consumers []consumerStatus `json:"consumers"`
	Waiting   int              `json:"waiting"`
	Failing   []failingTopic   `json:"failing,omitempty"`
	Trouble   []troubledTopic  `json:"trouble,omitempty"`
}

// A troubledTopic has a task that is waiting for something, and still trying.
type troubledTopic struct {
	Topic string `json:"topic"`
	Error string `json:"error"`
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

func newPage(stats pool.Stats, states []topics.State, troubles []trouble) Page {
	s := Page{Consumers: []consumerStatus{}, Waiting: stats.Waiting}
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
	for _, t := range states {
		if t.Err != nil {
			s.Failing = append(s.Failing, failingTopic{t.Name, t.Since, t.Err.Error()})
		}
	}
	for _, t := range troubles {
		s.Trouble = append(s.Trouble, troubledTopic{t.topic, t.err.Error()})
	}
	return s
}
