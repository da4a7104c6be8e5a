package fetcher

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPollDoesNotWaitForWhatAConsumerFetchedAfterItsLeaseEnded(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	for name, leasedAgain := range map[string]bool{"idle": false, "leased again": true} {
		b := NewBudget(limit)
		granted := func(r *ration) bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			r.next = b.askLocked(r, limit)
			return !r.next.movedAt.IsZero()
		}
		first, second := &Fetcher{ration: newRation(b)}, newRation(b)
		first.Rest()
		if leasedAgain {
			first.ration.beginPoll()
		}
		if !granted(first.ration) {
			t.Fatalf("%s: the first permit was refused", name)
		}
		second.beginPoll()
		if waits := !granted(second); waits != leasedAgain {
			t.Errorf("%s: another consumer's Poll waits: %v", name, waits)
		}
	}
}

func TestAPollGoesAheadOfAHolderThatHasStoppedPolling(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const limit = 1 << 20
		b, began := NewBudget(limit), time.Now()
		ask := func() *permit {
			r := newRation(b)
			r.beginPoll()
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.askLocked(r, limit)
		}
		<-ask().ready
		for _, want := range []time.Duration{stalledAfter, 2 * stalledAfter} { // Each keeps its permit, and only one more is let past at a time.
			next := ask()
			select {
			case <-next.ready:
			case <-time.After(time.Hour):
			}
			if got := time.Since(began); got != want {
				t.Fatalf("the permit came after %v, want %v", got, want)
			}
		}
	})
}
