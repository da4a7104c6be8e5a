package consumer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A stage says whether a partition's records may be delivered, and if not, what it waits for.
// The chores of chores.go move a partition on to reading.
type stage int

const (
	reading     stage = iota
	needsCommit       // the offset fetch failed, so where to start is not known
	needsCheck        // the leader epoch has changed, so the log may have been truncated
	needsAnchor       // the start came from Latest or At, and must be committed first
	needsBounds       // the offset is out of range, and the error does not say how far
	stalled           // waiting for a Seek
	leaving           // being revoked
)

// A partition is one period of owning a partition. Consumer.mu guards it.
type partition struct {
	id     int32
	stage  stage
	placed bool   // its commit is known, and the journal has been consulted
	claim  *Claim // under the current lease; nil until one begins
	offsets

	queue   []*kgo.Record // fetched and not delivered
	fetched Position      // where the queue ends, counting transaction markers

	// Offsets from delivered up to skipTo were deleted unread, which the next batch reports.
	// A log that starts at or below forgiven is no news: there was no commit, or SkipGaps has spoken.
	skipTo, forgiven int64

	cursor cursor
	watch  watch

	stall   error    // why the stage is stalled; reported once per claim
	err     error    // reported once, after the queue
	suspect Position // what needsCheck is about
	inChore bool
	retryAt time.Time // real time before which a failed chore or Resume is not repeated

	pendingSince time.Time
	markedBy     *Lease // whose marks are pending
	failedAt     int64  // the mark when a commit last failed, until one reaches it; else noOffset
}

// journaled reports whether the journal should have p's mark.
func (p *partition) journaled() bool { return p.failedAt != noOffset }

// moveTo makes at the mark and the position. The queue is kept if it still follows on.
func (p *partition) moveTo(at Position) {
	if at.Epoch == noEpoch && at.Offset == p.delivered.Offset && p.placed {
		at.Epoch = p.delivered.Epoch
	}
	inPlace := at == p.delivered && p.placed
	p.restart(at)
	if inPlace {
		return
	}
	p.refetch(at)
	p.skipTo = 0
}

// refetch drops the queue, and has fetching go on from at.
func (p *partition) refetch(at Position) {
	p.queue, p.fetched = nil, at
	p.cursor.stray()
	if p.stage == needsCheck {
		p.stage = reading // The records that are fetched next raise the doubt again, if it still stands.
	}
	if p.stage == needsBounds || p.stage == stalled {
		p.stage, p.stall = reading, nil
		p.cursor.leaveError()
	}
}

// hasBatch reports whether there is anything to deliver. A gap alone waits for the records after it,
// unless the log has none.
func (p *partition) hasBatch() bool {
	if p.fetched.Offset == p.skipTo && p.watch.end > p.skipTo {
		return false
	}
	return p.fetched.Offset > p.delivered.Offset
}

// take hands out the next batch, of at most limit records if limit is positive.
func (p *partition) take(limit int) Batch {
	b := Batch{Claim: p.claim, Records: p.queue, Start: p.delivered.Offset, Next: p.fetched}
	b.Skipped = max(0, p.skipTo-b.Start)
	p.queue = nil
	if limit > 0 && len(b.Records) > limit {
		b.Records, p.queue = b.Records[:limit:limit], b.Records[limit:]
		b.Next = after(b.Records[limit-1])
	}
	since := b.Next.Offset
	if len(b.Records) > 0 && b.Records[0].LeaderEpoch == b.Next.Epoch {
		since = b.Records[0].Offset + 1
	}
	p.deliver(b.Next, since)
	p.watch.see(b.Next.Offset)
	return b
}

// after returns the position that follows r.
func after(r *kgo.Record) Position { return Position{r.Offset + 1, r.LeaderEpoch} }

// enqueue adds fetched records to the queue, leaving out transaction markers. It reuses their slice.
func (p *partition) enqueue(records []*kgo.Record) {
	for len(records) > 0 && records[0].Offset < p.fetched.Offset {
		records = records[1:] // A probe has already passed it.
	}
	if len(records) > 0 {
		// A log that was truncated and has grown again goes on in another epoch. franz-go looks out for
		// that only while it follows a leader change, not across a seek or a restart.
		if p.stage == reading && p.fetched.Epoch != noEpoch && records[0].LeaderEpoch != p.fetched.Epoch {
			p.stage, p.suspect = needsCheck, p.fetched
		}
		p.fetched = after(records[len(records)-1])
	}
	// This is all that klease does for each record, in one pass since they are out of the CPU's cache.
	kept := slices.DeleteFunc(records, func(r *kgo.Record) bool {
		repairTimestamp(r)
		return r.Attrs.IsControl()
	})
	if len(p.queue) > 0 {
		kept = append(p.queue[:len(p.queue):len(p.queue)], kept...)
	}
	p.queue = kept
	p.forgiven = min(p.forgiven, p.skipTo)
	p.cursor.nudges = 0
}

// repairTimestamp undoes an overflow in franz-go, which multiplies milliseconds by a million in
// an int64 and so garbles a timestamp past the year 2262, such as one written in microseconds.
// A million is 2^6 times an odd number, and an odd number has an inverse modulo 2^64, so all but the
// top six bits come back.
func repairTimestamp(r *kgo.Record) {
	const inverseOf15625 = 0x790FB65668C26139
	if r.Timestamp.Nanosecond()%1e6 != 0 {
		r.Timestamp = time.UnixMilli((r.Timestamp.UnixNano() * inverseOf15625) >> 6)
	}
}
