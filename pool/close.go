package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
)

const (
	// closeTimeout bounds a Close whose context does not.
	closeTimeout = 14 * time.Second

	// tearDown is set aside for stopping the clients once the brokers have been given up on.
	tearDown = 250 * time.Millisecond
)

// An ending lets Close and Shutdown be called again, with the same result.
type ending struct {
	begun atomic.Bool
	done  chan struct{} // closed once the errors are set

	err         error // the result of Close
	interrupted error // names the leases that a Shutdown was still waiting for
}

// Close ends every lease, tries the pending commits, and leaves all groups side by side. A static
// member keeps its place. Waiting and later calls of Acquire give [ErrClosed].
//
// It returns by ctx's deadline, and within 15 seconds. A cancelled ctx gives up on the brokers at
// once, so after a signal, close with another context, or use [Pool.Shutdown].
//
// The error matches [lease.ErrCommitPending] if marks are left uncommitted, and lists them all,
// including those in the journal. A later call gives the same result.
func (p *Pool) Close(ctx context.Context) error { return p.closeOnce(ctx, ErrClosed) }

// closeOnce closes the pool, or waits for the call that is doing so. cause is the reason that
// Shutdown gives if leases are still held.
func (p *Pool) closeOnce(ctx context.Context, cause error) error {
	if p.ending.begun.CompareAndSwap(false, true) {
		p.ending.err = p.finishClosing(ctx, p.closeAll(cause))
		close(p.ending.done)
	}
	if !awaitClosed(ctx, p.ending.done) {
		return fmt.Errorf("pool: waiting for an earlier Close or Shutdown: %w", ctx.Err())
	}
	return p.ending.err
}

// finishClosing waits for the consumers to close, and then stops the clock and the journal.
func (p *Pool) finishClosing(ctx context.Context, entries []*entry) error {
	// Give up on the brokers early enough to have stopped the clients by the deadline.
	left := closeTimeout
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, time.Until(deadline))
	}
	timely, stop := context.WithTimeout(ctx, left-min(tearDown, left/4))
	defer stop()
	err := awaitGone(timely, entries...)
	p.abort()
	grace := tearDown
	if left > 0 {
		grace = min(tearDown, left/4) * 3 / 4
	}
	last, stop := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer stop()
	if awaitGone(last, entries...) == nil {
		p.work.Wait()
	}
	p.clock.Close(last)

	return errors.Join(p.uncommitted(entries), err, p.closeJournal(max(left/20, tearDown/4)))
}

// closeJournal does not wait for long, since the journal waits for a disk that may have hung.
func (p *Pool) closeJournal(timeout time.Duration) error {
	closed := make(chan error, 1)
	go func() { closed <- p.journal.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(timeout):
		return errors.New("pool: the journal's folder stays locked until a write under way has finished")
	}
}

// refuseLocked gives ErrClosed to the waiting calls of Acquire, and to all later ones.
func (p *Pool) refuseLocked() {
	p.refusing = true
	for _, w := range p.waiters {
		w.err = ErrClosed
		close(w.served)
	}
	p.waiters = nil
}

func (p *Pool) closeAll(cause error) []*entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed, p.ending.interrupted = true, p.interruptedLocked(cause)
	p.refuseLocked()
	for e := range p.entries.all() {
		p.closeLocked(e, events.ClosedShutdown)
	}
	return slices.Collect(p.entries.all())
}

// uncommitted lists the journal's marks, and any newer marks that a consumer had no time to write there.
func (p *Pool) uncommitted(entries []*entry) error {
	marks := map[consumer.Key]map[int32]consumer.Uncommitted{}
	note := func(m consumer.Uncommitted) {
		if marks[m.Key] == nil {
			marks[m.Key] = map[int32]consumer.Uncommitted{}
		}
		marks[m.Key][m.Partition] = m
	}
	for key, carried := range p.journal.All() {
		for _, e := range carried {
			note(consumer.Uncommitted{Key: key, Partition: e.Partition, Mark: e.Mark})
		}
	}
	p.mu.Lock()
	for _, e := range entries {
		if e.consumer != nil {
			for _, m := range e.consumer.Uncommitted() {
				note(m)
			}
		}
	}
	p.mu.Unlock()

	var errs []error
	for _, key := range slices.SortedFunc(maps.Keys(marks), compareKeys) {
		list := slices.SortedFunc(maps.Values(marks[key]), func(a, b consumer.Uncommitted) int { return cmp.Compare(a.Partition, b.Partition) })
		errs = append(errs, fmt.Errorf("%w (on %s)", consumer.PendingError(list), key.Cluster))
	}
	return errors.Join(errs...)
}
