package fetcher

import "testing"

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
