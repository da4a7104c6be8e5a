package pool

import (
	"context"
	"fmt"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
)

// Evict is for when a key's task has moved elsewhere. For each of the key's consumers it ends any
// lease, tries the pending commit, and gives its partitions to the group's other
// members now. The key may have no Group, as for [Partitions]. A key with no consumer is no error.
//
// [lease.ErrCommitPending] means that a consumer has left with marks uncommitted. They are in the
// journal, but a member in another process will read those records again.
func (p *Pool) Evict(ctx context.Context, key Key) error { return p.evict(ctx, key, nil) }

// EvictPartitions is Evict for those of the key's consumers that have any of the partitions.
// A consumer whose group chooses counts as having all. An empty list is an error.
func (p *Pool) EvictPartitions(ctx context.Context, key Key, ids ...int32) error {
	terms := consumer.Terms{Choice: consumer.Choose(ids)}
	if err := terms.Check(); err != nil {
		return fmt.Errorf("pool: %w", err)
	}
	return p.evict(ctx, key, terms.Choice)
}

func (p *Pool) evict(ctx context.Context, key Key, choice *consumer.Choice) error {
	k, err := canonical(key, true)
	if err != nil {
		return err
	}
	p.mu.Lock()
	entries, closed := p.entries.overlapping(k, choice), p.isClosed
	for _, e := range entries {
		p.closeLocked(e, events.ClosedEvicted)
	}
	p.dispatchLocked(k)
	p.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if err := awaitGone(ctx, entries...); err != nil {
		return err
	}
	var marks []consumer.Uncommitted
	for _, e := range entries {
		if e.consumer != nil {
			marks = append(marks, e.consumer.Uncommitted()...)
		}
	}
	if len(marks) > 0 {
		return fmt.Errorf("pool: evicted, with a %w", consumer.PendingError(marks))
	}
	return nil
}
