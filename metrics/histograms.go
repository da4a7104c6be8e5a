package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/events"
)

type histograms struct {
	acquireWait, publishTime    *prometheus.HistogramVec
	delay, fetchSize, fetchWait *prometheus.HistogramVec // by cluster
}

func newHistograms() histograms {
	family := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	}
	return histograms{
		acquireWait: family("acquire_wait_seconds", "Time that Acquire and TryAcquire took, the opening of a consumer included.",
			[]float64{.001, .01, .05, .25, 1, 5, 15, 60, 300, 900}),
		publishTime: family("publish_duration_seconds", "Time to encode and store a segment, retries included.",
			[]float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120}),
		delay: family("receive_delay_seconds", "Age of a batch's first record when Poll returned it.",
			[]float64{.005, .025, .1, .25, .5, 1, 2, 5, 15, 60, 300, 1800, 3600, 6 * 3600, 24 * 3600}, "cluster", "phase"),
		fetchSize: family("fetch_size_bytes", "Size of the answers to fetch requests.",
			prometheus.ExponentialBuckets(256, 4, 10), "cluster"),
		fetchWait: family("fetch_wait_seconds", "Time from sending a fetch request to having its answer, the broker's wait for records included.",
			[]float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 6, 15}, "cluster"),
	}
}

func (h histograms) families() []*prometheus.HistogramVec {
	return []*prometheus.HistogramVec{h.acquireWait, h.publishTime, h.delay, h.fetchSize, h.fetchWait}
}

// attach has a pool's measures, and those of each of its clusters, go to the histograms from now on.
func (h histograms) attach(pool *events.Recorder) {
	pool.AddObserver(byMeasure{
		events.AcquireWait: h.acquireWait.WithLabelValues(),
		events.PublishTime: h.publishTime.WithLabelValues(),
	}.observe)
	pool.OnCluster(func(name string, cluster *events.Recorder) {
		cluster.AddObserver(byMeasure{
			events.DelayCatchingUp: h.delay.WithLabelValues(name, "catching_up"),
			events.DelayRunning:    h.delay.WithLabelValues(name, "running"),
			events.FetchSize:       h.fetchSize.WithLabelValues(name),
			events.FetchWait:       h.fetchWait.WithLabelValues(name),
		}.observe)
	})
}

type byMeasure map[events.Measure]prometheus.Observer

func (b byMeasure) observe(m events.Measure, value float64) {
	if o := b[m]; o != nil {
		o.Observe(value)
	}
}
