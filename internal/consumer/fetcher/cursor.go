package fetcher

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/timers"
)

// franz-go has one fetch in flight for each broker, and a partition that was left out of it waits
// until it returns, which on a quiet topic takes the whole fetch wait. Only SetOffsets interrupts it,
// and that drops every fetch in flight and reconnects. So a fetch is interrupted for two reasons,
// and as late as will do:
//
//   - To seek. While other partitions are behind, the seek waits for their fetch to return.
//   - To get a partition into a long poll that may have begun without it, because the partition was
//     new to the client, paused, or backed off after an error. If its records come first, there is no need.
const (
	longPollAfter   = 50 * time.Millisecond  // a fetch that takes this long is taken for a long poll
	afterBackoff    = 350 * time.Millisecond // just over franz-go's backoff after an error
	backlogPatience = 500 * time.Millisecond // how long a seek waits for the other partitions' fetch
)

// A cursor is what franz-go was last told about a partition, and what has come of it.
type cursor struct {
	ticket partition.Ticket // of the last seek
	next   int64            // the offset after the last record that came
	paused bool
	inUse  bool // franz-go has shown that it knows the partition

	wanted    bool      // by the Request at hand
	seekSince time.Time // when a seek was first wanted; zero if none is

	interrupts  int // still owed to it, from interruptAt on
	interruptAt time.Time

	outdated bool // its next answer may be to a fetch from before the break
	failed   bool // its last fetch had an error
	doubted  bool // and that error was not passed on

	behindSince time.Time // when it was first seen behind with nothing coming; zero if it is not
}

func (c *cursor) advance(next int64) {
	c.next, c.interrupts, c.failed, c.doubted, c.outdated, c.behindSince = next, 0, false, false, false, time.Time{}
}

func (c *cursor) oweInterrupts(now time.Time) {
	c.interruptAt, c.interrupts = now.Add(longPollAfter), 1
	if c.failed {
		c.interruptAt, c.interrupts = now.Add(afterBackoff), 2
	}
}

// Prepare makes partitions known to franz-go, paused. Adding one later takes a metadata request.
func (f *Fetcher) Prepare(ids []int32) {
	var fresh []int32
	offsets := map[int32]kgo.Offset{}
	for _, id := range ids {
		if f.cursors[id] == nil {
			f.cursors[id] = &cursor{ticket: partition.Ticket{Partition: id}, paused: true}
			fresh, offsets[id] = append(fresh, id), kgo.NewOffset().At(0)
		}
	}
	if len(fresh) > 0 {
		f.client.PauseFetchPartitions(map[string][]int32{f.cfg.Topic: fresh})
		f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.cfg.Topic: offsets})
	}
}

// A plan is the next interruption.
type plan struct {
	at    time.Time // zero for none
	seeks []partition.Fetch
}

func (p plan) due(now time.Time) bool { return !p.at.IsZero() && !now.Before(p.at) }

// plan pauses and resumes partitions, which costs nothing, and works out the rest.
func (f *Fetcher) plan(fetches []partition.Fetch, now time.Time) (p plan) {
	var resume []int32
	var seekSince, owedAt time.Time
	backlog := false
	for _, want := range fetches {
		if f.cursors[want.Partition] == nil {
			f.Prepare([]int32{want.Partition})
		}
		c := f.cursors[want.Partition]
		if c.wanted = true; c.ticket != want.Ticket {
			if c.seekSince = timers.Earlier(c.seekSince, now); c.failed { // Each further failure would double its backoff.
				c.seekSince = now.Add(-backlogPatience)
			}
			seekSince, p.seeks = timers.Earlier(seekSince, c.seekSince), append(p.seeks, want)
			continue
		}
		if c.paused {
			c.paused, resume = false, append(resume, want.Partition)
			c.oweInterrupts(now)
		}
		if backlog = backlog || want.Behind; c.interrupts > 0 {
			owedAt = timers.Earlier(owedAt, c.interruptAt)
		}
	}
	f.pauseUnwanted()
	f.resume(resume)

	if p.at = seekSince; backlog && !p.at.IsZero() {
		p.at = p.at.Add(backlogPatience)
	}
	if !owedAt.IsZero() {
		p.at = timers.Earlier(p.at, later(owedAt, f.traffic.oldestSent(now).Add(longPollAfter)))
	}
	return p
}

func (f *Fetcher) pauseUnwanted() {
	var pause []int32
	for id, c := range f.cursors {
		if !c.wanted && !c.paused {
			c.paused, c.seekSince, c.behindSince, pause = true, time.Time{}, time.Time{}, append(pause, id)
		}
		c.wanted = false
	}
	if len(pause) > 0 {
		f.client.PauseFetchPartitions(map[string][]int32{f.cfg.Topic: pause})
	}
}

func (f *Fetcher) resume(ids []int32) {
	if len(ids) > 0 {
		f.client.ResumeFetchPartitions(map[string][]int32{f.cfg.Topic: ids})
	}
}

// noPartition has SetOffsets start all fetches afresh, and move nothing.
const noPartition int32 = -1

// interrupt starts all fetches afresh, with the plan's seeks. No poll is under way, so all that
// comes for a cursor from here on belongs to its new ticket. If that ticket's period has ended
// meanwhile, its answers are dropped, and the next period's own ticket causes another seek.
func (f *Fetcher) interrupt(p plan) {
	now, idle := time.Now(), true
	for _, c := range f.cursors {
		if idle = idle && c.paused; c.interrupts > 0 && !now.Before(c.interruptAt) {
			c.interruptAt, c.interrupts = now.Add(afterBackoff), c.interrupts-1
		}
	}
	var resume []int32
	offsets := map[int32]kgo.EpochOffset{noPartition: {}}
	unknown := map[int32]kgo.Offset{}
	for _, seek := range p.seeks {
		id, c := seek.Partition, f.cursors[seek.Partition]
		offsets[id] = kgo.EpochOffset{Offset: seek.From.Offset, Epoch: seek.From.Epoch}
		if !c.inUse { // SetOffsets skips a partition that still waits for its metadata.
			unknown[id] = kgo.NewOffset().At(seek.From.Offset)
		}
		if c.interrupts = 0; c.failed || !c.inUse {
			c.oweInterrupts(now)
		}
		if c.paused {
			resume = append(resume, id)
		}
		c.ticket, c.next, c.paused, c.seekSince, c.behindSince = seek.Ticket, seek.From.Offset, false, time.Time{}, time.Time{}
	}
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.cfg.Topic: unknown})

	// Resumed first, a partition is in the fetches that follow. With no other to start one, it can wait.
	if !idle {
		f.resume(resume)
	}
	f.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{f.cfg.Topic: offsets})
	if idle {
		f.resume(resume)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b, c time.Time) time.Time { return timers.Earlier(timers.Earlier(a, b), c) }
