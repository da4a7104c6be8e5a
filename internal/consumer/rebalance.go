package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
)

// periods numbers the periods of ownership, so that no two in a process are alike.
var periods atomic.Uint64

// ownership begins and ends periods of ownership, as the member.Listener.
type ownership struct {
	c         *Consumer
	joined    bool          // it has been given an assignment, if only an empty one
	awaited   []int32       // assigned, with their commits still being fetched
	claims    signal        // a partition came or went, or a claim ended
	abandoned []Uncommitted // what closing could not commit
}

func (o *ownership) settledLocked() bool { return o.joined && len(o.awaited) == 0 }

func (o *ownership) claimsChangedLocked() {
	o.claims.pulse()
	o.c.wakeLocked()
}

func (o *ownership) Assigning(ids []int32) {
	c := o.c
	if c.cfg.Choice == nil {
		c.cfg.Events.Add(events.Rebalanced, 1)
	}
	c.mu.Lock()
	defer c.unlock()
	o.joined, c.refusal, o.awaited = true, nil, append(o.awaited, ids...)
	c.census.takeLocked()
	if c.cfg.Choice == nil && len(ids) > 0 {
		c.later = append(c.later, func() {
			c.log.Info("the group has assigned partitions", "partitions", slices.Sorted(slices.Values(ids)))
		})
	}
}

func (o *ownership) Assigned(commits map[int32]kafka.Commit) {
	c, found := o.c, o.c.found(commits)
	c.mu.Lock()
	defer c.unlock()
	for _, id := range o.awaited {
		if c.closed || c.parts.get(id) != nil {
			continue
		}
		p := &owned{Partition: *partition.New(partition.Config{
			Topic: c.cfg.Key.Topic, ID: id, Period: periods.Add(1), SkipGaps: c.cfg.SkipGaps, NoGroup: c.cfg.Key.Group == "",
			Unfenced: c.unfenced(), Output: c.census.writer.ID,
		})}
		if missing := int(id) + 1 - len(c.parts); missing > 0 {
			c.parts = append(c.parts, make(table, missing)...)
		}
		c.parts[id], p.cursor = p, c.reader.Open(id)
		if commit, ok := found[id]; ok {
			c.stepLocked(p, c.questions.commitFetchedLocked(p.Period(), commit))
		}
	}
	o.awaited = nil
	c.questions.askLocked(time.Now(), unplaced)
	o.claimsChangedLocked()
}

func (o *ownership) Revoked(ids []int32, within time.Duration) {
	o.c.log.Info("giving partitions back to the group", "partitions", slices.Sorted(slices.Values(ids)))
	o.announce(ids, graceWithin(within))
	o.surrender(ids, partition.ErrRevoked, true)
}

// Lost does not commit: the partitions may have had another owner for a minute already.
func (o *ownership) Lost() {
	o.c.mu.Lock()
	ids := slices.Concat(o.c.parts.ids(), o.awaited)
	o.c.unlock()
	o.surrender(ids, partition.ErrLost, false)
}

func (o *ownership) Failed(err error) {
	c := o.c
	if c.ctx.Err() != nil {
		return
	}
	err = fmt.Errorf("lease: group %q: %w", c.cfg.Key.Group, err)
	c.mu.Lock()
	defer c.unlock()
	if c.lastErr = err; kafka.Refused(err) {
		c.refusal = err
		c.wakeLocked()
	}
}

// announce tells a holder with a grace of a revoke. It returns when the claims have nothing
// unmarked, when the grace has passed on the pool's clock, or after limit in real time.
func (o *ownership) announce(ids []int32, limit time.Duration) {
	c := o.c
	c.mu.Lock()
	defer c.unlock()
	if c.lease == nil || c.lease.terms.Grace == 0 {
		return
	}
	var going []*owned
	for _, id := range ids {
		if p := c.parts.get(id); p != nil && p.Stage() < partition.Revoking {
			if c.stepLocked(p, partition.RevokeAnnounced{}); p.claim != nil {
				close(p.claim.revokingLocked())
				going = append(going, p)
			}
		}
	}
	c.wakeLocked()

	ctx, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	over := make(chan struct{})
	defer close(over)
	timer := c.cfg.Clock.NewTimer(func() {
		cancel()
		<-over // So that a test that waits for the clock's timers sees the claims ended.
	})
	timer.Set(c.cfg.Clock.Now().Add(c.lease.terms.Grace))
	defer timer.Stop()
	if c.awaitRelocking(ctx, func() bool { return !slices.ContainsFunc(going, (*owned).Unfinished) }) != nil {
		for _, p := range going {
			if p.Unfinished() {
				c.later = append(c.later, func() {
					c.log.Warn("the grace has run out; what is unmarked will be read again", "partition", p.ID())
				})
				c.stepLocked(p, partition.Surrendered{Cause: partition.ErrRevoked})
			}
		}
	}
}

// surrender ends the ownership of partitions, after one last commit if that is still allowed.
// What stays uncommitted goes to the journal, whose disk it does not wait for.
func (o *ownership) surrender(ids []int32, cause error, mayCommit bool) {
	c, m := o.c, &o.c.commits
	c.mu.Lock()
	defer c.unlock()
	o.awaited = slices.DeleteFunc(o.awaited, func(id int32) bool { return slices.Contains(ids, id) })
	var going []*owned
	for _, id := range ids {
		if p := c.parts.get(id); p != nil && !p.leaving {
			c.stepLocked(p, partition.Surrendered{Cause: cause}) // From here on its mark is final.
			p.leaving, going = true, append(going, p)
		}
	}
	if len(going) == 0 {
		return
	}
	m.revokes++
	if m.cancel != nil {
		m.cancel(errRebalancing)
	}
	o.claimsChangedLocked()
	c.unlock()
	c.cfg.Perturb.At(perturb.DuringRevoke)
	c.mu.Lock()

	// This does not wait long: the attempt under way was cancelled, and no other may begin.
	_ = c.awaitRelocking(context.Background(), func() bool { return m.cancel == nil })
	var failure error
	if mayCommit && (slices.ContainsFunc(going, (*owned).Pending) || slices.ContainsFunc(going, (*owned).MayHaveStrayed)) {
		failure = m.attemptRelocking(c.ctx, true)
	}

	var left []Uncommitted
	for _, p := range going {
		if p.Pending() {
			c.stepLocked(p, partition.CommitFailed{Ticket: p.Period()})
			left = append(left, Uncommitted{c.cfg.Key, p.ID(), p.Offsets().Mark})
			if p.markedBy != nil {
				p.markedBy.marksDropped = true
			}
		}
		c.parts[p.ID()] = nil
		p.cursor.Close()
	}
	m.revokes--
	o.claimsChangedLocked()
	if c.closed {
		o.abandoned = append(o.abandoned, left...)
	}
	if len(left) > 0 {
		c.later = append(c.later, func() {
			c.log.Warn("gave up partitions with uncommitted marks; another member would repeat those records", "marks", describeMarks(left), "error", failure)
		})
	}
}
