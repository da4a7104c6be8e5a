package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
)

// logWaitsEvery is in real time.
const logWaitsEvery = 10 * time.Second

// An endWait waits until the topic, or the chosen partitions, are stored up to where the log ended
// when the wait began. For a partition that has no leader then, it is where the next leader says.
// It runs on a helper's goroutine.
type endWait struct {
	lease    *lease.Lease
	job      Assignment
	controls *controls
	rule     originRule
	chains   *chains
	grew     <-chan struct{} // has a token when a segment was published

	chainEnds     func(context.Context, []int32) []chainEnd
	failedLookups func() []int32
	sealAt        func(ends map[int32]int64) // has the drafts sealed when they get there

	ends       map[int32]int64
	waiting    []int32 // whose ends are known, and not reached
	unanswered []int32 // whose ends are not known
	logged     time.Time
}

// await returns a finished when every partition is published up to its end, or has nothing to publish.
func (w *endWait) await(ctx context.Context) error {
	w.ends = map[int32]int64{}
	pace := backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}
	err := pace.Retry(ctx, func() error { return w.learnEnds(ctx, w.job.Partitions) }, func(err error, _ int) bool { return !conclusive(err) })
	if err != nil {
		return fmt.Errorf("segment: finding the end of topic %q: %w", w.job.Key.Topic, err)
	}
	// Claiming brings the commits in line with the chains, even if there is nothing left to read.
	if err := w.awaitClaims(ctx); err != nil {
		return err
	}

	ask := time.NewTimer(0)
	defer ask.Stop()
	for asked := 0; len(w.waiting)+len(w.unanswered) > 0; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.grew:
			if asked > 0 {
				w.waiting = slices.DeleteFunc(w.waiting, w.reachedEnd)
			}
		case <-ask.C:
			if err := w.ask(ctx); err != nil {
				return fmt.Errorf("segment: waiting for the end of topic %q: %w", w.job.Key.Topic, err)
			}
			asked++
			ask.Reset(pace.Delay(asked / 4))
		}
	}
	return cmp.Or(w.checkChainsFit(ctx), error(finished(EndedStopAtEnd)))
}

// learnEnds asks once about the partitions, or with nil about all. It is no error that some give no answer.
func (w *endWait) learnEnds(ctx context.Context, partitions []int32) error {
	found, missing, err := w.lease.TryBounds(ctx, slices.Compact(slices.Sorted(slices.Values(partitions))))
	if err != nil && ctx.Err() == nil && !conclusive(err) && w.mayLog() {
		seam.LogOf(w.lease).Warn("waiting to learn where partitions end; the others go on", "partitions", missing, "error", err)
	}
	if conclusive(err) || len(found)+len(missing) == 0 {
		return err
	}
	w.unanswered = missing
	for partition, log := range found {
		w.ends[partition] = log.End
		w.waiting = append(w.waiting, partition)
	}
	slices.Sort(w.waiting)
	w.sealAt(w.ends)
	return nil
}

func (w *endWait) mayLog() bool {
	if time.Since(w.logged) < logWaitsEvery {
		return false
	}
	w.logged = time.Now()
	return true
}

func (w *endWait) awaitClaims(ctx context.Context) error {
	slow := time.AfterFunc(logWaitsEvery, func() {
		if !w.job.chooses() {
			seam.LogOf(w.lease).Info("waiting for the group to settle; a member that was killed counts until its session times out")
		}
	})
	defer slow.Stop()
	for {
		_, err := w.lease.Claims(ctx)
		if errors.As(err, new(unknownEnd)) {
			return nil // The other partitions have their claims.
		}
		if !isPassing(w.lease, err) {
			return err
		}
	}
}

// checkChainsFit fails if a chain runs past its log, which would otherwise count as having reached the end.
func (w *endWait) checkChainsFit(ctx context.Context) error {
	for partition, end := range w.ends {
		last, _ := w.chains.known(partition)
		if last.End <= end {
			continue
		}
		err := w.lease.CheckEnd(ctx, partition, last.End)
		if fault, ok := errors.AsType[*lease.OutOfRangeError](err); ok {
			err = fmt.Errorf("segment: %s runs to offset %d, but the log ends at %d, so it was truncated; %s", nameOf(last), last.End, fault.LogEnd, startAnew)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// goal is the partition's end, or its Until, since nothing is read from there on.
func (w *endWait) goal(partition int32) int64 {
	if offset, ok := w.controls.untilOf(partition); ok {
		return min(offset, w.ends[partition])
	}
	return w.ends[partition]
}

func (w *endWait) owns(partition int32) bool     { return w.lease.State(partition).Period != 0 }
func (w *endWait) hasClaim(partition int32) bool { return w.lease.State(partition).Claimed }

func (w *endWait) reachedEnd(partition int32) bool {
	last, ok := w.chains.known(partition)
	return ok && last.End >= w.goal(partition)
}

// ask asks the sink about the partitions that have no claim here, and Kafka about those with no segment or no end.
func (w *endWait) ask(ctx context.Context) error {
	if len(w.unanswered) > 0 {
		if err := w.learnEnds(ctx, w.unanswered); conclusive(err) {
			return err
		}
	}
	unclaimed := slices.DeleteFunc(slices.Clone(w.waiting), w.hasClaim)
	unknown := map[int32]bool{}
	for i, end := range w.chainEnds(ctx, unclaimed) {
		if unknown[unclaimed[i]] = errors.As(end.err, new(unknownEnd)); end.err != nil && !unknown[unclaimed[i]] {
			return end.err
		}
	}
	if failed := w.failedLookups(); len(failed) > 0 { // An assignment that is bound to fail waits only for what it can store itself.
		w.unanswered = nil
		w.waiting = slices.DeleteFunc(w.waiting, func(p int32) bool { return slices.Contains(failed, p) || !w.owns(p) })
	}
	var empty []int32
	w.waiting = slices.DeleteFunc(w.waiting, func(partition int32) bool {
		if _, ok := w.chains.known(partition); !ok && !unknown[partition] {
			empty = append(empty, partition)
		}
		return !unknown[partition] && w.reachedEnd(partition)
	})
	if err := w.dropEmpty(ctx, empty); err != nil {
		return err
	}
	if len(w.waiting) > 0 && !slices.ContainsFunc(w.waiting, w.owns) && w.mayLog() {
		seam.LogOf(w.lease).Info("waiting for other members of the group to publish their partitions", "partitions", w.waiting)
	}
	return nil
}

// dropEmpty stops waiting for those partitions with no segment that have nothing to publish.
func (w *endWait) dropEmpty(ctx context.Context, empty []int32) error {
	claimed := w.lease.Claimed()
	empty = slices.DeleteFunc(empty, func(partition int32) bool { // One that is being read has something.
		offsets := claimed[partition]
		return offsets.Marked < offsets.Position && offsets.Position < w.goal(partition)
	})
	if len(empty) == 0 {
		return nil
	}
	bounds, _, err := w.lease.TryBounds(ctx, empty)
	if conclusive(err) {
		return err
	}
	starts, err := w.startsOf(ctx, empty)
	if err != nil {
		return err
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(partition int32) bool {
		start, placed := starts[partition]
		log, answered := bounds[partition]
		// A start outside the log is for the partition's owner to report.
		begunLater := start >= w.goal(partition) && start <= log.End
		emptied := log.Start >= w.goal(partition) && (start < 0 || !w.hasClaim(partition))
		return placed && answered && (begunLater || emptied)
	})
	return nil
}

// startsOf returns where the partitions with no segment begin, or a negative offset for the start of the log.
// It leaves out those for which that is not known yet.
func (w *endWait) startsOf(ctx context.Context, empty []int32) (map[int32]int64, error) {
	if !w.job.chooses() {
		return w.rule.origins(ctx, empty) // The rule that the partitions' owners apply, whichever members those are.
	}
	starts, claimed := map[int32]int64{}, w.lease.Claimed()
	for _, partition := range empty {
		if offsets, ok := claimed[partition]; ok {
			starts[partition] = cmp.Or(offsets.Marked, -1)
		}
	}
	return starts, nil
}
