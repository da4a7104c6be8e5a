package segment

import (
	"context"
	"errors"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment/internal/cutter"
)

// A tail is the unpublished end of one partition's chain.
//
//	         first batch              revoked or lost, with a segment open and none sealed
//	begin ─────────────► under a claim ──────────────────────────────────────────► kept
//	                          │   ▲      the partition is back, and its chain has    │
//	     the claim ends       │   └──────────────── not moved ───────────────────────┤
//	     in any other way     ▼                                                      │ it has moved,
//	                       dropped ◄─────────────────────────────────────────────────┘ or MaxAge passes
//
// A tail with a watcher is never kept, since its rows must not be served while another member has the partition.
type tail struct {
	partition int32
	claim     *lease.Claim
	unfollow  context.CancelFunc
	cutter    *cutter.Cutter
	watcher   *watcher
	last      Info // the segment that the open draft follows; zero if there is none
	recalled  bool // last is from the sink's memory
	open      *draft
	sealed    []*draft // in order; the first is being published
	recheck   bool     // lookAgain waits for the sealed drafts
}

// A start is what a partition's latest claim was told.
type start struct {
	chainEnd
	afterKept bool // to read on after the kept tail
}

// begin says where a partition's next claim begins.
func (ds *drafts) begin(partition int32, end chainEnd) pool.Resumption {
	if end.err != nil {
		return pool.Resumption{Err: end.err}
	}
	if t := ds.tails[partition]; t != nil {
		ds.claimEnded(t) // Word of that is still on its way.
	}
	answer := pool.Resumption{Next: end.last.End, OK: true, LeaderEpoch: &end.last.LeaderEpoch}
	if !end.exists {
		answer = pool.Resumption{Next: end.origin, OK: end.origin != atLatest}
	}
	answer.Announce = ds.watchers != nil // A quiet partition gets its watcher too.
	if t := ds.kept[partition]; t != nil {
		if open, _ := t.cutter.Open(); open.Start == end.last.End {
			answer.Read, answer.LeaderEpoch = open.End, &open.LeaderEpoch
		} else {
			ds.drop(t)
		}
	}
	ds.starts[partition] = start{end, ds.kept[partition] != nil}
	return answer
}

// wants reports whether a batch can still be published.
func (ds *drafts) wants(b lease.Batch) bool {
	return b.Claim.Context().Err() == nil && ds.publishing.Err() == nil
}

// tailOf returns the tail that a batch goes to, or nil if the batch is of no use.
func (ds *drafts) tailOf(b lease.Batch) *tail {
	claim, partition := b.Claim, b.Claim.Partition()
	if !ds.wants(b) {
		return nil
	}
	t, start := ds.tails[partition], ds.starts[partition]
	switch {
	case t != nil:
		return t
	case start.afterKept:
		if t = ds.takeBack(b); t == nil {
			_ = claim.Rewind() // It begins after records that we no longer have.
			return nil
		}
	default:
		cfg := ds.cfg
		limits := cutter.Limits{Rows: cfg.MaxRows, Bytes: cfg.MaxBytes, Age: cfg.MaxAge, Skipped: chain.MaxSkipped, Exact: ds.job.chooses()}
		// Every chain starts at 0, so that rivals who begin at different offsets conflict.
		t = &tail{partition: partition, cutter: cutter.New(limits, start.last.End, claim.Start(), !ds.lease.State(partition).AtLogStart)}
		t.last, t.recalled, t.watcher = start.last, start.recalled && start.exists, ds.watchers.new(claim, start.last.End)
	}
	t.claim, ds.tails[partition] = claim, t
	ds.follow(t)
	ds.setGoalsOf(t)
	return t
}

// takeBack returns the kept tail if it is still there, the batch follows on, and MaxRecords has room for both.
func (ds *drafts) takeBack(b lease.Batch) *tail {
	t := ds.kept[b.Claim.Partition()]
	if t == nil {
		return nil
	}
	open, _ := t.cutter.Open()
	if most := ds.job.MaxRecords; b.Start != open.End || most > 0 && ds.rows+open.Rows+int64(len(b.Records)) > most {
		ds.drop(t)
		return nil
	}
	delete(ds.kept, t.partition)
	ds.rows += open.Rows
	return t
}

// follow tells the loop of the claim's revoke and of its end, since it may not be polling then.
func (ds *drafts) follow(t *tail) {
	claim := t.claim
	tell := func(work func(*tail)) {
		ds.mail.post(func() {
			if t.claim == claim && ds.tails[t.partition] == t {
				work(t)
			}
		})
	}
	following, cancel := context.WithCancel(claim.Context())
	stop := context.AfterFunc(following, func() { tell(ds.claimEnded) })
	t.unfollow = func() {
		stop()
		cancel()
	}
	if ds.hasGrace() {
		ds.helpers.Go(func() {
			select {
			case <-claim.Revoking():
				tell(ds.handOver)
			case <-following.Done():
			}
		})
	}
}

// handOver seals the tail of a partition that is being revoked. The revoke goes ahead when all is marked.
func (ds *drafts) handOver(t *tail) {
	if s, ok := t.cutter.Seal(); ok {
		ds.seal(t, s)
	} else if next, _ := t.cutter.Open(); len(next.Skipped) > 0 {
		_ = t.claim.Rewind() // Only the gap below the log's start was delivered, which no segment will mark.
	}
}

// lookAgain ends a claim that began at a remembered end, so that the sink is asked for the next.
// What it has read is published first, since that may be the last copy.
func (ds *drafts) lookAgain(claim *lease.Claim) {
	if t := ds.tails[claim.Partition()]; t != nil && t.claim == claim {
		if s, ok := t.cutter.Seal(); ok {
			ds.seal(t, s)
		}
		if t.recheck = len(t.sealed) > 0; t.recheck {
			return
		}
	}
	ds.forgetEnd(claim.Partition())
	_ = claim.Rewind() // A claim that has ended needs none.
}

func (ds *drafts) claimEnded(t *tail) {
	cause := context.Cause(t.claim.Context())
	if t.open == nil || len(t.sealed) > 0 || t.watcher != nil || !errors.Is(cause, lease.ErrRevoked) && !errors.Is(cause, lease.ErrLost) {
		ds.drop(t)
		return
	}
	t.unfollow()
	ds.detach(t)
	ds.kept[t.partition] = t
	ds.rows -= t.open.info.Rows
}

// drop ends a tail, whose records will be read again. Its sealed drafts go when the first one's publishing has failed.
func (ds *drafts) drop(t *tail) {
	t.unfollow()
	t.watcher.drop()
	if t.open != nil {
		if ds.kept[t.partition] != t {
			ds.rows -= t.open.info.Rows
		}
		ds.opened--
		t.open.free()
		t.open = nil
	}
	if ds.kept[t.partition] == t {
		delete(ds.kept, t.partition)
	}
	ds.detach(t)
}

// detach takes a tail from those under a claim, and gives its turn to another.
func (ds *drafts) detach(t *tail) {
	if ds.tails[t.partition] == t {
		delete(ds.tails, t.partition)
		ds.scheduler.Leave(t.partition, ds.clock.Now())
	}
}

func (ds *drafts) dropAll() {
	for _, tails := range []map[int32]*tail{ds.tails, ds.kept} {
		for _, t := range tails {
			ds.drop(t)
		}
	}
}

// next returns where the chains end, of the partitions that the assignment has come to and still owns.
func (ds *drafts) next() map[int32]int64 {
	next, claimed := map[int32]int64{}, ds.lease.Claimed()
	for partition := range ds.starts {
		offsets, owned := claimed[partition]
		last, exists := ds.chains.known(partition)
		switch t := ds.tails[partition]; {
		case exists && (owned || ds.job.chooses()):
			next[partition] = last.End
		case owned && t != nil && t.open == nil && ds.publishing.Err() == nil:
			next[partition], _ = t.cutter.Position() // past the gap below the log's start
		case owned:
			next[partition] = offsets.Marked
		}
	}
	return next
}

// hasGrace is false for chosen partitions, which are never revoked.
func (ds *drafts) hasGrace() bool { return ds.cfg.Grace > 0 && !ds.job.chooses() }
