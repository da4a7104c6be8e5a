// Package cutter decides where one partition's segments begin and end. Batches and the time go in,
// and sealed segments come out. It has no lock, reads no clock, does no I/O and keeps no record.
//
//   - Segments follow each other with no hole, and cover every offset that was added.
//   - None is over a limit, except that a record over the limit of bytes gets a segment to itself.
//   - Under [Limits.Exact], how the log was split into batches makes no difference.
package cutter

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Limits say when a segment is full.
type Limits struct {
	Rows, Bytes int64
	Age         time.Duration
	Skipped     int // ranges

	// Exact ends a full segment just after its last row. Otherwise it also takes the transaction
	// markers that happened to come in that row's batch, which saves a file for them alone.
	Exact bool
}

// A Batch is records that cover the offsets from Start up to Next, as in lease.Batch.
type Batch struct {
	Records              []*kgo.Record
	Start, Next, Skipped int64
	LeaderEpoch          int32
}

// A Range is a run of offsets, End excluded.
type Range struct{ Start, End int64 }

// A Segment describes the offsets from Start up to End.
type Segment struct {
	Start, End  int64
	Rows, Bytes int64
	First, Last time.Time // the rows' timestamps
	Skipped     []Range
	LeaderEpoch int32 // of End-1
	Opened      time.Time
}

// A Cut is a segment that a batch filled, with the records that the batch gave it.
type Cut struct {
	Segment
	Records []*kgo.Record
}

const noEpoch = -1

// A Cutter holds the unsealed end of a chain.
type Cutter struct {
	limits Limits

	// next is the segment after the last sealed one, and its End is the position. It is open once
	// there is reason for a file; until then it has at most skipped ranges.
	next Segment
	open bool

	placed     bool  // somebody chose where to read, so that a gap there is a loss
	afterRow   int64 // the offset after the open segment's last row; 0 if it has none, or a gap followed
	rowEpoch   int32
	end, until int64
}

// New returns a Cutter for a chain that ends at chainEnd, and batches from position on. The offsets
// between are skipped. placed is false if the batches begin wherever the log does.
func New(limits Limits, chainEnd, position int64, placed bool) *Cutter {
	c := &Cutter{limits: limits, next: Segment{Start: chainEnd, End: chainEnd}, placed: placed || position > 0}
	c.skipTo(position)
	return c
}

// Position returns where the next batch must start, and the leader epoch of the offset before.
func (c *Cutter) Position() (offset int64, epoch int32) { return c.next.End, c.next.LeaderEpoch }

// Open returns the open segment, if there is one.
func (c *Cutter) Open() (Segment, bool) { return c.next, c.open }

// Add takes the next batch. It returns the segments that are sealed, and the records that go to the one left open.
// It refuses a batch that does not follow the last, since a segment would then claim offsets that were never read.
func (c *Cutter) Add(b Batch, now time.Time) (cuts []Cut, rest []*kgo.Record, _ error) {
	if b.Start != c.next.End {
		return nil, nil, fmt.Errorf("a batch starts at offset %d, and the one before ended at %d", b.Start, c.next.End)
	}
	if b.Skipped > 0 {
		c.skipTo(b.Start + b.Skipped)
		if c.placed { // Or else the log simply starts there, which is no reason for a file.
			c.begin(now)
		}
	}
	taken := 0
	cut := func(upTo int) {
		cuts = append(cuts, Cut{c.seal(), b.Records[taken:upTo]})
		taken = upTo
	}
	for i, r := range b.Records {
		size := sizeOf(r)
		if c.next.Rows > 0 && c.next.Bytes+size > c.limits.Bytes {
			if c.limits.Exact && c.afterRow > 0 {
				c.next.End, c.next.LeaderEpoch = c.afterRow, c.rowEpoch
			}
			cut(i)
		}
		c.begin(now)
		c.addRow(r, size)
		if c.full() && (c.limits.Exact || i < len(b.Records)-1) {
			cut(i + 1)
		}
	}
	if b.Next > c.next.End {
		c.begin(now)
		c.next.End, c.next.LeaderEpoch = b.Next, b.LeaderEpoch
	}
	if c.open && (c.full() || len(c.next.Skipped) >= c.limits.Skipped || c.reached()) {
		cut(len(b.Records))
	}
	return cuts, b.Records[taken:], nil
}

// Due returns when the open segment comes of age.
func (c *Cutter) Due() time.Time { return c.next.Opened.Add(c.limits.Age) }

// Tick seals the open segment if it has come of age.
func (c *Cutter) Tick(now time.Time) (Segment, bool) { return c.sealIf(!now.Before(c.Due())) }

// Seal seals the open segment, if there is one.
func (c *Cutter) Seal() (Segment, bool) { return c.sealIf(true) }

// SetGoals has the segment sealed that reaches end, the log's end as of some moment, and the one that
// reaches until, where delivery stops. Zero is no goal. The open segment may be that one.
func (c *Cutter) SetGoals(end, until int64) (Segment, bool) {
	c.end, c.until = end, until
	return c.sealIf(c.reached())
}

func (c *Cutter) begin(now time.Time) {
	if !c.open {
		c.open, c.placed, c.next.Opened = true, true, now
	}
}

func (c *Cutter) skipTo(offset int64) {
	s := &c.next
	switch last := len(s.Skipped) - 1; {
	case offset == s.End:
		return
	case last >= 0 && s.Skipped[last].End == s.End:
		s.Skipped[last].End = offset
	default:
		s.Skipped = append(s.Skipped, Range{s.End, offset})
	}
	s.End, s.LeaderEpoch, c.afterRow = offset, noEpoch, 0
}

func (c *Cutter) addRow(r *kgo.Record, size int64) {
	s := &c.next
	if s.Rows == 0 {
		s.First = r.Timestamp
	}
	s.Last, s.End, s.LeaderEpoch = r.Timestamp, r.Offset+1, r.LeaderEpoch
	s.Rows++
	s.Bytes += size
	c.afterRow, c.rowEpoch = s.End, s.LeaderEpoch
}

func sizeOf(r *kgo.Record) int64 {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return int64(n)
}

func (c *Cutter) full() bool { return c.next.Rows >= c.limits.Rows || c.next.Bytes >= c.limits.Bytes }

func (c *Cutter) reached() bool {
	covers := func(goal int64) bool { return c.next.Start < goal && goal <= c.next.End }
	return covers(c.end) || covers(c.until)
}

func (c *Cutter) sealIf(due bool) (Segment, bool) {
	if !due || !c.open {
		return Segment{}, false
	}
	return c.seal(), true
}

func (c *Cutter) seal() Segment {
	s := c.next
	c.next, c.open = Segment{Start: s.End, End: s.End, LeaderEpoch: s.LeaderEpoch}, false
	// Whether a reader knows the epoch of an offset with no row depends on where its fetches ended.
	if s.End == c.until && s.End != c.afterRow {
		s.LeaderEpoch = noEpoch
	}
	c.afterRow = 0
	return s
}
