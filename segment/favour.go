package segment

import (
	"time"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment/internal/turns"
)

const (
	// turnBytes makes a change of turns rare, since it drops the fetch that the partition has in flight.
	turnBytes = 32 << 20

	// maxHold is short beside any retention, which goes on deleting from a partition that waits.
	maxHold = 30 * time.Second

	// slowPoll is how often, in real time, a Poll that waits for the favoured partitions counts as idleness.
	slowPoll = 15 * time.Millisecond
)

// newRota leaves most of the memory to the segments that are being published, and a held segment most of its MaxAge to fill.
func (ds *drafts) newRota() *turns.Rota {
	cfg := ds.builder.cfg
	return turns.New(turns.Config{Room: cfg.MaxMemory / 4, Turn: turnBytes, Patience: min(cfg.MaxAge/4, maxHold), Hold: func(partition int32, on bool) {
		switch t := ds.tails[partition]; {
		case t == nil:
		case on:
			t.claim.Pause()
		default:
			t.claim.Unpause()
		}
	}})
}

// backlog takes the rest of a partition to be like its batch b, which added this many bytes to the drafts.
func (ds *drafts) backlog(t *tail, b lease.Batch, bytes int64, sealed bool) turns.Batch {
	if until, ends := ds.until[t.partition]; len(b.Records) == 0 || ends && b.Next >= until {
		return turns.Batch{}
	}
	cfg, open := ds.builder.cfg, int64(0)
	if t.open != nil {
		open = t.open.records.Size()
	}
	end, atGoal := seam.End(t.claim), false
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

// pollIsSlow has more partitions read if those that are favoured leave nothing to do.
func (l *loop) pollIsSlow() {
	if l.polling && l.drafts.rota.Holding() {
		if now := l.builder.clock.Now(); l.drafts.sealed == 0 && l.idleness.Note(time.Now(), l.builder.slowPoll) {
			l.drafts.rota.Widen(now)
		} else {
			l.drafts.rota.Tick(now)
		}
		l.slow.Reset(l.builder.slowPoll)
	}
}
