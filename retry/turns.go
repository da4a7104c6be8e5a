package retry

import (
	"context"
	"sync"
)

// A place is a partition of a topic.
type place struct {
	topic     string
	partition int32
}

// turns lets one goroutine at a time work on each place. The zero value is ready.
type turns struct {
	mu    sync.Mutex // guards slots, and is not held while waiting
	slots map[place]chan struct{}
}

// take waits for the turn, and returns the function that ends it.
func (t *turns) take(ctx context.Context, at place) (done func(), err error) {
	t.mu.Lock()
	if t.slots == nil {
		t.slots = map[place]chan struct{}{}
	}
	slot := t.slots[at]
	if slot == nil {
		slot = make(chan struct{}, 1)
		t.slots[at] = slot
	}
	t.mu.Unlock()

	select {
	case slot <- struct{}{}:
		return func() { <-slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
