package segment

import (
	"errors"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
)

// This file sorts a lease's errors into those that end an assignment and those that are waited out.

// startAnew is the way out of a chain that cannot be continued.
const startAnew = "write to a new folder or sink"

// isPassing reports whether an error of Poll or Claims only says that some partition cannot begin yet.
func isPassing(l *lease.Lease, err error) bool {
	if errors.As(err, new(unknownEnd)) {
		return true
	}
	if !errors.Is(err, lease.ErrCommitPending) || errors.Is(err, lease.ErrTopicRecreated) || kafka.Refused(err) {
		return false
	}
	seam.LogOf(l).Warn("cannot read until the start is committed; will try again", "error", err)
	return true
}

// conclusive reports whether asking the cluster again would not help.
func conclusive(err error) bool {
	return kafka.Refused(err) || errors.Is(err, lease.ErrTopicRecreated) || errors.Is(err, lease.ErrEnded) || errors.Is(err, output.ErrShared)
}
