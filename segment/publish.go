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
	chain, ours := s.chain(d.info.Partition), false
	err := s.awaitAdoption(ctx) // A warm assignment has put that off until it has something to write.
	if err == nil {
		ours, err = s.archive.publish(ctx, chain, d.after, d.info, d.records.Records())
	}
	if err == nil && !ours {
		err = s.giveWay(ctx, claim, d.info)
	}
	if s.publishing.Err() == nil { // Any trouble with this segment is over: it is stored, has failed, or is no longer wanted.
		s.trouble.note(publishing(d.info), nil)
		s.trouble.note(confirming(d.info), nil)
	}
	switch left := errors.Is(err, errLeftBehind); {
	case left && s.publishing.Err() != nil: // The assignment has its error already.
		s.inner.Log().Error("a segment was left behind", "error", err)
	case left || err != nil && ctx.Err() == nil:
		s.fail(err)
	}
	if !ours {
		return false // If the file landed all the same, the partition's next claim finds it.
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
	figures.Add(events.RowPublished, d.info.Rows)
	figures.Add(events.Undecodable, counted.Undecodable)
	s.results.add(d.info)
	return true
}

// giveWay has the partition go on from where its chain really ends.
func (s *scope) giveWay(ctx context.Context, claim *lease.Claim, lost Info) error {
	chain := s.chain(lost.Partition)
	s.archive.chains.setWarm(chain, 0)
	// The assignment may end before the next lookup, and Result.Next must agree with Result.Segments, so the rival's are listed now.
	last, _, err := s.archive.last(ctx, chain)
	if err == nil {
		_, err = s.listStored(ctx, &s.archive, lost.Partition, last)
	}
	if err != nil {
		return err
	}
	if last.End != lost.End { // Or else the rival has done just what this segment would have.
		s.archive.events.Add(events.PublishConflict, 1)
		s.inner.Log().Info("a rival published first; going on from the chain's end", "segment", lost.Name)
	}
	_ = claim.Rewind() // A claim that has ended needs none.
	return nil
}
