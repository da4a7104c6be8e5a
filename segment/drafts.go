package segment

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment/internal/cutter"
	"github.com/klease-io/klease/segment/internal/turns"
)

// drafts are an assignment's segments that are not yet published. They belong to the loop's goroutine.
// This file fills, seals and publishes them, and tail.go follows the claims that they are read under.
type drafts struct {
	cfg    Config
	job    Assignment
	lease  *lease.Lease
	clock  *timers.Clock
	spools *spool.Space
	mail   mailbox

	helpers    *sync.WaitGroup
	publishing context.Context // done when the assignment has failed or was aborted
	publisher  *publisher
	watchers   *watchers
	chains     *chains
	forgetEnd  func(partition int32)

	starts    map[int32]start
	tails     map[int32]*tail // under a claim
	kept      map[int32]*tail // whose partitions have gone, and may come back
	scheduler *turns.Scheduler

	// Segments are sealed at these: where the log ended, if the assignment stops there, and Until.
	ends, until map[int32]int64

	rows        int64 // published, or in the drafts of tails under a claim
	opened      int   // drafts that are open, kept ones included
	sealed      int   // drafts that wait for the sink
	sealedBytes int64
	inFlight    int  // those of them that are first in their tails, and so are being published
	caughtUp    bool // the last batch reached its log's end
}

// add copies a batch into its tail's drafts, and seals those that it fills. It passes over a batch that has no tail, or no longer has one.
func (ds *drafts) add(t *tail, b lease.Batch) error {
	if t == nil || ds.tails[t.partition] != t || !ds.wants(b) {
		return nil
	}
	now, bytes := ds.clock.Now(), int64(0)
	cuts, rest, err := t.cutter.Add(cutter.Batch{Records: b.Records, Start: b.Start, Next: b.Next, Skipped: b.Skipped, LeaderEpoch: b.LeaderEpoch}, now)
	if err != nil {
		return fmt.Errorf("segment: partition %d: %w; this is a fault in klease, and nothing from there on was stored", t.partition, err)
	}
	ds.rows += int64(len(b.Records))
	for _, cut := range cuts {
		bytes += ds.open(t, cut.Segment).records.Add(cut.Records...)
		ds.seal(t, cut.Segment)
	}
	if open, ok := t.cutter.Open(); ok {
		d := ds.open(t, open)
		bytes += d.records.Add(rest...)
		d.info.Rows = open.Rows
		if d.age == nil {
			ds.sealWhenDue(t, d)
		}
	}
	end := ds.lease.State(t.partition).End
	ds.caughtUp = b.Next >= end
	ds.scheduler.Read(t.partition, ds.backlog(t, b, end, bytes, len(cuts) > 0), now)
	if ds.hasGrace() && isClosed(b.Claim.Revoking()) {
		ds.handOver(t)
	}
	return nil
}

// open returns the draft of the tail's open segment, which it begins if there is none.
func (ds *drafts) open(t *tail, s cutter.Segment) *draft {
	if t.open == nil {
		t.open = &draft{records: ds.spools.New(ds.chains.source.Topic, t.partition), opened: s.Opened, settled: make(chan struct{})}
		ds.opened++
	}
	return t.open
}

func (ds *drafts) sealWhenDue(t *tail, d *draft) {
	clock := ds.clock
	d.age = clock.NewTimer(func() {
		ds.mail.post(func() {
			switch {
			case t.open != d:
			case ds.kept[t.partition] == t:
				ds.drop(t)
			default:
				if s, ok := t.cutter.Tick(clock.Now()); ok {
					ds.seal(t, s)
				}
			}
		})
		<-d.settled // So that a test that waits for the clock's timers has its segment.
	})
	d.age.Set(t.cutter.Due())
}

// setGoals tells the cutters of a change in ends or until.
func (ds *drafts) setGoals() {
	for _, t := range ds.tails {
		ds.setGoalsOf(t)
	}
}

func (ds *drafts) setGoalsOf(t *tail) {
	if s, ok := t.cutter.SetGoals(ds.ends[t.partition], ds.until[t.partition]); ok {
		ds.seal(t, s)
	}
}

// sealAll also drops what cannot be published, for want of a claim.
func (ds *drafts) sealAll() {
	for _, t := range ds.kept {
		ds.drop(t)
	}
	for _, t := range ds.tails {
		if s, ok := t.cutter.Seal(); ok {
			ds.seal(t, s)
		}
	}
}

// seal queues the tail's open draft for the sink, as the segment that the cutter has sealed.
func (ds *drafts) seal(t *tail, s cutter.Segment) {
	d := t.open
	d.info, d.afterRecalled = ds.describe(t, s), t.recalled
	t.last, t.recalled = d.info, false
	d.records.Seal()
	if d.age != nil {
		d.age.Stop()
	}
	ds.opened--
	ds.sealed++
	ds.sealedBytes += d.records.Size()
	if t.open, t.sealed = nil, append(t.sealed, d); len(t.sealed) == 1 {
		ds.publishNext(t)
	}
}

func (ds *drafts) describe(t *tail, s cutter.Segment) Info {
	source := ds.chains.source
	info := Info{
		Version: chain.RawVersion, ClusterID: source.ClusterID, Topic: source.Topic, TopicID: source.TopicID, Partition: t.partition,
		Start: s.Start, End: s.End, Rows: s.Rows, LeaderEpoch: s.LeaderEpoch,
	}
	if s.Rows > 0 {
		info.FirstTimestamp, info.LastTimestamp = s.First.UTC(), s.Last.UTC()
	}
	for _, r := range s.Skipped {
		info.Skipped = append(info.Skipped, Range(r))
	}
	if _, lists := ds.chains.sink.(lister); !lists {
		info.SkippedBefore = chain.SkippedUpTo(t.last)
	}
	return ds.chains.describe(info)
}

// publishNext has the tail's first sealed draft published. Once one is not, none after it may be,
// or the chain would have a hole.
func (ds *drafts) publishNext(t *tail) {
	claim, d := t.claim, t.sealed[0]
	ds.inFlight++
	ds.helpers.Go(func() {
		published := ds.publisher.publish(claim, d, t.watcher)
		ds.mail.post(func() {
			ds.inFlight--
			ds.settle(t, published)
			for !published && len(t.sealed) > 0 {
				ds.settle(t, false)
			}
			switch {
			case !published:
				ds.drop(t)
			case len(t.sealed) > 0:
				ds.publishNext(t)
			case t.recheck:
				ds.lookAgain(claim)
			}
		})
	})
}

// settle lets go of the tail's first sealed draft.
func (ds *drafts) settle(t *tail, published bool) {
	d := t.sealed[0]
	t.sealed = t.sealed[1:]
	ds.sealed--
	ds.sealedBytes -= d.records.Size()
	if !published {
		ds.rows -= d.info.Rows
	}
	d.free()
}

// sinkIsBehind reports whether reading should wait, given how many segments can be published at once.
func (ds *drafts) sinkIsBehind(slots int) bool {
	// Many partitions' segments are often sealed together. Watchers must not wait for
	// those, as long as records are read as they come and no partition has a second one waiting.
	if ds.watchers != nil && ds.caughtUp && ds.sealed == ds.inFlight {
		return false
	}
	return ds.sealed > 2*slots || ds.sealed > 1 && ds.sealedBytes > ds.cfg.MaxMemory/2
}

// Oldest returns when the oldest draft was opened. It is for metrics, on any goroutine.
func (ds *drafts) Oldest() (oldest time.Time) {
	ds.mail.call(func() {
		for _, t := range ds.tails {
			if len(t.sealed) > 0 {
				oldest = timers.Earlier(oldest, t.sealed[0].opened)
			} else if t.open != nil {
				oldest = timers.Earlier(oldest, t.open.opened)
			}
		}
	})
	return oldest
}
