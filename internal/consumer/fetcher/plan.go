package fetcher

import (
	"slices"
	"time"

	"github.com/klease-io/klease/internal/timers"
)

const (
	// linger is how long the prompt lane waits for partitions that have caught up since the waiting lane's
	// request was sent. It is also the longest that a new offset waits for that lane.
	linger = 10 * time.Millisecond

	// backlogWait is for records that are known to be there. They come at once, unless from tiered storage.
	backlogWait = 500 * time.Millisecond

	// A request lists every partition that it is about. So when a broker has more than crowd partitions, one that has had
	// records within busyFor stays in the prompt lane, and its every record does not cause the long list to be sent again.
	crowd   = 32
	busyFor = time.Second

	firstBytes     = 256 << 10 // a partition's first fetch size, which grows fourfold while it stays behind
	requestBytes   = 32 << 20  // a request takes no more partitions once it asks for this
	minShare       = 64 << 10
	firstExpansion = 4 // the guess at memory for each byte fetched, until an answer has shown it
)

type lane int

const (
	prompt lane = iota
	waiting
)

// A situation is all that a plan depends on, beside the sources.
type situation struct {
	*Settings
	now     time.Time
	parked  bool  // the waiting lane has a request at the broker
	crowded bool  // the broker has more than crowd partitions
	brokers int64 // how many are being read
	allowance
}

// A request is what one lane is to ask of its broker. Each ask is one partition. With none, nothing is sent.
type request struct {
	asks               []ask
	wait               time.Duration
	minBytes, maxBytes int64
	backlog            int64 // bytes that may be expected at once

	againAt  time.Time // when the plan may change by itself, or zero
	withheld bool      // a partition was left out because memory is short
	leftOut  bool      // a Cursor was due, but another Cursor on the same partition goes first
}

type ask struct {
	source  *source
	topicID [16]byte
	epoch   int32
	offset  int64
	bytes   int64 // to fetch
	share   int64 // of memory, to unpack
	by      *Cursor
}

// plan chooses a lane's next request from a broker's sources. It changes nothing.
func plan(l lane, sources []*source, at situation) (r request) {
	var behind int64
	for _, s := range sources {
		var first *Cursor
		for _, c := range s.cursors {
			if !c.caughtUp() && (c.want.Held > 0 || c.unpacking) {
				behind++
			}
			if !r.isDue(l, c, at) {
				continue
			}
			if r.leftOut = r.leftOut || first != nil; first == nil || c.servedAt.Before(first.servedAt) {
				first = c
			}
		}
		if first == nil {
			continue
		}
		if !first.caughtUp() && first.want.Held == 0 {
			behind++
		}
		r.asks = append(r.asks, ask{source: s, topicID: s.topicID, epoch: s.epoch, offset: first.want.From, by: first})
	}
	// A broker fills its answer in the request's order, so those that have waited longest go first.
	if l == prompt {
		slices.SortStableFunc(r.asks, func(a, b ask) int { return a.by.servedAt.Compare(b.by.servedAt) })
	}
	r.size(l, at, behind)
	return r
}

func (c *Cursor) caughtUp() bool { return c.want.From == c.caughtUpAt }

// isDue reports whether a Cursor belongs in the lane's next request. If it will later, it notes when.
func (r *request) isDue(l lane, c *Cursor, at situation) bool {
	switch {
	case !c.wants() || c.unpacking:
		return false
	case at.now.Before(c.retryAt):
		r.againAt = timers.Earlier(r.againAt, c.retryAt)
		return false
	case at.scarce && !c.reader.hungry:
		r.withheld = true
		return false
	case !c.caughtUp():
		return l == prompt
	case at.minBytes > 1: // The user would rather wait than send many requests.
		return l == waiting
	case at.crowded && at.now.Sub(c.busyAt) < busyFor:
		r.againAt = timers.Earlier(r.againAt, c.busyAt.Add(busyFor))
		return l == prompt
	}
	return l == waiting || at.parked && c.source.parkedAt != c.want.From
}

// size says how much to ask for and how long to wait, and leaves the backlog that does not fit for the next request.
func (r *request) size(l lane, at situation, behind int64) {
	share, deepest := at.share(behind*at.brokers), at.partitionBytes
	if deepest == DefaultPartitionBytes { // Each partition's records wait in memory until polled, so all of them share requestBytes.
		deepest = max(requestBytes/max(1, behind), minShare)
	}
	r.wait, r.minBytes = linger, 1
	if l == waiting {
		r.wait, r.minBytes = at.maxWait, at.minBytes
	}
	most, fitting, known := min(at.maxBytes, at.request), r.asks[:0], false
	for _, a := range r.asks {
		c, s := a.by, a.source
		size := at.partitionBytes
		if size == DefaultPartitionBytes || c.want.To < c.want.End {
			size = firstBytes
		}
		if a.offset == c.reached {
			size = max(size, c.size)
		}
		a.share, a.bytes = share, min(max(min(size, deepest, int64(float64(share)/s.expansion)), s.batchBytes, r.minBytes), at.partitionBytes)
		if !c.caughtUp() {
			if r.backlog >= min(most, requestBytes) {
				continue
			}
			r.backlog, r.wait, known = r.backlog+a.bytes, 0, known || a.offset < c.want.End
		}
		fitting = append(fitting, a)
	}
	if known {
		r.wait = backlogWait
	}
	r.asks, r.wait, r.maxBytes = fitting, min(r.wait, at.maxWait), most
	if at.request < at.maxBytes { // Under a memory limit, allow little more than the bytes that were reserved.
		r.maxBytes = max(min(most, r.backlog+firstBytes), r.minBytes)
	}
}
