package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
)

// A group is a member of a consumer group, which chooses its partitions.
type group struct {
	offsets
	listener   Listener
	partitions atomic.Int64 // of the topic

	// franz-go's callbacks come one at a time, and only they touch these.
	held   map[int32]bool // as franz-go has it
	gaveUp bool           // the Listener was told of a loss that franz-go has not reported
}

// NewGroup returns a Member that has not joined yet.
func NewGroup(cfg Config) (Member, error) {
	g := &group{offsets: offsets{group: cfg.Group, topic: cfg.Topic}, listener: cfg.Listener, held: map[int32]bool{}}
	var err error
	g.client, err = kgo.NewClient(append(slices.Clip(cfg.Options),
		kgo.ConsumerGroup(cfg.Group),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(g.assigned),
		kgo.OnOffsetsFetched(g.commitsFetched),
		kgo.AdjustFetchOffsetsFn(noCursors),
		kgo.OnPartitionsRevoked(g.revoked),
		kgo.OnPartitionsLost(g.lost),
		kgo.OnPartitionsCallbackBlocked(nil),
		kgo.WithHooks(g),
	)...)
	return g, err
}

func (g *group) ID() string {
	id, _ := g.client.GroupMetadata()
	return id
}

func (g *group) Join(topicID [16]byte, partitions int) error {
	g.partitions.Store(int64(partitions))
	g.topicID = topicID
	g.client.AddConsumeTopics(g.topic)
	return nil
}

// Saw has the group take up new partitions now.
func (g *group) Saw(partitions int) {
	if g.partitions.Swap(int64(partitions)) < int64(partitions) {
		g.client.ForceMetadataRefresh()
	}
}

func (g *group) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	if g.gaveUp && len(g.held) > 0 { // franz-go has joined afresh, and thinks that it kept these all along.
		g.listener.Assigning(slices.Collect(maps.Keys(g.held)))
		g.listener.Assigned(nil)
	}
	g.gaveUp = false
	for _, id := range added[g.topic] {
		g.held[id] = true
	}
	g.listener.Assigning(added[g.topic])
}

// commitsFetched never fails, because that would cost the member all its partitions.
func (g *group) commitsFetched(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	commits := map[int32]kafka.Commit{}
	for _, t := range resp.Groups[0].Topics { // It has asked about one topic, which the answer may name by its ID alone.
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				commits[p.Partition] = commit(p.Offset, p.LeaderEpoch, p.Metadata)
			}
		}
	}
	g.listener.Assigned(commits)
	return nil
}

// noCursors gives franz-go no offset back, so that this client sends no fetch.
func noCursors(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	return nil, nil
}

func (g *group) revoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	timeout, _ := g.client.OptValue(kgo.RebalanceTimeout).(time.Duration)
	heartbeat, _ := g.client.OptValue(kgo.HeartbeatInterval).(time.Duration) // The rebalance may have begun that long ago.
	for _, id := range revoked[g.topic] {
		delete(g.held, id)
	}
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { g.watchForLoss(ctx, min(heartbeat, time.Second)) })
	g.listener.Revoked(revoked[g.topic], max(0, timeout-heartbeat))
	stop()
	watching.Wait()
}

// watchForLoss is for while a revoke waits, since franz-go reports no loss until that is over.
func (g *group) watchForLoss(ctx context.Context, every time.Duration) {
	member, _ := g.client.GroupMetadata()
	for backoff.Sleep(ctx, every) == nil {
		view, err := kafka.DescribeGroup(ctx, g.client, g.group)
		if _, ok := view.Member(member); err == nil && !ok && len(view.Members) > 0 {
			g.gaveUp = true
			g.listener.Lost()
			return
		}
	}
}

func (g *group) lost(context.Context, *kgo.Client, map[string][]int32) {
	clear(g.held)
	g.listener.Lost()
}

func (g *group) OnGroupManageError(err error) {
	// franz-go keeps each such error for a poll as well, and nobody else polls this client.
	g.client.PollFetches(nil) //nolint:staticcheck // Nil tells it not to wait.
	g.client.AllowRebalance()
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fmt.Errorf("its members have no assignor in common with ours; offer theirs too (kgo.Balancers, or partition.assignment.strategy), or use another group: %w", err)
	case errors.Is(err, kerr.UnsupportedAssignor):
		err = fmt.Errorf("the broker lacks our assignor; choose one of its group.consumer.assignors: %w", err)
	}
	g.listener.Failed(err)
}

func (g *group) Commit(ctx context.Context, marks map[int32]kafka.Commit) (done map[int32]int64, err error) {
	offsets := make(map[int32]kgo.EpochOffset, len(marks))
	for id, mark := range marks {
		offsets[id] = kgo.EpochOffset{Offset: mark.Offset, Epoch: mark.Epoch}
	}
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		for _, t := range req.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].Metadata = new(marks[p.Partition].Metadata)
			}
		}
		return nil
	})
	g.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{g.topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, sendErr error) {
			done, err = accepted(marks, resp, sendErr)
		})
	return done, err
}

// serverSide reports whether the user asked for KIP-848. An older broker gives the classic protocol all the same.
func (g *group) serverSide() bool {
	asked, _ := g.client.OptValue(kgo.ServerSideBalancer).(bool)
	return asked
}
