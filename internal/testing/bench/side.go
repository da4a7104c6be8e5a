package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

// An errand asks a side for one run of klease.
type errand struct {
	Measure       string
	Brokers       []string
	Scale         float64
	Topic         string
	Size, Records int
	Groups        int // the number after which its groups are named
}

var _ = serveErrands // Only side_main.go calls it.

// serveErrands answers each errand with its figures.
func serveErrands(in io.Reader, out io.Writer) error {
	for errands := json.NewDecoder(in); errands.More(); {
		var e errand
		if err := errands.Decode(&e); err != nil {
			return err
		}
		runtime.GC()
		runtime.GC()
		f, err := e.run()
		if err := errors.Join(err, json.NewEncoder(out).Encode(f)); err != nil {
			return err
		}
	}
	return nil
}

func (e errand) run() (figures, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	b := &bench{brokers: e.Brokers, scale: e.Scale, groups: e.Groups}
	t := &topic{name: e.Topic, size: e.Size, records: e.Records}
	if e.Measure == "idle" {
		return b.idleCost(ctx, t)
	}
	return withPool(nil, func(p *pool.Pool) (figures, error) {
		switch e.Measure {
		case "handoff":
			return handOffs(ctx, b.key(t), nil, func(ctx context.Context, key pool.Key, watch *stopwatch) error { return kleaseTask(ctx, p, key, watch) })
		case "drain":
			return drainLeases(ctx, p, b.key(t), t, t.records, false)
		case "parquet":
			return build(ctx, p, b.key(t), t.records)
		case "acquire":
			keys, err := b.openKeys(ctx, p, t, 1)
			if err != nil {
				return nil, err
			}
			return b.acquireInTurn(ctx, p, keys)
		}
		return nil, fmt.Errorf("no measure is called %q", e.Measure)
	})
}

// connections counts those that are open.
type connections struct{ atomic.Int64 }

func (c *connections) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { c.Add(-1) }

func (c *connections) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		c.Add(1)
	}
}

// idleCost is what a consumer holds a second after it has read a topic to its end and committed.
func (b *bench) idleCost(ctx context.Context, t *topic) (figures, error) {
	const consumers = 100
	var open connections
	held := func() figures {
		runtime.GC()
		runtime.GC()
		memory := readMetric("/gc/heap/live:bytes") + readMetric("/memory/classes/heap/stacks:bytes")
		return figures{"goroutines": float64(runtime.NumGoroutine()), "connections": float64(open.Load()), "heap and stacks, KiB": float64(memory) / 1024}
	}
	return withPool([]kgo.Opt{kgo.WithHooks(&open), kgo.DisableClientMetrics()}, func(p *pool.Pool) (figures, error) {
		before := held()
		for range consumers {
			if err := oneLease(ctx, p, b.key(t), new(tally), t.records, 0); err != nil {
				return nil, err
			}
		}
		time.Sleep(time.Second)
		f := held()
		for unit := range f {
			f[unit] = (f[unit] - before[unit]) / consumers
		}
		return f, nil
	})
}
