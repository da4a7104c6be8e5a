// Package status serves the read-only pages for operators: /metrics, /healthz, /readyz and /status.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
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

// Serve serves the pages until stop is called. keeper has the topics of the command "run", and is nil for a worker.
func Serve(ctx context.Context, addr string, p *pool.Pool, keeper *topics.Keeper, tasks *Tasks, log *slog.Logger) (stop func(), err error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := metrics.Register(registry, p); err != nil {
		return nil, err
	}
	ready := func(context.Context) bool { return !slices.ContainsFunc(p.Stats().Consumers, behind) }
	states := func() []topics.State { return nil }
	if keeper != nil {
		ready, states = readyOnce(p, keeper), keeper.States
		registry.MustRegister(failureMetrics(states))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if tasks.catalogIsAway() {
			http.Error(w, "the catalog is away", http.StatusServiceUnavailable)
			return
		}
		if !ready(r.Context()) {
			http.Error(w, "catching up", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(newPage(p.Stats(), states(), tasks.troubles())) // Only a reader that has gone can fail it.
	})

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	log.Info("listening", "addr", listener.Addr().String())
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", "error", err)
		}
	}()
	return func() {
		_ = server.Close()
		<-done
	}, nil
}
