package consumer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/timers"
)

// fetches tells the fetcher what each partition needs, and is the fetcher.Receiver of what comes.
type fetches struct {
	c       *Consumer
	waiting int // calls of Poll

	// The memory of the last batch is on loan to the holder. It counts until the holder is back for
	// more, or else large batches could pile up with many holders that are slow to get through them.
	borrower *owned
	loan     int64
}

// fetching is a partition's part in that.
type fetching struct {
	cursor *fetcher.Cursor
	told   partition.Fetch

	// After a seek, nothing is fetched until a Poll wants it: the holder may be about to move it again, or never come back.
	startedFor partition.Ticket

	buffered map[*kgo.Record]bool // if the user's hooks are to hear what becomes of each
}

// startLocked is called by a Poll that finds nothing to deliver in a partition.
func (f *fetches) startLocked(p *owned) {
	p.startedFor = p.Ticket()
	f.tellLocked(p)
}

// tellLocked follows any change to a partition. If it is late, the worst is an answer that the partition drops.
func (f *fetches) tellLocked(p *owned) {
	c, want := f.c, p.Fetch()
	if want.Wanted = want.Wanted && want.Ticket == p.startedFor && c.broken == nil; p == f.borrower && p.Stage() != partition.Revoked {
		want.Held += f.loan
	}
	if want != p.told {
		p.told = want
		p.cursor.Set(want)
	}
	if front, rest := p.Queued(); len(p.buffered) > len(front)+len(rest) {
		dropped := p.buffered
		p.buffered = map[*kgo.Record]bool{}
		for _, r := range slices.Concat(front, rest) {
			delete(dropped, r)
			p.buffered[r] = true
		}
		c.later = append(c.later, func() { c.reader.Unbuffer(slices.Collect(maps.Keys(dropped)), false) })
	}
}

// lendLocked follows a Take, before which the partition held so much.
func (f *fetches) lendLocked(p *owned, records []*kgo.Record, held int64) {
	if p.buffered != nil {
		for _, r := range records {
			delete(p.buffered, r)
		}
	}
	if f.loan = held - p.Held(); f.loan > 0 {
		f.borrower = p
	}
	f.tellLocked(p)
}

func (f *fetches) returnLoanLocked() {
	if p := f.borrower; p != nil {
		f.borrower = nil
		f.tellLocked(p)
	}
}

// releasedLocked has what a lease left unmarked fetched again at once, for the next.
func (f *fetches) releasedLocked(l *Lease) {
	if l.polled {
		f.borrower = nil
		for p := range f.c.parts.all() {
			f.tellLocked(p)
		}
	}
}

func (f *fetches) Fetched(a partition.Answer) {
	c := f.c
	c.mu.Lock()
	defer c.unlock()
	got, _ := a.(partition.Fetched)
	p := c.parts.get(a.For().Partition)
	if p == nil {
		c.later = append(c.later, func() { c.reader.Unbuffer(got.Records, false) })
		return
	}
	if failed, _ := a.(partition.FetchFailed); failed.Recurs && (c.lease == nil || !c.lease.polled) {
		c.lastErr, p.startedFor = failed.Err, partition.Ticket{} // By the next Poll its cause may be gone, so that asks again.
		f.tellLocked(p)
		return
	}
	if c.reader.Unbuffers() {
		if p.buffered == nil {
			p.buffered = map[*kgo.Record]bool{}
		}
		for _, r := range got.Records {
			p.buffered[r] = true
		}
	}
	c.stepLocked(p, a)
	c.wakeLocked()
}

func (f *fetches) Shed(id int32) {
	c := f.c
	c.mu.Lock()
	defer c.unlock()
	p := c.parts.get(id)
	if p == nil || f.waiting > 0 && c.lease != nil && p.Ready(c.lease.untilOf(id)) { // A Poll is on its way to take them.
		return
	}
	if p == f.borrower {
		f.borrower = nil
	}
	c.stepLocked(p, partition.Shed{})
	c.wakeLocked()
}

// await returns when Poll may have something better to do.
func (f *fetches) await(ctx context.Context, l *Lease) error {
	c := f.c
	c.mu.Lock()
	defer c.unlock()
	if l.endedLocked() != nil || c.broken != nil || c.refusal != nil || c.failure.err != nil {
		return nil
	}
	if _, next := l.nextLocked(); next != stepFetch {
		return nil
	}
	until := c.questions.askLocked(time.Now(), every)
	for p := range c.parts.all() {
		if l.awaitsResumerLocked(p) {
			until = timers.Earlier(until, p.resumeAt)
		}
	}
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	c.reader.Hungry()
	changed := c.changed.context()
	f.waiting++
	c.unlock()
	select {
	case <-changed.Done():
	case <-due:
	case <-ctx.Done():
	}
	c.mu.Lock()
	f.waiting--
	return nil
}
