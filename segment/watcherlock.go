package segment

import (
	"context"
	"errors"
	"sync"

	"github.com/klease-io/klease/lease"
)

// partitionLocks keep a partition's Watcher from opening until the one before has been closed, even one of another assignment.
type partitionLocks struct {
	mu   sync.Mutex
	held map[partitionKey]*partitionLock
}

type partitionKey struct {
	source    Source
	partition int32
}

type partitionLock struct {
	claim    *lease.Claim
	released chan struct{}
}

// lock waits for a holder whose claim has ended. It returns no unlock, and no error, if ctx ends first.
// A holder that is still reading is an error, because two assignments could wait for each other for ever.
func (l *partitionLocks) lock(ctx context.Context, key partitionKey, claim *lease.Claim) (unlock func(), _ error) {
	ours := &partitionLock{claim, make(chan struct{})}
	for {
		theirs := l.take(key, ours)
		if theirs == nil {
			return func() { l.release(key, ours) }, nil
		}
		if theirs.claim.Context().Err() == nil && claim.Context().Err() == nil {
			return nil, errors.New("another assignment of this Builder is reading the partition, which may have only one watcher; give each its own Builder")
		}
		select {
		case <-theirs.released:
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// take returns the lock's holder, or else makes ours the holder.
func (l *partitionLocks) take(key partitionKey, ours *partitionLock) (theirs *partitionLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if theirs = l.held[key]; theirs == nil {
		l.held[key] = ours
	}
	return theirs
}

func (l *partitionLocks) release(key partitionKey, ours *partitionLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, key)
	close(ours.released)
}
