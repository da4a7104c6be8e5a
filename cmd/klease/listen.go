package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
)

// listen serves the read-only pages for operators, until stop is called.
func (a *app) listen(addr string, p *pool.Pool, ready func(pool.Stats) bool) (stop func(), err error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := metrics.Register(registry, p); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready(p.Stats()) {
			http.Error(w, "catching up", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(statusOf(p.Stats())) // Only a reader that has gone can fail it.
	})

	listener, err := new(net.ListenConfig).Listen(a.stopping, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	a.log.Info("listening", "addr", listener.Addr().String())
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("stopped listening", "error", err)
		}
	}()
	return func() {
		_ = server.Close()
		<-done
	}, nil
}

// caughtUp reports whether every consumer with a task has read its partitions to their ends.
func caughtUp(stats pool.Stats) bool {
	return !slices.ContainsFunc(stats.Consumers, func(c pool.ConsumerStats) bool {
		return c.State == pool.Opening || c.State == pool.Held && !c.CaughtUp
	})
}

type status struct {
	Consumers []consumerStatus `json:"consumers"`
	Waiting   int              `json:"waiting"`
}

type consumerStatus struct {
	Topic      string            `json:"topic"`
	Group      string            `json:"group"`
	Cluster    string            `json:"cluster"`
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

func statusOf(stats pool.Stats) status {
	s := status{Consumers: []consumerStatus{}, Waiting: stats.Waiting}
	for _, c := range stats.Consumers {
		cs := consumerStatus{
			Topic: c.Key.Topic, Group: c.Key.Group, Cluster: c.Key.Cluster,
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
	return s
}
