// Package kafka has the few facts about Kafka and its client that every part of klease needs, and asks a
// cluster about its topics, logs and groups.
package kafka

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Refused reports whether err is a refusal by the cluster that a retry will not change, such as a failed login or an ACL.
func Refused(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !TooManyConnects(err) && slices.Contains([]*kerr.Error{
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InvalidRequest, kerr.InconsistentGroupProtocol,
		kerr.GroupMaxSizeReached, kerr.FencedInstanceID, kerr.UnsupportedAssignor, kerr.UnsupportedVersion,
	}, answer)
}

// TooManyConnects reports whether a broker has turned a login away only for the rate of new connections.
// Amazon MSK does so under IAM, with the code of a wrong password.
func TooManyConnects(err error) bool {
	return errors.Is(err, kerr.SaslAuthenticationFailed) && strings.Contains(err.Error(), "Too many connects")
}

// TopicIDString spells a topic ID as Kafka's tools do.
func TopicIDString(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// WithoutGroup leaves out the options that are about a group. A client that is in none refuses some of them.
func WithoutGroup(opts []kgo.Opt) []kgo.Opt {
	return slices.DeleteFunc(slices.Clone(opts), func(opt kgo.Opt) bool {
		_, about := opt.(kgo.GroupOpt)
		return about
	})
}
