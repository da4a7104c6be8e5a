package segment

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
)

// In real time, since they pace requests.
const (
	askEvery       = 250 * time.Millisecond
	logWaitsEvery  = 10 * time.Second
	maxAskInterval = 2 * time.Second
)

// awaitEnd returns a finished when every partition is published up to its end as of the start, or has nothing to publish.
func (r *run) awaitEnd(ctx context.Context) error {
	// Claiming brings the commits in line with the chains, even if there is nothing left to read.
	if err := r.awaitClaims(ctx); err != nil {
		return err
	}

	waiting := slices.Sorted(maps.Keys(r.ends))
	ask := time.NewTimer(0)
	defer ask.Stop()
	var logged time.Time
	for asked := 0; len(waiting) > 0; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.published:
			if asked > 0 {
				waiting = slices.DeleteFunc(waiting, r.reachedEnd)
			}
		case <-ask.C:
			var err error
			if waiting, err = r.stillWaiting(ctx, waiting); err != nil {
				return fmt.Errorf("segment: waiting for the end of topic %q: %w", r.source.Topic, err)
			}
			asked++
			ask.Reset(backoff.Delay(askEvery, maxAskInterval, asked/4))
			if others := slices.DeleteFunc(slices.Clone(waiting), r.inner.Owns); len(others) == len(waiting) && len(others) > 0 && time.Since(logged) > logWaitsEvery {
				logged = time.Now()
				r.inner.Log().Info("waiting for other members of the group to publish their partitions", "partitions", others)
			}
		}
	}
	return cmp.Or(r.checkChainsFit(ctx), error(finished(EndedStopAtEnd)))
}

func (r *run) awaitClaims(ctx context.Context) error {
	slow := time.AfterFunc(logWaitsEvery, func() {
		r.inner.Log().Info("waiting for the group to settle; a member that was killed counts until its session times out")
	})
	defer slow.Stop()
	for {
		claims, err := r.lease.Claims(ctx)
		for _, claim := range claims {
			r.warnOfLateStart(claim)
		}
		if !r.passing(err) {
			return err
		}
	}
}

// checkChainsFit fails if a chain runs past its log, which would otherwise count as having reached the end.
func (r *run) checkChainsFit(ctx context.Context) error {
	for partition, log := range r.ends {
		last, _ := r.archive.known(chainID{r.source, partition})
		if last.End <= log.End {
			continue
		}
		fault, err := r.inner.Beyond(ctx, partition, last.End)
		if fault != nil && err == nil {
			err = fmt.Errorf("segment: %s runs to offset %d, but the log ends at %d, so it was truncated; %s", last.Name, last.End, fault.LogEnd, startAnew)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) reachedEnd(partition int32) bool {
	last, ok := r.archive.known(chainID{r.source, partition})
	return ok && last.End >= r.ends[partition].End
}

// stillWaiting asks the store about other members' partitions, and Kafka about those with no segment.
func (r *run) stillWaiting(ctx context.Context, waiting []int32) ([]int32, error) {
	for _, a := range r.chainEnds(ctx, slices.DeleteFunc(slices.Clone(waiting), r.inner.Owns)) {
		if a.Err != nil {
			return nil, a.Err
		}
	}
	waiting = slices.DeleteFunc(waiting, r.reachedEnd)
	bare := slices.DeleteFunc(slices.Clone(waiting), func(partition int32) bool {
		_, ok := r.archive.known(chainID{r.source, partition})
		return ok
	})
	if len(bare) == 0 {
		return waiting, nil
	}
	bounds, err := r.inner.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	commits, err := r.inner.Commits(ctx, bare)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(waiting, func(partition int32) bool {
		commit, isBare := commits[partition]
		end := r.ends[partition].End
		// A commit outside the log is for the partition's owner to report.
		committed := commit >= end && commit <= bounds[partition].End
		emptied := bounds[partition].Start >= end && (commit < 0 || !r.inner.Owns(partition))
		return isBare && (committed || emptied)
	}), nil
}
