package segment

import (
	"time"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment/internal/turns"
)

// This file has a backlog's partitions read in turns, so that their segments do not all fill memory at once.

const (
	// turnBytes makes a change of turns rare, since it drops the fetch that the partition has in flight, of up to 8 MiB.
	turnBytes = 128 << 20

	// maxHold is short beside any retention, which goes on deleting from a partition that waits.
	maxHold = 30 * time.Second

	// slowPoll is how often, in real time, a Poll that waits for the partitions whose turn it is counts as idleness.
	slowPoll = 15 * time.Millisecond
)

// newScheduler leaves most of the memory to the segments that are being published, and a held segment most of its MaxAge to fill.
func (ds *drafts) newScheduler() *turns.Scheduler {
	cfg := ds.cfg
	return turns.New(turns.Config{Room: cfg.MaxMemory / 4, Turn: turnBytes, MaxWait: min(cfg.MaxAge/4, maxHold), Hold: func(partition int32, on bool) {
		switch t := ds.tails[partition]; {
		case t == nil:
		case on:
			t.claim.Pause()
		default:
			t.claim.Unpause()
		}
	}})
}

// backlog estimates what is left to read of a partition whose log has that end. It assumes that those records are like
// the ones in batch b, which added this many bytes to the drafts.
func (ds *drafts) backlog(t *tail, b lease.Batch, end, bytes int64, sealed bool) turns.Batch {
	if until, ends := ds.until[t.partition]; len(b.Records) == 0 || ends && b.Next >= until {
		return turns.Batch{}
	}
	cfg, open := ds.cfg, int64(0)
	if t.open != nil {
		open = t.open.records.Size()
	}
	atGoal := false
	for _, goal := range []int64{ds.ends[t.partition], ds.until[t.partition]} {
		if b.Next < goal && goal <= end {
			end, atGoal = goal, true
		}
	}
	// Floats, since a limit may be as large as it likes.
	perRow := float64(bytes) / float64(len(b.Records))
	behind := float64(end-b.Next) * float64(bytes) / float64(b.Next-b.Start)
	reach, full := behind, min(float64(cfg.MaxBytes), float64(cfg.MaxRows)*perRow)
	if ds.job.MaxRecords > 0 {
		reach = min(reach, float64(ds.job.MaxRecords-ds.rows)*perRow)
	}
	report := turns.Batch{Bytes: bytes, Sealed: sealed, Behind: int64(behind)}
	if size := float64(open) + reach; reach > 0 && (size >= full || atGoal && reach == behind) {
		report.Segment = int64(min(size, full))
	}
	return report
}

// pollIsSlow has more partitions read if those whose turn it is leave nothing to do.
func (l *loop) pollIsSlow() {
	if l.polling && l.drafts.scheduler.Holding() {
		if now := l.builder.clock.Now(); l.drafts.sealed == 0 && l.idleness.Note(time.Now(), l.builder.slowPoll) {
			l.drafts.scheduler.Widen(now)
		} else {
			l.drafts.scheduler.Tick(now)
		}
		l.slow.Reset(l.builder.slowPoll)
	}
}
