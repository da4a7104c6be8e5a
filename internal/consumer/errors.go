package consumer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/klease-io/klease/internal/consumer/partition"
)

// Package lease exports and documents these.
var (
	ErrEnded          = errors.New("lease: the lease has ended")
	ErrCommitPending  = errors.New("lease: commit pending")
	ErrTopicRecreated = errors.New("lease: the topic was deleted or recreated")
	ErrDone           = errors.New("lease: every partition has been delivered up to its end")
)

// OutOfRangeError becomes a lease.OutOfRangeError on its way to a user.
type OutOfRangeError struct {
	partition.OutOfRangeError
	Claim *Claim
}

// Uncommitted is a mark that the broker is not known to have.
type Uncommitted struct {
	Key       Key
	Partition int32
	Mark      int64
}

func describeMarks(marks []Uncommitted) string {
	words := make([]string, len(marks))
	for i, m := range marks {
		words[i] = fmt.Sprintf("partition %d at %d", m.Partition, m.Mark)
	}
	return strings.Join(words, ", ")
}

// PendingError matches ErrCommitPending and names the marks, which belong to one key.
func PendingError(marks []Uncommitted) error {
	key := marks[0].Key
	return fmt.Errorf("%w for topic %q, group %q: %s", ErrCommitPending, key.Topic, key.Group, describeMarks(marks))
}
