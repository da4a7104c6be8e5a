package lease

import (
	"errors"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/consumer/partition"
)

// These come wrapped with details; test for them with [errors.Is].
var (
	// ErrEnded means that the lease was released, evicted or timed out, or its pool closed.
	ErrEnded = consumer.ErrEnded

	// ErrClaimEnded means that a claim is over, and what it had not committed may be read again.
	ErrClaimEnded = partition.ErrClaimEnded

	// ErrRevoked, ErrLost and ErrMoved say why, as the cause of the claim's context. Each matches ErrClaimEnded too.
	ErrRevoked = partition.ErrRevoked // a rebalance took the partition, after a last commit; an eager one may give it back
	ErrLost    = partition.ErrLost    // the session ended, so another member may have had it for a while
	ErrMoved   = partition.ErrMoved   // by Seek or Rewind

	// ErrDone is from Poll: every partition has been delivered up to its pool.Until. Mark and Commit
	// still work, and after a higher StopAt or a Rewind so does Poll.
	ErrDone = consumer.ErrDone

	// ErrCommitPending means that a commit failed, and its marks are kept to be tried again.
	ErrCommitPending = consumer.ErrCommitPending

	// ErrTopicRecreated means that the topic was deleted, and may exist again with other records at
	// the same offsets. Release the lease; the next Acquire opens a new consumer.
	ErrTopicRecreated = consumer.ErrTopicRecreated
)

var errNoBatch = errors.New("lease: the batch did not come from a successful Poll")

// An OutOfRangeError says that a partition's position is outside its log, most often because
// retention has overtaken the reader. Poll gives it once for a claim. That partition waits for
// a Seek on Claim, and the others go on.
//
// An offset from Seek, Resume or From that the log does not have is never committed. Seek and Commit
// give this error for it too, and when the claim ends the mark is what it was before.
type OutOfRangeError struct {
	Claim     *Claim
	Partition int32

	// Offset is the position. The log holds LogStart up to LogEnd, excluded.
	Offset, LogStart, LogEnd int64
}

func (e *OutOfRangeError) Error() string {
	return (&partition.OutOfRangeError{Partition: e.Partition, Offset: e.Offset, LogStart: e.LogStart, LogEnd: e.LogEnd}).Error()
}

// public turns the consumer's out-of-range error into this package's.
func public(err error) error {
	e, ok := errors.AsType[*consumer.OutOfRangeError](err)
	if !ok {
		return err
	}
	return &OutOfRangeError{Claim: (*Claim)(e.Claim), Partition: e.Partition, Offset: e.Offset, LogStart: e.LogStart, LogEnd: e.LogEnd}
}
