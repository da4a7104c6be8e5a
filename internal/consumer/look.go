package consumer

import (
	"context"
	"maps"
	"slices"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// unfenced reports whether other processes may commit the consumer's partitions while it has them.
func (c *Consumer) unfenced() bool { return c.cfg.Choice != nil && c.cfg.Key.Group != "" }

// fetchCommits asks for the group's commits. Those that it got stand also with an error.
func (c *Consumer) fetchCommits(ctx context.Context, ids []int32) (map[int32]partition.Found, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	commits, err := c.member.Commits(ctx, ids)
	return c.found(commits), err
}

// found reads who made each commit, and for which store.
func (c *Consumer) found(commits map[int32]kafka.Commit) map[int32]partition.Found {
	self, found := output.Digest(c.member.ID()), make(map[int32]partition.Found, len(commits))
	for id, commit := range commits {
		stamp := output.StampOf(commit.Metadata)
		found[id] = partition.Found{Position: commit.Position, Ours: stamp.By == self, Output: stamp.Output}
	}
	return found
}

func (c *Consumer) looksLocked(which func(*owned) bool) (looks map[int32]partition.Look) {
	for p := range c.parts.all() {
		if !which(p) {
			continue
		}
		if looks == nil {
			looks = map[int32]partition.Look{}
		}
		looks[p.ID()] = p.Look()
	}
	return looks
}

// lookRelocking shows the group's commits to the partitions that asked.
func (c *Consumer) lookRelocking(ctx context.Context, looks map[int32]partition.Look) error {
	if len(looks) == 0 {
		return nil
	}
	c.unlock()
	commits, err := c.fetchCommits(ctx, slices.Collect(maps.Keys(looks)))
	c.mu.Lock()
	for id, found := range commits {
		if p := c.parts.get(id); p != nil {
			waited := !p.Claimable() || p.Stage() == partition.CommittingStart
			if c.stepLocked(p, partition.CommitSeen{Look: looks[id], Found: found}); waited {
				c.wakeLocked()
			}
		}
	}
	return err
}
