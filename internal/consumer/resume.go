package consumer

import (
	"context"
	"fmt"
)

// A Resumer says where claims begin. It gives one answer for each partition, in their order.
type Resumer func(ctx context.Context, partitions []int32) []Answer

// An Answer is where a holder's own store says that a partition goes on.
type Answer struct {
	Position
	OK  bool // false leaves the position alone
	Err error
}

// askResumer begins the claims that have none.
func (r round) askResumer(ctx context.Context) error {
	l, c := r.lease, r.lease.c
	if l.resume == nil {
		return nil
	}
	unclaimed := func(p *partition) bool { return p.claim == nil && p.stage != needsCommit }
	ids := r.ids(unclaimed)
	if len(ids) == 0 {
		return nil
	}
	answers := map[int32]Answer{}
	for i, a := range l.resume(ctx, ids) {
		if a.Err == nil && a.OK && a.Offset < 0 {
			a.Err = fmt.Errorf("the offset %d is negative", a.Offset)
		}
		answers[ids[i]] = a
	}
	first := r.checkAnswers(ctx, answers)

	moved := false
	r.each(unclaimed, func(p *partition) {
		switch a, ok := answers[p.id]; {
		case !ok:
		case a.Err == nil:
			if a.OK {
				moved = moved || p.journaled
				c.overrideLocked(p, a.Position, nil)
			}
			l.claimLocked(p).resumed = a.OK
		case first == nil:
			first = fmt.Errorf("lease: resuming partition %d of topic %q: %w", p.id, c.cfg.Key.Topic, a.Err)
		}
	})
	if moved {
		c.mirrorJournal()
	}
	return first
}

// checkAnswers fails the answers that the log no longer reaches in their epoch, and removes those
// that cannot be checked now. It skips a position that this consumer came to by reading.
func (r round) checkAnswers(ctx context.Context, answers map[int32]Answer) error {
	c := r.lease.c
	doubtful := map[int32]Position{}
	r.each(func(p *partition) bool { return answers[p.id].OK }, func(p *partition) {
		if a := answers[p.id]; a.Err == nil && a.Epoch != noEpoch && (p.stage != reading || a.Position != p.marked) {
			doubtful[p.id] = a.Position
		}
	})
	ends, err := c.epochEnds(ctx, doubtful)
	for id, at := range doubtful {
		end, ok := ends[id]
		if !ok {
			delete(answers, id)
		} else if loss := c.lossAt(id, at, end); loss != nil {
			answers[id] = Answer{Err: loss}
		}
	}
	return r.passing(ctx, err)
}

// An Option is a pool.Option, which the packages built on the pool can make too.
type Option struct {
	resume Resumer

	// These count only if the Acquire opens the consumer.
	ConfigOf *Key          // the key that the user's Consumer function is asked about, if not its own
	Adjust   func(*Config) // overrules the answer
}

// WithResumer has r asked where each claim begins.
func WithResumer(r Resumer) Option { return Option{resume: r} }

// Merge returns o with what other sets.
func (o Option) Merge(other Option) Option {
	if other.resume != nil {
		o.resume = other.resume
	}
	if other.ConfigOf != nil {
		o.ConfigOf = other.ConfigOf
	}
	if other.Adjust != nil {
		o.Adjust = other.Adjust
	}
	return o
}
