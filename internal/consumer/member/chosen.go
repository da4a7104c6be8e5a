package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/kafka"
)

// ErrNoPartition is from Join, for a chosen partition that the topic lacks.
var ErrNoPartition = errors.New("no partition")

// chosen is partitions that the caller chose. It joins nothing, and never loses a partition. If it
// has a group, that is only where its offsets are kept.
type chosen struct {
	offsets
	listener Listener
	id       string
	ids      []int32      // nil for all
	count    atomic.Int64 // of all, how many have been assigned
}

// NewChosen returns a Member with the given partitions, in order. With none it has all, as the topic grows.
func NewChosen(cfg Config, ids []int32) (Member, error) {
	c := &chosen{offsets: offsets{group: cfg.Group, topic: cfg.Topic}, listener: cfg.Listener, id: rand.Text(), ids: ids}
	var err error
	c.client, err = kgo.NewClient(append(kafka.WithoutGroup(cfg.Options), kgo.WithHooks(c))...)
	return c, err
}

func (c *chosen) ID() string { return c.id }

func (c *chosen) Join(topicID [16]byte, partitions int) error {
	c.topicID = topicID
	if c.ids == nil {
		c.Saw(partitions)
		return nil
	}
	if last := c.ids[len(c.ids)-1]; int(last) >= partitions {
		return fmt.Errorf("topic %q has %w %d; its partitions are 0 to %d", c.topic, ErrNoPartition, last, partitions-1)
	}
	c.assign(c.ids)
	return nil
}

func (c *chosen) Saw(partitions int) {
	if had := c.count.Load(); c.ids == nil && had < int64(partitions) {
		if !c.count.CompareAndSwap(had, int64(partitions)) {
			c.Saw(partitions)
			return
		}
		c.assign(upTo(int64(partitions))[had:])
	}
}

func (c *chosen) assign(ids []int32) {
	c.listener.Assigning(ids)
	var commits map[int32]kafka.Commit
	if c.group == "" {
		commits = noCommits(ids)
	}
	c.listener.Assigned(commits)
}

func (c *chosen) Share(context.Context, int) ([]int32, bool, error) {
	if c.ids == nil {
		return upTo(c.count.Load()), true, nil
	}
	return c.ids, true, nil
}

func (c *chosen) Commits(ctx context.Context, ids []int32) (map[int32]kafka.Commit, error) {
	if c.group == "" {
		return noCommits(ids), nil
	}
	return c.offsets.Commits(ctx, ids)
}

// Commit does as Kafka's own consumer does after assign(): it sends no member and no generation.
func (c *chosen) Commit(ctx context.Context, marks map[int32]kafka.Commit) (map[int32]int64, error) {
	topic := kmsg.OffsetCommitRequestTopic{Topic: c.topic, TopicID: c.topicID}
	for id, mark := range marks {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = id, mark.Offset, mark.Epoch, &mark.Metadata
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Generation, req.Topics = c.group, -1, []kmsg.OffsetCommitRequestTopic{topic}
	resp, err := req.RequestWith(ctx, c.client)
	done, err := accepted(marks, resp, err)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		err = fmt.Errorf("Kafka takes no commit for chosen partitions while the group has members; stop them, or use another group: %w", err) //nolint:staticcheck // A name.
	}
	return done, err
}

func (*chosen) Leave(context.Context, bool) error { return nil }

func noCommits(ids []int32) map[int32]kafka.Commit {
	commits := make(map[int32]kafka.Commit, len(ids))
	for _, id := range ids {
		commits[id] = kafka.Commit{Position: kafka.At(kafka.NoOffset)}
	}
	return commits
}

func upTo(n int64) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(i)
	}
	return ids
}
