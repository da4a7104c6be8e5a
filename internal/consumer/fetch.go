package consumer

import (
	"context"
	"time"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
)

// fetches lets one waiting Poll at a time drive the fetcher.
type fetches struct {
	c         *Consumer
	interrupt func()            // wakes the Poll that has the fetcher; nil if none has
	wanted    []partition.Fetch // reused
}

// refill fills the queues, or returns when the state has changed. It is called only when they
// have nothing to deliver, so a consumer holds one fetch per broker here and one in franz-go.
func (f *fetches) refill(ctx context.Context, l *Lease) error {
	c := f.c
	c.mu.Lock()
	defer c.unlock()
	stale := false
	err := c.awaitRelocking(ctx, func() bool {
		stale = !f.neededLocked(l)
		return stale || f.interrupt == nil
	})
	if stale || err != nil {
		return err
	}
	req := f.requestLocked(l, time.Now())
	// Polling during a hand-off's look would fill the queues, until what is in flight has to be thrown away.
	if f.lookingLocked() {
		return c.awaitRelocking(ctx, func() bool { return !f.lookingLocked() || !f.neededLocked(l) })
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.interrupt, l.fetched = cancel, true
	c.unlock()

	c.cfg.Perturb.At(perturb.BeforePoll)
	out := c.fetcher.Poll(ctx, req)
	c.cfg.Perturb.At(perturb.AfterPoll)

	c.mu.Lock()
	f.interrupt = nil
	for _, a := range out.Answers {
		c.answerLocked(a)
	}
	if out.Err != nil {
		c.failLocked(l, out.Err)
	}
	c.topic.heardLocked(out)
	c.changed.pulse()
	return nil
}

// lookingLocked reports whether every partition waits for a look at its commit that is under way.
func (f *fetches) lookingLocked() (looking bool) {
	for p := range f.c.parts.all() {
		if looking = p.Stale() && p.asking; !looking {
			break
		}
	}
	return looking
}

// neededLocked reports whether Poll still has nothing better to do.
func (f *fetches) neededLocked(l *Lease) bool {
	c := f.c
	if l.life.fired() || c.broken != nil || c.refusal != nil || c.failure.err != nil {
		return false
	}
	_, next := l.nextLocked()
	return next == stepFetch
}

func (f *fetches) requestLocked(l *Lease, now time.Time) fetcher.Request {
	c := f.c
	until := timers.Earlier(c.topic.lookIfDueLocked(now), c.questions.askLocked(now, every))
	f.wanted = f.wanted[:0]
	for p := range c.parts.all() {
		if l.awaitsResumerLocked(p) {
			until = timers.Earlier(until, p.resumeAt)
		} else if fetch, ok := p.Fetch(l.untilOf(p.ID())); ok {
			f.wanted = append(f.wanted, fetch)
		}
	}
	return fetcher.Request{Fetches: f.wanted, TopicID: c.topic.id, Until: until, AfterBreak: !l.fetched}
}
