package segment

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/lease"
)

// A track is the unpublished end of one partition's chain, under one claim.
type track struct {
	claim   *lease.Claim
	unwatch func() bool

	next    int64   // where the next draft starts
	skipped []Range // for the next draft
	open    *draft
	sealed  []*draft // in order; the first is being published
}

// A draft is a segment that is not yet published. Once sealed it does not change.
type draft struct {
	info    Info
	bytes   int64
	records *spool.Spool
	began   time.Time
	age     *env.Timer
	settled chan struct{} // closed when it is published or dropped
}

// trackLocked returns the claim's track, which it begins if there is none.
func (r *run) trackLocked(claim *lease.Claim) *track {
	if t := r.tracks[claim]; t != nil {
		return t
	}
	t := &track{claim: claim}
	if (*consumer.Claim)(claim).Resumed() {
		t.next = claim.Start()
	} else {
		// Every chain starts at 0, so that rivals who begin at different offsets meet at one name.
		t.skipped = addRange(nil, Range{0, claim.Start()})
		r.warnOfLateStart(claim)
	}
	t.unwatch = context.AfterFunc(claim.Context(), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dropLocked(t)
	})
	r.tracks[claim] = t
	return t
}

// warnOfLateStart speaks once a run. An old group with a new folder is more often a slip than a plan.
func (r *run) warnOfLateStart(claim *lease.Claim) {
	if claim.Start() > 0 && !(*consumer.Claim)(claim).Resumed() {
		r.lateStart.Do(func() {
			r.inner.Log().Warn("a partition with no segment begins at the group's offset, so the records before it are not stored; to store them, "+startAnew,
				"partition", claim.Partition(), "offset", claim.Start())
		})
	}
}

func addRange(ranges []Range, r Range) []Range {
	switch last := len(ranges) - 1; {
	case r.Start == r.End:
		return ranges
	case last >= 0 && ranges[last].End == r.Start:
		ranges[last].End = r.End
		return ranges
	}
	return append(ranges, r)
}

// absorb copies a batch into its partition's drafts, and seals those that it fills.
func (r *run) absorb(b lease.Batch) error {
	next := (*consumer.Claim)(b.Claim).PositionAt(b.Next)
	r.env.Add(env.RowRead, int64(len(b.Records)))
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.Claim.Context().Err() != nil {
		return nil // Its track may be gone, and a new one would start in the wrong place.
	}
	t := r.trackLocked(b.Claim)
	if b.Skipped > 0 && !r.skipLocked(t, b) {
		return nil
	}
	for _, record := range b.Records {
		size := recordBytes(record)
		if d := t.open; d != nil && (d.info.Rows >= r.cfg.MaxRows || d.info.Rows > 0 && d.bytes+size > r.cfg.MaxBytes) {
			r.sealLocked(t)
		}
		d := r.openLocked(t)
		if err := d.records.Add(record, r.largestLocked); err != nil {
			return err
		}
		if d.info.Rows == 0 {
			d.info.FirstTimestamp = record.Timestamp
		}
		d.info.LastTimestamp = record.Timestamp
		d.info.End, d.info.LeaderEpoch = record.Offset+1, record.LeaderEpoch
		d.info.Rows++
		d.bytes += size
		r.rows++
	}

	d := r.openLocked(t)
	d.info.End, d.info.LeaderEpoch = next.Offset, next.Epoch
	end := r.ends[d.info.Partition].End
	if d.info.Rows >= r.cfg.MaxRows || d.bytes >= r.cfg.MaxBytes || len(d.info.Skipped) >= maxSkipped || d.info.Start < end && end <= d.info.End {
		r.sealLocked(t)
	}
	return nil
}

// skipLocked notes the gap that a batch starts with. It reports false if the partition was
// simply empty when the group first came to it, which is no reason for a file.
func (r *run) skipLocked(t *track, b lease.Batch) bool {
	gap := Range{b.Start, b.Start + b.Skipped}
	if t.open != nil {
		t.open.info.Skipped, t.open.info.End = addRange(t.open.info.Skipped, gap), gap.End
		t.open.info.LeaderEpoch = -1
		return true
	}
	t.skipped = addRange(t.skipped, gap)
	return t.next > 0 || gap.End < b.Next || (*consumer.Claim)(b.Claim).HasCommit()
}

func recordBytes(r *kgo.Record) int64 {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return int64(n)
}

// openLocked returns the track's open draft, which it begins if there is none.
func (r *run) openLocked(t *track) *draft {
	if t.open == nil {
		r.beginLocked(t)
	}
	return t.open
}

func (r *run) beginLocked(t *track) {
	place := layout.Place{Topic: r.source.Topic, Partition: t.claim.Partition(), Start: t.next, Extension: r.source.Extension}
	d := &draft{
		info: Info{
			Version: infoVersion, Name: place.Name(),
			ClusterID: r.source.ClusterID, Topic: place.Topic, TopicID: r.source.TopicID, Partition: place.Partition,
			Start: t.next, Skipped: t.skipped,
		},
		records: r.spools.New(place.Topic, place.Partition),
		began:   r.env.Clock.Now(),
		settled: make(chan struct{}),
	}
	d.age = r.env.NewTimer(func() {
		r.mu.Lock()
		if t.open == d {
			r.sealLocked(t)
		}
		r.mu.Unlock()
		<-d.settled // So that a test that waits for the clock's timers has its file.
	})
	d.age.Set(d.began.Add(r.cfg.MaxAge))
	t.open, t.skipped = d, nil
}

// largestLocked picks what to spill.
func (r *run) largestLocked() (largest *spool.Spool) {
	for _, t := range r.tracks {
		if t.open != nil && (largest == nil || t.open.records.InMemory() > largest.InMemory()) {
			largest = t.open.records
		}
	}
	return largest
}

func (r *run) sealLocked(t *track) {
	d := t.open
	if d == nil || r.publishing.Err() != nil {
		return
	}
	if err := d.records.Seal(); err != nil {
		r.fail(err)
		return
	}
	d.age.Stop()
	if d.info.Rows > 0 {
		d.info.FirstTimestamp, d.info.LastTimestamp = d.info.FirstTimestamp.UTC(), d.info.LastTimestamp.UTC()
	}
	t.open, t.next = nil, d.info.End
	r.sealed++
	r.sealedBytes += d.records.Size()
	if t.sealed = append(t.sealed, d); len(t.sealed) == 1 {
		r.helpers.Go(func() { r.publishTrack(t, d) })
	}
}

func (r *run) sealAllLocked() {
	for _, t := range r.tracks {
		r.sealLocked(t)
	}
}

// dropLocked ends a track, whose records will be read again. Its publisher drops the sealed drafts.
func (r *run) dropLocked(t *track) {
	t.unwatch()
	if r.tracks[t.claim] == t {
		delete(r.tracks, t.claim)
	}
	if d := t.open; d != nil {
		t.open = nil
		d.age.Stop()
		r.rows -= d.info.Rows
		d.records.Free()
		close(d.settled)
	}
}

// Oldest returns when the oldest draft began, for metrics.
func (r *run) Oldest() (oldest time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tracks {
		if len(t.sealed) > 0 {
			oldest = env.Earlier(oldest, t.sealed[0].began)
		} else if t.open != nil {
			oldest = env.Earlier(oldest, t.open.began)
		}
	}
	return oldest
}
