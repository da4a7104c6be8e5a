package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/pool"
)

// A counter reports events that the pools count anyway, so it costs nothing between scrapes.
type counter struct {
	desc   *prometheus.Desc
	events byLabel
}

// byLabel gives the event for each value of a counter's label. With no label the only value is "".
type byLabel map[string]events.Event

type counters []counter

func newCounters() counters {
	plain := func(name, help string, event events.Event) counter {
		return counter{newDesc(name, help), byLabel{"": event}}
	}
	return counters{
		{newDesc("acquires_total", "Calls of Acquire and TryAcquire, by how they ended.", "result"), byLabel{
			"new": events.AcquiredNew, "reused": events.AcquiredAgain,
			"busy": events.AcquireBusy, "cancelled": events.AcquireCancelled, "failed": events.AcquireFailed,
		}},
		{newDesc("consumers_closed_total", "Consumers closed, by the reason.", "reason"), byLabel{
			"reaped": events.ClosedReaped, "evicted": events.ClosedEvicted, "displaced": events.ClosedDisplaced,
			"broken": events.ClosedBroken, "shutdown": events.ClosedShutdown,
		}},
		{newDesc("commits_total", "Attempts to commit offsets, by how they ended.", "result"), byLabel{
			"ok": events.CommitDone, "failed": events.CommitFailed,
		}},
		plain("lease_timeouts_total", "Leases ended because they went unused.", events.LeaseTimedOut),
		plain("rebalances_total", "Assignments that consumers were given, each one's first included.", events.Rebalanced),
		plain("fetches_total", "Fetch requests that a broker answered.", events.Fetched),
		plain("fetch_errors_total", "Fetch requests that got no answer, and errors in the answers.", events.FetchFailed),
		plain("skipped_offsets_total", "Offsets passed over because they were deleted before they were read.", events.OffsetSkipped),
		plain("rows_read_total", "Records added to open segments. One that is read again counts again.", events.RowRead),
		plain("rows_published_total", "Records in published segments.", events.RowPublished),
		plain("segments_published_total", "Segments published.", events.SegmentPublished),
		plain("publish_conflicts_total", "Segments dropped because another writer published first.", events.PublishConflict),
		plain("store_errors_total", "Calls to the segment store that failed.", events.StoreFailed),
		plain("undecodable_records_total", "Records in published typed segments whose values could not be decoded.", events.Undecodable),
		plain("retries_total", "Retries of records whose handler failed.", events.Retried),
		plain("dead_letters_total", "Records written to a dead-letter topic.", events.DeadLettered),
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
				sum += seam.Of(p).Events.Count(event)
			}
			var labels []string
			if value != "" {
				labels = []string{value}
			}
			out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(sum), labels...)
		}
	}
}
