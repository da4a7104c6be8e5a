package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/events"
)

type histograms struct {
	families  []prometheus.Collector
	observers map[events.Measure]prometheus.Observer
}

func newHistograms() histograms {
	var h histograms
	family := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		f := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
		h.families = append(h.families, f)
		return f
	}
	wait := family("acquire_wait_seconds", "Time that Acquire and TryAcquire took, the opening of a consumer included.",
		[]float64{.001, .01, .05, .25, 1, 5, 15, 60, 300, 900})
	delay := family("receive_delay_seconds", "Age of a batch's oldest record when Poll returned it.",
		[]float64{.005, .025, .1, .25, .5, 1, 2, 5, 15, 60, 300, 1800, 3600, 6 * 3600, 24 * 3600}, "phase")
	size := family("fetch_size_bytes", "Size of the answers to fetch requests.",
		prometheus.ExponentialBuckets(256, 4, 10))
	fetch := family("fetch_wait_seconds", "Time from sending a fetch request to having its answer, the broker's wait for records included.",
		[]float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 6, 15})
	publish := family("publish_duration_seconds", "Time to encode and store a segment, retries included.",
		[]float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120})
	h.observers = map[events.Measure]prometheus.Observer{
		events.AcquireWait:     wait.WithLabelValues(),
		events.DelayCatchingUp: delay.WithLabelValues("catching_up"),
		events.DelayRunning:    delay.WithLabelValues("running"),
		events.FetchSize:       size.WithLabelValues(),
		events.FetchWait:       fetch.WithLabelValues(),
		events.PublishTime:     publish.WithLabelValues(),
	}
	return h
}

func (h histograms) observe(m events.Measure, value float64) {
	if o := h.observers[m]; o != nil {
		o.Observe(value)
	}
}
