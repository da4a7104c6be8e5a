package member

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// ErrNoPartition is from Join, for a chosen partition that the topic lacks.
var ErrNoPartition = errors.New("no partition")

// chosen is the Member for partitions that the caller chose. It joins no group, and never loses a partition. If it
// has a group, that is only where its offsets are kept.
type chosen struct {
	topicOffsets
	set      *Set
	listener Listener
	id       string
	ids      []int32      // nil for all
	count    atomic.Int64 // how many have been assigned so far, if ids is nil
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
	if c.offsets.group == "" {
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
	if c.offsets.group == "" {
		return noCommits(ids), nil
	}
	return c.topicOffsets.Commits(ctx, ids)
}

func (c *chosen) Commit(ctx context.Context, marks map[int32]kafka.Commit) (map[int32]int64, bool, error) {
	done, strayed, err := c.topicOffsets.Commit(ctx, marks)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		err = fmt.Errorf("Kafka takes no commit for chosen partitions while the group has members; stop them, or use another group: %w", err) //nolint:staticcheck // A name.
	}
	return done, strayed, err
}

func (c *chosen) Leave(context.Context, bool) error {
	c.set.releaseOffsets(c.offsets)
	return nil
}

func (*chosen) Forbidden(bool) {}

func (*chosen) Writer() output.Writer { return output.Writer{} }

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
