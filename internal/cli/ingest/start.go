package ingest

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/klease-io/klease/lease"
)

// A Start is what --start says of where a partition with no segment begins. At most one of Latest, Committed
// and Time is set, and with none it is the earliest record. Without the flag, auto.offset.reset decides.
type Start struct {
	Text              string // as typed; "" without the flag
	Latest, Committed bool
	Time              *time.Time
}

// startOf returns where a topic's consumer begins, if it opens now.
func (c *Config) startOf(topic string) lease.Start {
	// It reads what Earliest does, but as a time it is committed at once, and it is an error if the chain has skipped what Kafka still has.
	beginning := lease.At(time.UnixMilli(0))

	start := lease.Earliest()
	switch {
	case c.Start.Text == "":
		start = c.Settings.Start()
	case c.Start.Latest:
		start = lease.Latest()
	case c.Start.Time != nil:
		start = lease.At(*c.Start.Time)
	case c.Finite && !c.Start.Committed: // A job that was told "earliest" must not pass for complete with records left out.
		start = beginning
	}
	// A topic that appeared later is read from its beginning. Were that not committed, then after
	// a crash the topic would be one of the first, and get --start.
	if start != lease.Earliest() && c.Keeper != nil && c.Keeper.IsLate(topic) {
		return beginning
	}
	return start
}

// describeStart gives attributes of the first log line.
func (c *Config) describeStart() []slog.Attr {
	start, ago, setBy := c.Start, time.Duration(0), "--start"
	if start.Text == "" {
		start.Latest, ago, setBy = c.Settings.OffsetReset == "latest", c.Settings.ResetAge, cmp.Or(c.Settings.ResetOrigin, "the default of --start")
	}
	where := "earliest: the log's start"
	switch {
	case start.Committed:
		where = "committed: the group's commit, or else the log's start"
	case ago > 0:
		where = ago.String() + " ago, or the group's commit if that is earlier"
	case start.Time != nil:
		where = "the first record from " + start.Time.Format(time.RFC3339Nano) + " on"
	case start.Latest:
		where = "latest: the group's commit, or else the log's end"
	}
	return []slog.Attr{slog.String("with_no_segment_begin_at", where), slog.String("chosen_by", setBy)}
}
