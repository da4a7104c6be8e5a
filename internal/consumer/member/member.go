// Package member says where a consumer's partitions come from, and where its commits go. There are two
// kinds of [Member]: one topic's part in a member of a group, and partitions that the caller chose.
// Neither fetches, and neither knows a rule about offsets.
//
//	set.go           which consumers share what
//	group.go         one member of a group: passes its callbacks on to the topics
//	subscription.go  keeps its subscription in step with those topics
//	topic.go         one topic's part in it; chosen.go is the other kind
//	offsets.go       many topics' commits in one request
//	sticky.go        asks for the same partitions after a lost session
package member

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// A Member is safe for concurrent use. Its requests end with their contexts.
type Member interface {
	// Client returns its client, which never fetches and so is free for other questions.
	Client() *kgo.Client

	// ID returns a name that no other Member has. A group gives it another when it joins afresh.
	ID() string

	// Join starts to get partitions. It is told how many the topic has.
	Join(topicID [16]byte, partitions int) error

	// Saw says how many partitions the topic has now.
	Saw(partitions int)

	// Forbidden says whether the brokers refuse to describe the topic.
	Forbidden(bool)

	// Writer returns the output that its client ID names, if any.
	Writer() output.Writer

	// Describe returns the coordinator's description of the group.
	Describe(ctx context.Context) (kafka.Group, error)

	// Share returns the partitions assigned to it, in order, and whether the assignment is final for now.
	Share(ctx context.Context, partitions int) (ours []int32, settled bool, err error)

	// Commits returns the commit of each partition, with NoOffset where there is none.
	Commits(ctx context.Context, ids []int32) (map[int32]kafka.Commit, error)

	// Commit returns the offsets that were accepted, and an error unless that is all of them. strayed means
	// that a request was sent and had no answer, so that it may still arrive. None is begun once ctx has ended.
	Commit(ctx context.Context, marks map[int32]kafka.Commit) (accepted map[int32]int64, strayed bool, err error)

	// Leave gives its partitions to others, and ends the Member, whether or not it has joined.
	// Unless vacate is set the process is stopping, so a static member keeps its place.
	Leave(ctx context.Context, vacate bool) error
}

// A Listener hears of a Member's partitions. The Member waits for each call.
type Listener interface {
	// Assigning comes with every assignment, and names the partitions that are new.
	Assigning(ids []int32)

	// Assigned hands over the partitions that Assigning has named since the last call. One whose commit could not be fetched is not in commits.
	Assigned(commits map[int32]kafka.Commit)

	// Revoked gives partitions up. They may still be committed, and the group waits no longer than within.
	Revoked(ids []int32, within time.Duration)

	// Lost says that all partitions may already have another owner. It may come while Revoked waits.
	Lost()

	// Failed says why the session ended or could not begin. The Member tries again by itself.
	Failed(err error)
}

// Config sets up either kind of Member.
type Config struct {
	Topic, Group string
	Writer       output.Writer // zero unless the consumer is opened for a builder
	Listener     Listener
}
