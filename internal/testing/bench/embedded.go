package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// embedded is a program that uses the library as `klease run` does. It is given a topic, a folder, an address to listen on and a setting.
func (b *bench) embedded(ctx context.Context, args []string) (err error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	topic, out, listen := args[0], args[1], args[2]
	opts := []kgo.Opt{kgo.HeartbeatInterval(100 * time.Millisecond)}
	switch {
	case strings.HasSuffix(args[3], "=range"):
		opts = append(opts, kgo.Balancers(kgo.RangeBalancer()))
	case strings.HasSuffix(args[3], "=consumer"):
		opts = append(opts, kgo.ServerSideBalancer())
	}
	p, err := pool.New(pool.Config{
		IdleTimeout: time.Hour,
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Cluster:     func(context.Context, string) ([]kgo.Opt, error) { return opts, nil },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()
	registry := prometheus.NewRegistry()
	store, err := segment.OpenDir(out)
	if err := errors.Join(err, metrics.Register(registry, p)); err != nil {
		return err
	}
	server := http.Server{Addr: listen, Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.ListenAndServe() }() // The benchmark notices if nobody answers.
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}, Grace: 30 * time.Second})
	if err != nil {
		return err
	}
	key := pool.Key{Topic: topic, Group: topic, Cluster: strings.Join(b.brokers, ",")}
	_, err = builder.Run(context.WithoutCancel(ctx), segment.Assignment{Key: key, Stop: ctx.Done()})
	return err
}
