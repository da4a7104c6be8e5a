package segment

import (
	"context"
	"errors"
	"time"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment/internal/tally"
)

// publish stores a sealed draft and marks it. It reports whether d is now part of the chain; if not,
// its claim has ended or the assignment has failed.
func (s *scope) publish(claim *lease.Claim, d *draft) bool {
	ctx, cancel := timers.Until(s.publishing, claim.Context())
	defer cancel()
	if claim.Context().Err() != nil || ctx.Err() != nil {
		return false
	}
	figures, began := s.archive.events, time.Now()
	ctx, counted := tally.With(ctx)
	var winner Info
	follows, err := s.follows(ctx, d)
	if follows && err == nil {
		winner, err = s.archive.publish(ctx, s.source, d.info, d.records.Records())
	}
	if err == nil && winner.End != d.info.End { // No lookup may follow, and Next must not pass what is not listed.
		last, _ := s.archive.chains.known(s.chain(d.info.Partition))
		err = s.listStored(ctx, &s.archive, d.info.Partition, last)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return false // If the file landed all the same, the partition's next claim finds it.
	case err != nil:
		s.fail(err)
		return false
	case winner.End != d.info.End: // With the same End it is ours, from a try whose outcome we never learnt, or as good.
		figures.Add(events.PublishConflict, 1)
		s.inner.Log().Info("a rival published first; going on from the chain's end", "segment", d.info.Name)
		s.archive.chains.setWarm(s.chain(d.info.Partition), 0)
		_ = claim.Rewind() // A claim that has ended needs none.
		return false
	}
	figures.Observe(events.PublishTime, time.Since(began).Seconds())

	// Dying here is safe: the next claim finds the segment and starts after it.
	err = claim.Mark(d.info.Start, d.info.End)
	if err == nil {
		s.inner.CommitSoon()
	} else if !errors.Is(err, lease.ErrClaimEnded) {
		s.fail(err)
	}
	figures.Add(events.SegmentPublished, 1)
	figures.Add(events.RowPublished, winner.Rows)
	figures.Add(events.Undecodable, counted.Undecodable)
	s.results.add(winner)
	return true
}

// follows makes the checks that a warm assignment has put off until it has something to write. Create
// alone would not notice that the segment before d has been deleted, or written anew with another end.
func (s *scope) follows(ctx context.Context, d *draft) (bool, error) {
	if err := s.awaitAdoption(ctx); err != nil || d.after == nil {
		return true, err
	}
	return s.archive.stillHas(ctx, s.chain(d.info.Partition), *d.after)
}
