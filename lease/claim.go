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

// Start returns where the run began: at From or Resume's answer (a Resumption's Read, if that is higher),
// the mark, the group's commit, or else 0, which stands for the start of the log.
func (c *Claim) Start() int64 { return c.inner().Start() }

// Mark records that the offsets from start up to next, excluded, are done, and consents to their commit.
//
// Ranges may come in any order, but a record that is never marked holds the mark back. Offsets with
// no record need no mark, so a single record is Mark(r.Offset, r.Offset+1).
// A range beyond what was delivered is refused, and an ended claim gives [ErrClaimEnded].
func (c *Claim) Mark(start, next int64) error { return c.inner().Mark(start, next) }

// Seek moves the position and the mark to offset, either way, and commits. It ends this claim and
// begins another, for which Resume is not asked. After [ErrCommitPending] the move has still been made.
// An offset beyond the end of the log is an [*OutOfRangeError].
func (c *Claim) Seek(ctx context.Context, offset int64) error {
	return public(c.inner().Seek(ctx, offset))
}

// Resumed reports whether the run began at From, or at an answer of Resume.
func (c *Claim) Resumed() bool { return c.inner().Resumed() }

// Rewind ends this claim. The partition's next one begins at the mark, or where Resume then says.
// The lease's other claims go on.
func (c *Claim) Rewind() error { return c.inner().Rewind() }

// Pause has Poll pass this partition over, and stops its fetches. A pause ends with its claim.
func (c *Claim) Pause() { c.inner().Pause(true) }

// Unpause undoes Pause.
func (c *Claim) Unpause() { c.inner().Pause(false) }

// Revoking is closed when a revoke is announced, which happens only under pool.Grace. The claim
// gets no more records, and ends when all that it was given is marked or the grace has passed.
// A claim that ends in another way leaves it open, so wait on Context too.
func (c *Claim) Revoking() <-chan struct{} { return c.inner().Revoking() }

// Context is cancelled when the claim ends. Its cause is [ErrRevoked], [ErrLost] or [ErrMoved],
// matches [ErrEnded] at the end of the lease, and is some other [ErrClaimEnded] for a truncated log.
func (c *Claim) Context() context.Context { return c.inner().Context() }
