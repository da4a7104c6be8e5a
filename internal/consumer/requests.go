package consumer

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
)

// The timestamps that stand for a log's two ends in ListOffsets.
const (
	latest   int64 = -1
	earliest int64 = -2
)

// requestTimeout bounds one question to the cluster. franz-go alone would retry for half a minute.
const requestTimeout = 5 * time.Second

type topicInfo struct {
	clusterID string
	id        [16]byte
	leaders   map[int32]int32 // by partition
}

func (t topicInfo) idString() string { return TopicIDString(t.id) }

// TopicIDString spells a topic ID as Kafka's tools do.
func TopicIDString(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (t topicInfo) partitions() []int32 {
	ids := make([]int32, len(t.leaders))
	for i := range ids {
		ids[i] = int32(i)
	}
	return ids
}

func (c *Consumer) describeTopic(ctx context.Context) (topicInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := c.cfg.Key.Topic
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil && len(resp.Topics) != 1 {
		err = errors.New("the broker left it out of its answer")
	}
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return topicInfo{}, fmt.Errorf("topic %q does not exist: %w", name, err)
	}
	if err != nil {
		return topicInfo{}, fmt.Errorf("looking up topic %q: %w", name, err)
	}
	t := topicInfo{id: resp.Topics[0].TopicID, leaders: map[int32]int32{}}
	if resp.ClusterID != nil {
		t.clusterID = *resp.ClusterID
	}
	for _, p := range resp.Topics[0].Partitions {
		t.leaders[p.Partition] = p.Leader
	}
	return t, nil
}

// answers collects what a broker says of each partition. What it says of some stands even if
// it fails for others.
type answers[T int64 | Position] struct {
	offsets map[int32]T
	err     error
}

func (a *answers[T]) add(partition int32, offset T, code int16) {
	if err := kerr.ErrorForCode(code); err != nil {
		a.err = fmt.Errorf("partition %d: %w", partition, err)
		return
	}
	a.offsets[partition] = offset
}

func (a *answers[T]) result(doing string, asked int) (map[int32]T, error) {
	if a.err == nil && len(a.offsets) < asked {
		a.err = errors.New("the broker left a partition out of its answer")
	}
	if a.err != nil {
		return a.offsets, fmt.Errorf("%s: %w", doing, a.err)
	}
	return a.offsets, nil
}

// listOffsets returns each partition's first offset from timestamp on, or -1.
func (c *Consumer) listOffsets(ctx context.Context, ids []int32, timestamp int64) (map[int32]int64, error) {
	return c.listOffsetsUnder(ctx, ids, timestamp, isolation(c.client))
}

func (c *Consumer) listOffsetsUnder(ctx context.Context, ids []int32, timestamp int64, isolation int8) (map[int32]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topic := kmsg.ListOffsetsRequestTopic{Topic: c.cfg.Key.Topic}
	for _, id := range ids {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = id, timestamp
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, c.client)
	a := answers[int64]{map[int32]int64{}, err}
	if resp != nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				a.add(p.Partition, p.Offset, p.ErrorCode)
			}
		}
	}
	return a.result("listing offsets", len(ids))
}

// epochEnds returns the offset at which each position's leader epoch ended, or -1 if the broker does not know.
func (c *Consumer) epochEnds(ctx context.Context, positions map[int32]Position) (map[int32]int64, error) {
	if len(positions) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: c.cfg.Key.Topic}
	for id, at := range positions {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition, p.LeaderEpoch = id, at.Epoch
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, c.client)
	a := answers[int64]{map[int32]int64{}, err}
	if resp != nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				a.add(p.Partition, p.EndOffset, p.ErrorCode)
			}
		}
	}
	return a.result("checking the log for truncation", len(positions))
}

// fetchCommits returns the group's commit for each partition, or -1 where it has none.
func (c *Consumer) fetchCommits(ctx context.Context, ids []int32) (map[int32]Position, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = c.cfg.Key.Group
	group.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: c.cfg.Key.Topic, TopicID: c.topic.id, Partitions: ids}}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable = true
	req.Groups = append(req.Groups, group)
	resp, err := req.RequestWith(ctx, c.client)
	a := answers[Position]{map[int32]Position{}, err}
	if err == nil && len(resp.Groups) == 1 {
		a.err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	}
	if a.err == nil && len(resp.Groups) == 1 {
		for _, t := range resp.Groups[0].Topics {
			for _, p := range t.Partitions {
				a.add(p.Partition, Position{max(p.Offset, noOffset), max(p.LeaderEpoch, noEpoch)}, p.ErrorCode)
			}
		}
	}
	return a.result("fetching the group's offsets", len(ids))
}

// persist repeats ask, with backoff, until it succeeds, the cluster refuses, or ctx is done.
func (c *Consumer) persist(ctx context.Context, ask func() error) error {
	for failures := 1; ; failures++ {
		err := ask()
		if err == nil || Refused(err) || errors.Is(err, ErrTopicRecreated) {
			return err
		}
		if ctx.Err() == nil {
			c.log.Warn("request failed; will try again", "error", err)
		}
		if done := backoff.Sleep(ctx, backoff.Delay(100*time.Millisecond, 5*time.Second, failures)); done != nil {
			return fmt.Errorf("%w (last error: %s)", done, err.Error())
		}
	}
}
