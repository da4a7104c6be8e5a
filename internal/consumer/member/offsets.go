package member

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/kafka"
)

// offsets reads and writes one group's commits. What several topics ask at once goes in one request.
type offsets struct {
	client *kgo.Client
	group  string
	users  int // how many chosen Members use it; the Set's mutex guards it

	fetching   kafka.Batcher[asked, map[string]map[int32]answer]
	committing kafka.Batcher[*offered, committed]
	describing kafka.Batcher[struct{}, kafka.Group]
}

type topicName struct {
	topic   string
	topicID [16]byte
}

type asked struct {
	topicName
	ids []int32
}

// An answer is what the broker says of one partition.
type answer struct {
	commit kafka.Commit
	code   int16
}

// offered is the offsets that one consumer wants committed.
type offered struct {
	topicName
	marks map[int32]kafka.Commit
	done  <-chan struct{} // closed when the consumer has cancelled the commit
	sent  atomic.Bool
}

type committed struct {
	answers map[string]map[int32]answer
	strayed bool
	over    bool // the request has ended, so that strayed is known
}

func (o *offsets) init(client *kgo.Client, group string, commit func(context.Context, []*offered) (committed, error)) {
	o.client, o.group, o.fetching.Send, o.committing.Send = client, group, o.fetch, commit
	o.describing.Send = func(ctx context.Context, _ []struct{}) (kafka.Group, error) {
		return kafka.DescribeGroup(ctx, client, group)
	}
}

// names finds the topic that an answer is about, since later versions give only its ID.
type names map[[16]byte]string

func (n names) of(topic string, id [16]byte) string { return cmp.Or(topic, n[id]) }

func (o *offsets) fetch(ctx context.Context, questions []asked) (map[string]map[int32]answer, error) {
	byTopic, byID := map[topicName][]int32{}, names{}
	for _, q := range questions {
		byTopic[q.topicName], byID[q.topicID] = append(byTopic[q.topicName], q.ids...), q.topic
	}
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = o.group
	for t, ids := range byTopic {
		slices.Sort(ids)
		group.Topics = append(group.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.topic, TopicID: t.topicID, Partitions: slices.Compact(ids)})
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable, req.Groups = true, []kmsg.OffsetFetchRequestGroup{group}
	resp, err := req.RequestWith(ctx, o.client)
	if err != nil || len(resp.Groups) != 1 {
		return nil, err
	}
	return fetched(resp.Groups[0], byID), kerr.ErrorForCode(resp.Groups[0].ErrorCode)
}

func fetched(group kmsg.OffsetFetchResponseGroup, byID names) map[string]map[int32]answer {
	answers := map[string]map[int32]answer{}
	for _, t := range group.Topics {
		byPartition := map[int32]answer{}
		for _, p := range t.Partitions {
			at := kafka.Position{Offset: max(p.Offset, kafka.NoOffset), Epoch: max(p.LeaderEpoch, kafka.NoEpoch)}
			byPartition[p.Partition] = answer{kafka.Commit{Position: at, Metadata: *cmp.Or(p.Metadata, new(""))}, p.ErrorCode}
		}
		answers[byID.of(t.Topic, t.TopicID)] = byPartition
	}
	return answers
}

// fill is the last step before a commit is sent. It leaves out the commits that were cancelled while
// they waited, since their partitions may have gone by now.
func fill(req *kmsg.OffsetCommitRequest, offers []*offered) {
	req.Topics = nil
	places := map[topicName]int{}
	for _, o := range offers {
		o.sent.Store(true) // This comes before the check, so that a consumer that cancels just now knows that they may still be sent.
		select {
		case <-o.done:
			continue
		default:
		}
		i, ok := places[o.topicName]
		if !ok {
			i, places[o.topicName] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.topic, TopicID: o.topicID})
		}
		for id, mark := range o.marks {
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = id, mark.Offset, mark.Epoch, &mark.Metadata
			req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
		}
	}
}

func answersTo(offers []*offered, resp *kmsg.OffsetCommitResponse) map[string]map[int32]answer {
	answers, byID := map[string]map[int32]answer{}, names{}
	for _, o := range offers {
		answers[o.topic], byID[o.topicID] = map[int32]answer{}, o.topic
	}
	for _, t := range resp.Topics {
		if byPartition := answers[byID.of(t.Topic, t.TopicID)]; byPartition != nil {
			for _, p := range t.Partitions {
				byPartition[p.Partition] = answer{code: p.ErrorCode}
			}
		}
	}
	return answers
}

// commitChosen does as Kafka's own consumer does after assign(): it sends no member and no generation. Its client makes one try.
func (o *offsets) commitChosen(ctx context.Context, offers []*offered) (committed, error) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Generation = o.group, -1
	fill(req, offers)
	resp, err := req.RequestWith(ctx, o.client)
	if err != nil {
		return committed{strayed: !errors.As(err, new(*kerr.Error)), over: true}, err
	}
	return committed{answers: answersTo(offers, resp), over: true}, nil
}

// topicOffsets is one consumer's use of a group's offsets.
type topicOffsets struct {
	topicName
	offsets *offsets
}

func (t *topicOffsets) Client() *kgo.Client { return t.offsets.client }

func (t *topicOffsets) Describe(ctx context.Context) (kafka.Group, error) {
	return t.offsets.describing.Ask(ctx, struct{}{})
}

func (t *topicOffsets) Commits(ctx context.Context, ids []int32) (map[int32]kafka.Commit, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	all, err := t.offsets.fetching.Ask(ctx, asked{t.topicName, ids})
	if errors.Is(err, kerr.GroupIDNotFound) { // Nobody has joined it or committed to it yet.
		return noCommits(ids), nil
	}
	got := kafka.Answers[kafka.Commit]{Err: err}
	for _, id := range ids {
		if a, ok := all[t.topic][id]; ok && err == nil {
			got.Add(id, a.commit, a.code)
		}
	}
	return got.Result("fetching the group's offsets", len(ids))
}

func (t *topicOffsets) Commit(ctx context.Context, marks map[int32]kafka.Commit) (map[int32]int64, bool, error) {
	offer := &offered{topicName: t.topicName, marks: marks, done: ctx.Done()}
	result, err := t.offsets.committing.Ask(ctx, offer)
	got := kafka.Answers[int64]{Err: err}
	for _, id := range slices.Sorted(maps.Keys(marks)) {
		if a, ok := result.answers[t.topic][id]; ok {
			got.Add(id, marks[id].Offset, a.code)
		}
	}
	done, err := got.Result("committing", len(marks))
	return done, offer.sent.Load() && (result.strayed || !result.over), err
}
