package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/pool"
)

// A counter reports events that the pools count anyway, so it costs nothing between scrapes.
type counter struct {
	desc   *prometheus.Desc
	events byLabel
}

// byLabel gives the event for each value of a counter's label. With no label the only value is "".
type byLabel map[string]env.Event

type counters []counter

func newCounters() counters {
	plain := func(name, help string, event env.Event) counter {
		return counter{newDesc(name, help), byLabel{"": event}}
	}
	return counters{
		{newDesc("acquires_total", "Calls of Acquire and TryAcquire, by how they ended.", "result"), byLabel{
			"new": env.AcquiredNew, "reused": env.AcquiredAgain,
			"busy": env.AcquireBusy, "cancelled": env.AcquireCancelled, "failed": env.AcquireFailed,
		}},
		{newDesc("consumers_closed_total", "Consumers closed, by the reason.", "reason"), byLabel{
			"reaped": env.ClosedReaped, "evicted": env.ClosedEvicted, "displaced": env.ClosedDisplaced,
			"broken": env.ClosedBroken, "shutdown": env.ClosedShutdown,
		}},
		{newDesc("commits_total", "Attempts to commit offsets, by how they ended.", "result"), byLabel{
			"ok": env.CommitDone, "failed": env.CommitFailed,
		}},
		plain("lease_timeouts_total", "Leases ended because they went unused.", env.LeaseTimedOut),
		plain("rebalances_total", "Assignments that consumers were given, each one's first included.", env.Rebalanced),
		plain("fetches_total", "Fetch requests that a broker answered.", env.Fetched),
		plain("fetch_errors_total", "Fetch requests that got no answer, and errors in the answers.", env.FetchFailed),
		plain("skipped_offsets_total", "Offsets passed over because they were deleted before they were read.", env.OffsetSkipped),
		plain("rows_read_total", "Records added to open segments. One that is read again counts again.", env.RowRead),
		plain("rows_published_total", "Records in published segments.", env.RowPublished),
		plain("segments_published_total", "Segments published.", env.SegmentPublished),
		plain("publish_conflicts_total", "Segments dropped because another writer published first.", env.PublishConflict),
		plain("store_errors_total", "Calls to the segment store that failed.", env.StoreFailed),
		plain("retries_total", "Retries of records whose handler failed.", env.Retried),
		plain("dead_letters_total", "Records written to a dead-letter topic.", env.DeadLettered),
	}
}

func (cs counters) describe(out chan<- *prometheus.Desc) {
	for _, c := range cs {
		out <- c.desc
	}
}

func (cs counters) collect(out chan<- prometheus.Metric, pools []*pool.Pool) {
	for _, c := range cs {
		for value, event := range c.events {
			var sum int64
			for _, p := range pools {
				sum += env.Of(p).Count(event)
			}
			var labels []string
			if value != "" {
				labels = []string{value}
			}
			out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(sum), labels...)
		}
	}
}
