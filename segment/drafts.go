package segment

import (
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment/internal/cutter"
	"github.com/klease-io/klease/segment/internal/turns"
)

// drafts are an assignment's segments that are not yet published. They belong to the loop's goroutine.
type drafts struct {
	*scope
	builder *Builder
	starts  map[int32]start
	tails   map[int32]*tail // under a claim
	kept    map[int32]*tail // whose partitions have gone, and may come back
	rota    *turns.Rota     // of the tails under a claim

	// Segments are sealed at these: where the log ended, if the assignment stops there, and Until.
	ends, until map[int32]int64

	rows        int64 // published, or in the drafts of tails under a claim
	opened      int   // drafts that are open, kept ones included
	sealed      int   // drafts that wait for the store
	sealedBytes int64

	notedCommit map[int32]bool
}

// A draft is a segment that is not yet published. Once sealed it does not change.
type draft struct {
	info    Info // but for Rows, set when it is sealed
	after   link
	records *spool.Spool
	opened  time.Time
	age     *timers.Timer
	settled chan struct{} // closed when it is published or dropped
}

func newDrafts(s *scope, b *Builder) *drafts {
	ds := &drafts{
		scope: s, builder: b, starts: map[int32]start{}, tails: map[int32]*tail{}, kept: map[int32]*tail{},
		ends: map[int32]int64{}, notedCommit: map[int32]bool{},
	}
	ds.rota = ds.newRota()
	return ds
}

// add copies a batch into its partition's drafts, and seals those that it fills.
func (ds *drafts) add(b lease.Batch) {
	t := ds.tailOf(b)
	if t == nil {
		return
	}
	now, bytes := ds.builder.clock.Now(), int64(0)
	cuts, rest, err := t.cutter.Add(cutter.Batch{Records: b.Records, Start: b.Start, Next: b.Next, Skipped: b.Skipped, LeaderEpoch: b.LeaderEpoch}, now)
	if err != nil {
		ds.finish(fmt.Errorf("segment: partition %d: %w; this is a fault in klease, and nothing from there on was stored", t.partition, err))
		return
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
	ds.rota.Read(t.partition, ds.backlog(t, b, bytes, len(cuts) > 0), now)
	if ds.hasGrace() && isClosed(b.Claim.Revoking()) {
		ds.handOver(t)
	}
}

// open returns the draft of the tail's open segment, which it begins if there is none.
func (ds *drafts) open(t *tail, s cutter.Segment) *draft {
	if t.open == nil {
		t.open = &draft{records: ds.builder.spools.New(ds.source.Topic, t.partition), after: t.after, opened: s.Opened, settled: make(chan struct{})}
		ds.opened++
	}
	return t.open
}

func (ds *drafts) sealWhenDue(t *tail, d *draft) {
	clock := ds.builder.clock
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
		<-d.settled // So that a test that waits for the clock's timers has its file.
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

// seal queues the tail's open draft for the store, as the segment that the cutter has sealed.
func (ds *drafts) seal(t *tail, s cutter.Segment) {
	d := t.open
	d.info = describe(ds.chain(t.partition), s)
	t.after = link{Info: d.info}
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

func describe(chain chainID, s cutter.Segment) Info {
	source := chain.source
	info := Info{
		Version: source.Version(), ClusterID: source.ClusterID, Topic: source.Topic, TopicID: source.TopicID, Partition: chain.partition,
		Name:  chain.nameAt(s.Start),
		Start: s.Start, End: s.End, Rows: s.Rows, LeaderEpoch: s.LeaderEpoch,
	}
	if s.Rows > 0 {
		info.FirstTimestamp, info.LastTimestamp = s.First.UTC(), s.Last.UTC()
	}
	for _, r := range s.Skipped {
		info.Skipped = append(info.Skipped, Range(r))
	}
	return info
}

// publishNext has the tail's first sealed draft published. Once one is not, none after it may be,
// or the chain would have a hole.
func (ds *drafts) publishNext(t *tail) {
	claim, d := t.claim, t.sealed[0]
	ds.helpers.Go(func() {
		published := ds.publish(claim, d)
		ds.mail.post(func() {
			ds.settle(t, published)
			for !published && len(t.sealed) > 0 {
				ds.settle(t, false)
			}
			switch {
			case !published:
				ds.drop(t)
			case len(t.sealed) > 0:
				ds.publishNext(t)
			case t.doubted:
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

func (d *draft) free() {
	if d.age != nil {
		d.age.Stop()
	}
	d.records.Free()
	close(d.settled)
}

// storeIsBehind reports whether reading should wait.
func (ds *drafts) storeIsBehind() bool {
	return ds.sealed > 2*ds.archive.maxEncoders || ds.sealed > 1 && ds.sealedBytes > ds.builder.cfg.MaxMemory/2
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
