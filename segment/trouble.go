package segment

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/klease-io/klease/internal/seam"
)

// trouble is what the store is failing to do for one assignment right now. It may be used from any goroutine.
type trouble struct {
	lease seam.Lease

	mu      sync.Mutex
	failing map[string]error // by what was being done
}

func newTrouble(l seam.Lease) *trouble { return &trouble{lease: l, failing: map[string]error{}} }

// note is an archive's observer.
func (t *trouble) note(doing string, err error) {
	if err != nil {
		t.lease.Report(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failing[doing] = err; err == nil {
		delete(t.failing, doing)
	}
}

// failure returns one of the errors that the store has given, leaving out where it is only slow.
func (t *trouble) failure() error { return t.first(false) }

// current returns whatever keeps the assignment from Kafka or the store.
func (t *trouble) current() error { return cmp.Or(t.first(true), t.lease.Trouble()) }

func (t *trouble) first(slowToo bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, doing := range slices.Sorted(maps.Keys(t.failing)) {
		if err := t.failing[doing]; slowToo || !errors.Is(err, errSlow) {
			return err
		}
	}
	return nil
}
