// Package member says where a consumer's partitions come from, and where its commits go. There are
// two kinds: a member of a group (group.go), and partitions that the caller chose (chosen.go).
// Neither fetches, and neither knows a rule about offsets.
package member

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/kafka"
)

// A Member is safe for concurrent use. Its requests end with their contexts.
type Member interface {
	// Client returns its client, which never fetches and so is free for other questions.
	Client() *kgo.Client

	// ID returns a name that no other Member has. A group gives it another when it joins afresh.
	ID() string

	// Join begins to get partitions, of the given number that the topic has.
	Join(topicID [16]byte, partitions int) error

	// Saw says how many partitions the topic has now.
	Saw(partitions int)

	// Share returns its partitions in order, and whether that is settled.
	Share(ctx context.Context, partitions int) (ours []int32, settled bool, err error)

	// Commits returns the commit of each partition, with NoOffset where there is none.
	Commits(ctx context.Context, ids []int32) (map[int32]kafka.Commit, error)

	// Commit returns the offsets that were accepted, and an error unless that is all of them.
	Commit(ctx context.Context, marks map[int32]kafka.Commit) (map[int32]int64, error)

	// Unanswered counts the requests to commit that were sent and have had no answer, the client's own retries included.
	Unanswered() int64

	// Leave gives its partitions to others. A static member keeps its place unless vacate is set.
	Leave(ctx context.Context, vacate bool) error
}

// A Listener hears of a Member's partitions. The Member waits for each call.
type Listener interface {
	// Assigning comes with every assignment, and names the partitions that are new.
	Assigning(ids []int32)

	// Assigned hands over all that were named since the last call. One whose commit could not be fetched is not in commits.
	Assigned(commits map[int32]kafka.Commit)

	// Revoked gives partitions up. They may still be committed, and the group waits no longer than within.
	Revoked(ids []int32, within time.Duration)

	// Lost says that all partitions may already have another owner. It may come while Revoked waits.
	Lost()

	// Failed says why the session ended or could not begin. The Member tries again by itself.
	Failed(err error)
}

// Config sets up either kind.
type Config struct {
	Topic, Group string
	Options      []kgo.Opt // for a client that consumes nothing yet
	Listener     Listener
}

// offsets is a group's commits for one topic, as any client may read them.
type offsets struct {
	client       *kgo.Client
	group, topic string
	topicID      [16]byte
	unanswered   atomic.Int64
}

func (o *offsets) Client() *kgo.Client { return o.client }

func (o *offsets) Unanswered() int64 { return o.unanswered.Load() }

func (o *offsets) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, written int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.OffsetCommit && written > 0 {
		o.unanswered.Add(1)
	}
}

func (o *offsets) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if kmsg.Key(key) == kmsg.OffsetCommit && err == nil {
		o.unanswered.Add(-1)
	}
}

func (o *offsets) Commits(ctx context.Context, ids []int32) (map[int32]kafka.Commit, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = o.group
	group.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: o.topic, TopicID: o.topicID, Partitions: ids}}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable, req.Groups = true, []kmsg.OffsetFetchRequestGroup{group}
	resp, err := req.RequestWith(ctx, o.client)
	a := kafka.Answers[kafka.Commit]{Err: err}
	if err == nil && len(resp.Groups) == 1 {
		a.Err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	}
	if errors.Is(a.Err, kerr.GroupIDNotFound) { // Nobody has joined it or committed to it yet.
		return noCommits(ids), nil
	}
	if a.Err == nil && len(resp.Groups) == 1 {
		for _, t := range resp.Groups[0].Topics {
			for _, p := range t.Partitions {
				a.Add(p.Partition, commit(p.Offset, p.LeaderEpoch, p.Metadata), p.ErrorCode)
			}
		}
	}
	return a.Result("fetching the group's offsets", len(ids))
}

func commit(offset int64, epoch int32, metadata *string) kafka.Commit {
	at := kafka.Position{Offset: max(offset, kafka.NoOffset), Epoch: max(epoch, kafka.NoEpoch)}
	return kafka.Commit{Position: at, Metadata: *cmp.Or(metadata, new(""))}
}

// accepted reads the answer to a commit, whose errors come for each partition.
func accepted(marks map[int32]kafka.Commit, resp *kmsg.OffsetCommitResponse, err error) (map[int32]int64, error) {
	a := kafka.Answers[int64]{Err: err}
	if err == nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if mark, ok := marks[p.Partition]; ok {
					a.Add(p.Partition, mark.Offset, p.ErrorCode)
				}
			}
		}
	}
	return a.Result("committing", len(marks))
}
