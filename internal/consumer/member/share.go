package member

import (
	"context"

	"github.com/klease-io/klease/internal/kafka"
)

// Share is settled if the group is stable and every partition has an owner.
func (g *group) Share(ctx context.Context, partitions int) (ours []int32, settled bool, err error) {
	view, err := kafka.DescribeGroup(ctx, g.client, g.group)
	if err != nil {
		return nil, false, err
	}
	owned := 0
	for _, m := range view.Members {
		owned += len(m.Share(g.topic, g.topicID))
	}
	self, isMember := view.Member(g.ID())
	return self.Share(g.topic, g.topicID), isMember && view.Stable && owned >= partitions, nil
}
