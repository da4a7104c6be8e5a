package consumer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Package lease exports and documents these.
var (
	ErrEnded          = errors.New("lease: the lease has ended")
	ErrClaimEnded     = errors.New("lease: the claim has ended")
	ErrCommitPending  = errors.New("lease: commit pending")
	ErrTopicRecreated = errors.New("lease: the topic was deleted or recreated")
)

// OutOfRangeError becomes a lease.OutOfRangeError on its way to a user.
type OutOfRangeError struct {
	Claim                    *Claim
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

// Refused reports whether err is the cluster's considered no, which waiting will not change.
func Refused(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && slices.Contains([]*kerr.Error{
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InvalidRequest, kerr.InconsistentGroupProtocol,
		kerr.GroupMaxSizeReached, kerr.FencedInstanceID, kerr.UnsupportedAssignor, kerr.UnsupportedVersion,
	}, answer)
}
