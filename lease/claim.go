package lease

import (
	"context"

	"github.com/klease-io/klease/internal/consumer"
)

// A Claim is one unbroken run of one partition under one lease. Its batches follow each other
// with no hole. When it ends, the holder drops whatever it has not marked, which will be read again.
//
// Claims are compared with ==, and a partition has one at a time.
type Claim consumer.Claim

func (c *Claim) inner() *consumer.Claim { return (*consumer.Claim)(c) }

// Partition returns the partition's number.
func (c *Claim) Partition() int32 { return c.inner().Partition() }

// Start returns where the run began: at Resume's answer, the mark, the group's commit, or else 0,
// which stands for the start of the log.
func (c *Claim) Start() int64 { return c.inner().Start().Offset }

// Mark records that the offsets from start up to next, excluded, are done, and consents to their commit.
//
// Ranges may come in any order, but one that never comes holds the mark back. That includes offsets
// with no record, so to mark a single record, start where the one before it ended.
// A range beyond what was delivered is refused, and an ended claim gives [ErrClaimEnded].
func (c *Claim) Mark(start, next int64) error { return c.inner().Mark(start, next) }

// Seek moves the position and the mark to offset, either way, and commits. It ends this claim and
// begins another, for which Resume is not asked. After [ErrCommitPending] the move has still been made.
func (c *Claim) Seek(ctx context.Context, offset int64) error { return c.inner().Seek(ctx, offset) }

// Context is cancelled when the claim ends: by a revoke, a lost session, a truncated log,
// Seek, Rewind or the end of the lease.
func (c *Claim) Context() context.Context { return c.inner().Context() }
