package partition

import (
	"errors"
	"fmt"
)

// Package lease exports and documents these.
var (
	ErrClaimEnded = errors.New("lease: the claim has ended")
	ErrRevoked    = fmt.Errorf("%w: the group revoked the partition", ErrClaimEnded)
	ErrLost       = fmt.Errorf("%w: the group session was lost", ErrClaimEnded)
	ErrMoved      = fmt.Errorf("%w: the holder moved the position", ErrClaimEnded)

	errTruncated = fmt.Errorf("%w: the log was truncated", ErrClaimEnded)
)

// OutOfRangeError is an offset that a partition's log does not have.
type OutOfRangeError struct {
	Partition                int32
	Offset, LogStart, LogEnd int64
}

func (e *OutOfRangeError) Error() string {
	why := "the log is shorter than the offset"
	if e.Offset < e.LogStart {
		why = "the records between were deleted unread"
	}
	return fmt.Sprintf("lease: offset %d of partition %d is out of range: the log runs from %d to %d, and %s",
		e.Offset, e.Partition, e.LogStart, e.LogEnd, why)
}
