package consumer

import (
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
)

// questions asks the cluster what partitions wait for, one request for all that ask the same. That
// runs in the background, so that the other partitions go on and a Poll with a short deadline cannot cut it off.
type questions struct {
	c      *Consumer
	starts starts
}

// Which partitions' questions are asked. Only a Poll has a use for more than where they begin.
func unplaced(p *owned) bool { return !p.Claimable() }
func every(*owned) bool      { return true }

// askLocked sends those that are due, and returns when the next will be, or zero.
func (q *questions) askLocked(now time.Time, which func(*owned) bool) (next time.Time) {
	c := q.c
	var due map[partition.Kind][]asked
	for p := range c.parts.all() {
		question, ok := p.Question()
		switch {
		case !ok:
			p.failures = 0
		case p.asking || !which(p) || c.lease != nil && c.lease.awaitsResumerLocked(p): // The Resumer may yet move it.
		case now.Before(p.askAt):
			next = timers.Earlier(next, p.askAt)
		default:
			if due == nil {
				due = map[partition.Kind][]asked{}
			}
			p.asking, due[question.Kind] = true, append(due[question.Kind], asked{p, question})
		}
	}
	for kind, batch := range due {
		l := c.lease
		c.goLocked(func() { q.ask(l, kind, batch) })
	}
	return next
}

func (q *questions) askIfDueLocked(p *owned) {
	if _, asks := p.Question(); asks && !p.asking {
		if now := time.Now(); !now.Before(p.askAt) {
			q.askLocked(now, every)
		}
	}
}

type asked struct {
	by *owned
	partition.Question
}

func (q *questions) ask(l *Lease, kind partition.Kind, batch []asked) {
	c := q.c
	c.cfg.Perturb.At(perturb.BeforeAsk)
	answer, err := q.send(kind, batch)
	c.cfg.Perturb.At(perturb.AfterAsk)

	c.mu.Lock()
	defer c.unlock()
	defer c.wakeLocked()
	if kind == partition.FetchCommit || kind == partition.LookAtCommit || kind == partition.ResolveStart {
		defer c.ownership.claims.pulse()
	}
	var waiting []int32
	for _, a := range batch {
		if ev := answer(a.Question); ev != nil {
			c.answerLocked(ev)
		}
		p := a.by
		if still, ok := p.Question(); ok && still == a.Question {
			p.failures++
			p.askAt = time.Now().Add(questionBackoff.Delay(p.failures))
			waiting = append(waiting, p.ID())
		}
		p.asking = false
	}
	switch {
	case err == nil || len(waiting) == 0 || c.ctx.Err() != nil:
	case kind == partition.CommitStart:
		c.failLocked(l, err)
	case kind == partition.FetchCommit || isPermanent(err):
		c.failLocked(l, fmt.Errorf("lease: topic %q, group %q: %w", c.cfg.Key.Topic, c.cfg.Key.Group, err))
	default:
		c.lastErr = err
		c.later = append(c.later, func() { c.log.Warn("request failed; will try again", "partitions", waiting, "error", err) })
	}
}

// send makes the request. What it returns is called under the lock, and gives nil for a question that got no answer.
func (q *questions) send(kind partition.Kind, batch []asked) (func(partition.Question) partition.Answer, error) {
	c := q.c
	ids, suspects := make([]int32, len(batch)), map[int32]kafka.Position{}
	for i, a := range batch {
		ids[i], suspects[a.Partition] = a.Partition, a.Suspect
	}
	switch kind {
	case partition.FetchCommit, partition.LookAtCommit:
		commits, err := c.fetchCommits(c.ctx, ids)
		return answers(commits, func(a partition.Question, found partition.Found) partition.Answer {
			if kind == partition.LookAtCommit {
				return partition.CommitSeen{Look: a.Look, Found: found}
			}
			return q.commitFetchedLocked(a.Ticket, found)
		}), err
	case partition.ResolveStart:
		offsets, err := offsetsAt(c.ctx, c.topic.log, ids, q.starts.millis)
		return answers(offsets, func(a partition.Question, offset int64) partition.Answer {
			q.starts.known[a.Partition] = offset
			return partition.StartResolved{Ticket: a.Ticket, Offset: offset}
		}), err
	case partition.ValidateEpoch:
		ends, err := c.topic.log.EpochEnds(c.ctx, suspects)
		return answers(ends, func(a partition.Question, end int64) partition.Answer {
			return partition.EpochEnded{Ticket: a.Ticket, Of: a.Suspect, End: end}
		}), err
	case partition.ListBounds, partition.CheckMark:
		bounds, err := c.topic.bounds(c.ctx, ids)
		return answers(bounds, func(a partition.Question, log kafka.Bounds) partition.Answer {
			if kind == partition.CheckMark {
				return partition.MarkChecked{Ticket: a.Ticket, Bounds: log}
			}
			return partition.BoundsListed{Ticket: a.Ticket, Bounds: log}
		}), err
	default: // CommitStart, which the committer answers.
		return func(partition.Question) partition.Answer { return nil }, c.commits.commit(c.ctx)
	}
}

func answers[T int64 | partition.Found | kafka.Bounds](got map[int32]T, answer func(partition.Question, T) partition.Answer) func(partition.Question) partition.Answer {
	return func(q partition.Question) partition.Answer {
		if v, ok := got[q.Partition]; ok {
			return answer(q, v)
		}
		return nil
	}
}

// commitFetchedLocked adds what else bears on where a partition begins.
func (q *questions) commitFetchedLocked(t partition.Ticket, commit partition.Found) partition.Answer {
	return partition.CommitFetched{Ticket: t, Commit: commit, Journal: q.c.commits.journalEntry(t.Partition), Start: q.starts.of(t.Partition)}
}
