package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/lease"
)

// logWaitsEvery is in real time.
const logWaitsEvery = 10 * time.Second

// An endWatch waits until the topic, or the chosen partitions, are stored up to where the log ended
// when the watch began. For a partition that has no leader then, it is where the next leader says.
// It runs on a helper's goroutine.
type endWatch struct {
	*scope
	drafts    *drafts // through the mailbox
	lookups   *lookups
	chainEnds func(context.Context, []int32) []chainEnd

	ends    map[int32]int64
	waiting []int32 // whose ends are known, and not reached
	endless []int32 // whose ends are not known
	logged  time.Time
}

// await returns a finished when every partition is published up to its end, or has nothing to publish.
func (w *endWatch) await(ctx context.Context) error {
	w.ends = map[int32]int64{}
	pace := backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}
	err := pace.Retry(ctx, func() error { return w.learnEnds(ctx, w.job.Partitions) }, func(err error, _ int) bool { return !conclusive(err) })
	if err != nil {
		return fmt.Errorf("segment: finding the end of topic %q: %w", w.source.Topic, err)
	}
	// Claiming brings the commits in line with the chains, even if there is nothing left to read.
	if err := w.awaitClaims(ctx); err != nil {
		return err
	}

	ask := time.NewTimer(0)
	defer ask.Stop()
	for asked := 0; len(w.waiting)+len(w.endless) > 0; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.results.grew:
			if asked > 0 {
				w.waiting = slices.DeleteFunc(w.waiting, w.reachedEnd)
			}
		case <-ask.C:
			if err := w.ask(ctx); err != nil {
				return fmt.Errorf("segment: waiting for the end of topic %q: %w", w.source.Topic, err)
			}
			asked++
			ask.Reset(pace.Delay(asked / 4))
		}
	}
	return cmp.Or(w.checkChainsFit(ctx), error(finished(EndedStopAtEnd)))
}

// conclusive reports whether asking the cluster again would not help.
func conclusive(err error) bool {
	return kafka.Refused(err) || errors.Is(err, lease.ErrTopicRecreated) || errors.Is(err, lease.ErrEnded) || errors.Is(err, output.ErrShared)
}

// learnEnds asks once about the partitions, or with nil about all. It is no error that some give no answer.
func (w *endWatch) learnEnds(ctx context.Context, partitions []int32) error {
	found, missing, err := w.inner.TryBounds(ctx, slices.Compact(slices.Sorted(slices.Values(partitions))))
	if err != nil && ctx.Err() == nil && !conclusive(err) && w.mayLog() {
		w.inner.Log().Warn("waiting to learn where partitions end; the others go on", "partitions", missing, "error", err)
	}
	if conclusive(err) || len(found)+len(missing) == 0 {
		return err
	}
	w.endless = missing
	for partition, log := range found {
		w.ends[partition] = log.End
		w.waiting = append(w.waiting, partition)
	}
	slices.Sort(w.waiting)
	w.mail.call(func() {
		maps.Copy(w.drafts.ends, w.ends)
		w.drafts.setGoals()
	})
	return nil
}

func (w *endWatch) mayLog() bool {
	if time.Since(w.logged) < logWaitsEvery {
		return false
	}
	w.logged = time.Now()
	return true
}

func (w *endWatch) awaitClaims(ctx context.Context) error {
	slow := time.AfterFunc(logWaitsEvery, func() {
		if !w.job.chooses() {
			w.inner.Log().Info("waiting for the group to settle; a member that was killed counts until its session times out")
		}
	})
	defer slow.Stop()
	for {
		_, err := w.lease.Claims(ctx)
		if errors.As(err, new(unknownEnd)) {
			return nil // The other partitions have their claims.
		}
		if !w.passing(err) {
			return err
		}
	}
}

// checkChainsFit fails if a chain runs past its log, which would otherwise count as having reached the end.
func (w *endWatch) checkChainsFit(ctx context.Context) error {
	for partition, end := range w.ends {
		last, _ := w.archive.chains.known(w.chain(partition))
		if last.End <= end {
			continue
		}
		fault, err := w.inner.Beyond(ctx, partition, last.End)
		if fault != nil && err == nil {
			err = fmt.Errorf("segment: %s runs to offset %d, but the log ends at %d, so it was truncated; %s", last.Name, last.End, fault.LogEnd, startAnew)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// goal is the partition's end, or its Until, since nothing is read from there on.
func (w *endWatch) goal(partition int32) int64 {
	until, _, _ := w.orders.current()
	if offset, ok := until[partition]; ok {
		return min(offset, w.ends[partition])
	}
	return w.ends[partition]
}

func (w *endWatch) reachedEnd(partition int32) bool {
	last, ok := w.archive.chains.known(w.chain(partition))
	return ok && last.End >= w.goal(partition)
}

// ask asks the store about the partitions that have no claim here, and Kafka about those with no segment or no end.
func (w *endWatch) ask(ctx context.Context) error {
	if len(w.endless) > 0 {
		if err := w.learnEnds(ctx, w.endless); conclusive(err) {
			return err
		}
	}
	unclaimed := slices.DeleteFunc(slices.Clone(w.waiting), w.inner.Owns)
	unknown := map[int32]bool{}
	for i, end := range w.chainEnds(ctx, unclaimed) {
		if unknown[unclaimed[i]] = errors.As(end.err, new(unknownEnd)); end.err != nil && !unknown[unclaimed[i]] {
			return end.err
		}
	}
	if failed := w.lookups.failed(); len(failed) > 0 { // An assignment that is bound to fail waits only for what it can store itself.
		w.endless = nil
		w.waiting = slices.DeleteFunc(w.waiting, func(p int32) bool { return slices.Contains(failed, p) || w.inner.Period(p) == 0 })
	}
	var bare []int32
	w.waiting = slices.DeleteFunc(w.waiting, func(partition int32) bool {
		if _, ok := w.archive.chains.known(w.chain(partition)); !ok && !unknown[partition] {
			bare = append(bare, partition)
		}
		return !unknown[partition] && w.reachedEnd(partition)
	})
	if err := w.dropBare(ctx, bare); err != nil {
		return err
	}
	if len(w.waiting) > 0 && !slices.ContainsFunc(w.waiting, func(p int32) bool { return w.inner.Period(p) != 0 }) && w.mayLog() {
		w.inner.Log().Info("waiting for other members of the group to publish their partitions", "partitions", w.waiting)
	}
	return nil
}

// dropBare stops waiting for those partitions with no segment that have nothing to publish.
func (w *endWatch) dropBare(ctx context.Context, bare []int32) error {
	claimed := w.inner.Offsets()
	bare = slices.DeleteFunc(bare, func(partition int32) bool { // One that is being read has something.
		offsets := claimed[partition]
		return offsets.Mark < offsets.Position && offsets.Position < w.goal(partition)
	})
	if len(bare) == 0 {
		return nil
	}
	bounds, _, err := w.inner.TryBounds(ctx, bare)
	if conclusive(err) {
		return err
	}
	starts, err := w.startsOf(ctx, bare)
	if err != nil {
		return err
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(partition int32) bool {
		start, placed := starts[partition]
		log, answered := bounds[partition]
		// A start outside the log is for the partition's owner to report.
		begunLater := start >= w.goal(partition) && start <= log.End
		emptied := log.Start >= w.goal(partition) && (start < 0 || !w.inner.Owns(partition))
		return placed && answered && (begunLater || emptied)
	})
	return nil
}

// startsOf returns where the partitions with no segment begin, or a negative offset for the start of the log.
// It leaves out those for which that is not known yet.
func (w *endWatch) startsOf(ctx context.Context, bare []int32) (map[int32]int64, error) {
	if !w.job.chooses() {
		return w.origins(ctx, bare) // The rule that the partitions' owners apply, whichever members those are.
	}
	starts, claimed := map[int32]int64{}, w.inner.Offsets()
	for _, partition := range bare {
		if offsets, ok := claimed[partition]; ok {
			starts[partition] = cmp.Or(offsets.Mark, -1)
		}
	}
	return starts, nil
}
