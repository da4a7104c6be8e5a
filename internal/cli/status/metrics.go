package status

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/cli/topics"
)

// failureMetrics has series for each topic that has ever failed, and so none in a healthy run.
func failureMetrics(states func() []topics.State) prometheus.Collector {
	failing := prometheus.NewDesc("klease_topic_failing", "1 while a topic fails and is being tried again.", []string{"topic"}, nil)
	failures := prometheus.NewDesc("klease_topic_failures_total", "Times that storing a topic ended with an error.", []string{"topic"}, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, t := range states() {
			if t.Failures == 0 {
				continue
			}
			now := 0.0
			if t.Err != nil {
				now = 1
			}
			out <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, now, t.Name)
			out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(t.Failures), t.Name)
		}
	})
}
