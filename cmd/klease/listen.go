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

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
)

// pages are what the status pages know beyond the pool.
type pages struct {
	ready  func(pool.Stats) bool
	topics func() []topics.State // of run
}

// listen serves the read-only pages for operators, until stop is called.
func (a *app) listen(addr string, p *pool.Pool, pages pages) (stop func(), err error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := metrics.Register(registry, p); err != nil {
		return nil, err
	}
	if pages.topics != nil {
		registry.MustRegister(failureMetrics(pages.topics))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !pages.ready(p.Stats()) {
			http.Error(w, "catching up", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(pages.status(p.Stats())) // Only a reader that has gone can fail it.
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
