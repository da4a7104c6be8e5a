package segment

import (
	"errors"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/env"
	"github.com/klease-io/klease/lease"
)

// publishTrack publishes a track's sealed drafts in order, from d on. Once one is not published
// none after it may be, or the chain would have a hole.
func (r *run) publishTrack(t *track, d *draft) {
	for ok := true; d != nil; {
		ok = ok && r.publish(t.claim, d)
		d = r.settle(t, ok)
	}
}

// publish reports whether d is now part of the chain.
func (r *run) publish(claim *lease.Claim, d *draft) bool {
	ctx, cancel := consumer.Until(r.publishing, claim.Context())
	defer cancel()
	if claim.Context().Err() != nil || ctx.Err() != nil {
		return false
	}
	began := time.Now()
	winner, err := r.archive.publish(ctx, r.source, d.info, d.records.Records())
	switch {
	case err != nil && ctx.Err() != nil:
		return false // If the file landed all the same, the partition's next claim finds it.
	case err != nil:
		r.fail(err)
		return false
	case winner.End != d.info.End: // With the same End it is ours, from a try whose outcome we never learnt, or as good.
		r.env.Add(env.PublishConflict, 1)
		r.inner.Log().Info("a rival published first; going on from the chain's end", "segment", d.info.Name)
		(*consumer.Claim)(claim).Restart()
		return false
	}
	r.env.Observe(env.PublishTime, time.Since(began).Seconds())

	// Dying here is safe: the next claim finds the segment and starts after it.
	err = claim.Mark(d.info.Start, d.info.End)
	if err == nil {
		r.inner.CommitSoon()
	} else if !errors.Is(err, lease.ErrClaimEnded) {
		r.fail(err)
	}
	r.report(winner)
	return true
}

func (r *run) report(info Info) {
	r.env.Add(env.SegmentPublished, 1)
	r.env.Add(env.RowPublished, info.Rows)
	notify(r.published)
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.result.Rows += info.Rows
	if r.job.OnSegment != nil {
		r.job.OnSegment(info)
	} else {
		r.result.Segments = append(r.result.Segments, info)
	}
}

// settle lets go of the track's first sealed draft, and returns the next, if there is one.
func (r *run) settle(t *track, published bool) *draft {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := t.sealed[0]
	t.sealed = t.sealed[1:]
	r.sealed--
	r.sealedBytes -= d.records.Size()
	d.records.Free()
	close(d.settled)
	if !published {
		r.rows -= d.info.Rows
		r.dropLocked(t)
	}
	notify(r.settled)
	if len(t.sealed) == 0 {
		return nil
	}
	return t.sealed[0]
}
