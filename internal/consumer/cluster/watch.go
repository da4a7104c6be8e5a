package cluster

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
)

const (
	lookEvery = 2 * time.Second        // so that a topic that grows, goes or is recreated is noticed
	lookSoon  = 250 * time.Millisecond // while a partition has no leader
	lookPause = 100 * time.Millisecond // the least time between two metadata requests, however many fetches fail
)

// A Watcher receives each metadata response, or the request's error.
// It reports whether it is waiting for a leader, and so wants the next refresh soon.
type Watcher func(kafka.Metadata, error) (soon bool)

// A watch looks up all the topics that are being read, in one request.
type watch struct {
	logs    *kafka.Logs
	log     *slog.Logger
	hurried chan struct{}

	mu       sync.Mutex
	watchers map[*Watcher]string // with their topics
}

func (w *watch) init(logs *kafka.Logs, log *slog.Logger) {
	w.logs, w.log, w.hurried, w.watchers = logs, log, make(chan struct{}, 1), map[*Watcher]string{}
}

// Watch has tell called every few seconds, and sooner when fetches fail. One call may still come after stop.
func (c *Cluster) Watch(topic string, tell Watcher) (stop func()) {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers[&tell] = topic
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watchers, &tell)
	}
}

func (w *watch) hurry() {
	select {
	case w.hurried <- struct{}{}:
	default:
	}
}

func (w *watch) run(ctx context.Context) {
	var trouble error
	for wait := lookEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-w.hurried:
		case <-time.After(wait):
		}
		w.mu.Lock()
		watchers := maps.Clone(w.watchers)
		w.mu.Unlock()
		m, err := w.logs.Describe(ctx, slices.Collect(maps.Values(watchers))...)
		if ctx.Err() != nil {
			return
		}
		if err != nil && trouble == nil && len(watchers) > 0 {
			w.log.Warn("waiting for the cluster", "error", err)
		}
		trouble, wait = err, lookEvery-lookPause
		for tell := range watchers {
			if (*tell)(m, err) {
				wait = lookSoon - lookPause
			}
		}
		_ = backoff.Sleep(ctx, lookPause)
	}
}
