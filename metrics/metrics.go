// Package metrics reports a pool, and all that is built on it, to Prometheus. The metrics are listed in
// docs/metrics.md. It is the only library package that imports Prometheus. It promises:
//
//   - One registration covers every consumer, however many come and go.
//   - Labels are bounded. Only the lag and the stalled partitions carry a topic and a group,
//     and only while that consumer is open.
//   - What is about reading or committing carries the cluster, as its canonical bootstrap list.
//   - Lag stays true while a consumer is idle or stuck, because a scrape asks the brokers where the logs end.
//   - A scrape waits for Kafka for a second at most, and then reports the last ends that are known.
//   - Nothing is measured per record, and a pool that is not registered takes no measures at all.
//   - The names of metrics and labels are kept for good.
package metrics

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
)

// Register adds p's metrics to reg. Counters cover the pool's whole life, and histograms begin now.
//
// Registering a pool again changes nothing. Several pools on one registry are added up; to tell them
// apart, give each a label with [prometheus.WrapRegistererWith]. The registry keeps a pool after it is
// closed, so that no counter falls. A program that makes pools without end should give each a
// registry of its own. A pool may be on several registries.
//
// Series with no cluster exist from the start, and a cluster's begin when the pool first tries to open a
// consumer there. A scrape costs one request for each open consumer and leader. Timestamps are on the
// pool's clock. A mark from the journal counts as pending from when its partition is assigned again.
// An Acquire of a warm consumer counts as a wait of 0, and a batch with no timestamp has no receive delay.
//
// It fails if reg has other metrics with the same names, or adds a label named cluster.
func Register(reg prometheus.Registerer, p *pool.Pool) error {
	if reg == nil || p == nil {
		return errors.New("metrics: Register needs a registry and a pool")
	}
	c := &collector{counters: newCounters(), gauges: newGauges(), histograms: newHistograms()}
	err := reg.Register(c)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if first, ours := taken.ExistingCollector.(*collector); ours {
			c, err = first, nil
		}
	}
	if err != nil {
		return fmt.Errorf("metrics: registering the pool: %w", err)
	}
	c.add(p)
	return nil
}

// A collector reports the sum of the pools on one registry.
type collector struct {
	counters   counters
	gauges     gauges
	histograms histograms
	refreshing singleflight.Group

	mu    sync.Mutex // guards pools, which only grows
	pools []*pool.Pool
}

func (c *collector) add(p *pool.Pool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.pools, p) {
		c.pools = append(c.pools, p)
		c.histograms.attach(seam.Of(p).Events)
	}
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.counters.describe(out)
	c.gauges.describe(out)
	for _, h := range c.histograms.families() {
		h.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	pools := c.pools
	c.mu.Unlock()

	c.refreshEnds(pools)
	c.counters.collect(out, pools)
	c.gauges.collect(out, takeSnapshot(pools))
	for _, h := range c.histograms.families() {
		h.Collect(out)
	}
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

const prefix = "klease_"
