package segment

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// slots limit how many segments a Builder publishes at once, and with that the memory of their encoders.
type slots struct {
	size  int
	free  *semaphore.Weighted
	freed atomic.Int64 // how often one has been given back
}

func newSlots(size int) *slots { return &slots{size: size, free: semaphore.NewWeighted(int64(size))} }

// take waits for a slot. It calls stuck each time that none was given back for as long as slow. A queue that moves is not stuck, however long it is.
func (s *slots) take(ctx context.Context, slow time.Duration, stuck func()) error {
	taken := make(chan error, 1)
	go func() { taken <- s.free.Acquire(ctx, 1) }()
	for {
		before := s.freed.Load()
		select {
		case err := <-taken:
			return err
		case <-time.After(slow):
			if s.freed.Load() == before {
				stuck()
			}
		}
	}
}

func (s *slots) giveBack() {
	s.freed.Add(1)
	s.free.Release(1)
}
