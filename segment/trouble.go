package segment

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/klease-io/klease/lease"
)

// trouble is what the sink or a watcher is failing to do for one assignment right now. It may be used from any goroutine.
type trouble struct {
	mu      sync.Mutex
	lease   *lease.Lease     // nil until the assignment has one
	failing map[string]error // by what was being done
}

func newTrouble() *trouble { return &trouble{failing: map[string]error{}} }

func (t *trouble) attach(l *lease.Lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lease = l
}

// note hears of each failure at doing something, and then of nil once that is over.
func (t *trouble) note(doing string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failing[doing] = err; err == nil {
		delete(t.failing, doing)
	} else if t.lease != nil {
		t.lease.Report(err)
	}
}

// failure returns one of the errors that the sink has given, leaving out where it is only slow.
func (t *trouble) failure() error { return t.first(false) }

// current returns whatever keeps the assignment from going on.
func (t *trouble) current() error {
	t.mu.Lock()
	l := t.lease
	t.mu.Unlock()
	if err := t.first(true); err != nil || l == nil {
		return err
	}
	return l.Trouble()
}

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
