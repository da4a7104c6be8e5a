package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/consumer"
)

const requestTimeout = 10 * time.Second

var errPastEnd = errors.New("past the end of the log")

type kafkaTopic struct {
	client    *kgo.Client
	admin     *kadm.Client
	name      string
	id        [16]byte
	clusterID string
	compacted bool
}

func describe(ctx context.Context, client *kgo.Client, name string) (*kafkaTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil { // It fails with the cause, where a request would retry.
		return nil, err
	}
	t := &kafkaTopic{client: client, admin: kadm.NewClient(client), name: name}
	meta, err := t.admin.Metadata(ctx, name)
	if err := errors.Join(err, meta.Topics[name].Err); err != nil {
		return nil, err
	}
	t.id, t.clusterID = meta.Topics[name].ID, meta.Cluster

	configs, err := t.admin.DescribeTopicConfigs(ctx, name)
	if err == nil && len(configs) == 1 {
		err = configs[0].Err
	}
	if err != nil {
		return nil, fmt.Errorf("reading its cleanup.policy, which takes the DescribeConfigs permission: %w", err)
	}
	for _, topic := range configs {
		for _, c := range topic.Configs {
			t.compacted = t.compacted || c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
		}
	}
	return t, nil
}

func (t *kafkaTopic) idString() string { return consumer.TopicIDString(t.id) }

// A logReader reads one partition with Fetch requests of its own, because they tell when there
// is nothing more to come, and a consumer's poll does not.
type logReader struct {
	topic     *kafkaTopic
	partition int32

	located bool
	leader  int32
	start   int64 // of the log

	from    int64 // no record below it is left in records
	records []*kgo.Record
	next    int64 // to fetch
}

func (t *kafkaTopic) reader(partition int32) *logReader {
	return &logReader{topic: t, partition: partition}
}

func (l *logReader) seek(offset int64) {
	if offset < l.from || offset >= l.next {
		l.records, l.next = nil, offset
	}
	for len(l.records) > 0 && l.records[0].Offset < offset {
		l.drop()
	}
	l.from = offset
}

// peek returns the next record, or nil if there is none below limit.
func (l *logReader) peek(ctx context.Context, limit int64) (*kgo.Record, error) {
	for failures := 0; len(l.records) == 0 && l.next < limit; {
		from := l.next
		switch err := l.fetch(ctx); {
		case err == nil && l.next > from:
			failures = 0
		case err == nil: // It has only found the leader.
		case errors.Is(err, errPastEnd):
			return nil, errPastEnd
		case failures == 8 || consumer.Refused(err) || backoff.Sleep(ctx, backoff.Delay(50*time.Millisecond, 2*time.Second, failures+1)) != nil:
			return nil, fmt.Errorf("reading partition %d of topic %q at offset %d: %w", l.partition, l.topic.name, l.next, err)
		default:
			failures, l.located = failures+1, false
		}
	}
	if len(l.records) == 0 || l.records[0].Offset >= limit {
		return nil, nil
	}
	return l.records[0], nil
}

func (l *logReader) drop() { l.from, l.records = l.records[0].Offset+1, l.records[1:] }

// locate finds the leader and the log's bounds, and passes over what retention has deleted.
func (l *logReader) locate(ctx context.Context) error {
	t := l.topic
	meta, metaErr := t.admin.Metadata(ctx, t.name)
	starts, startErr := t.admin.ListStartOffsets(ctx, t.name)
	ends, endErr := t.admin.ListEndOffsets(ctx, t.name)
	start, exists := starts.Lookup(t.name, l.partition)
	end, _ := ends.Lookup(t.name, l.partition)
	if err := errors.Join(metaErr, startErr, endErr, start.Err, end.Err); err != nil {
		return err
	}
	if !exists || l.next > end.Offset {
		return errPastEnd
	}
	l.located, l.leader, l.start = true, meta.Topics[t.name].Partitions[l.partition].Leader, start.Offset
	l.next = max(l.next, l.start)
	return nil
}

func (l *logReader) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if !l.located || l.next < l.start {
		return l.locate(ctx)
	}
	found, err := consumer.FetchOnce(ctx, l.topic.client, l.leader, l.topic.name, l.topic.id, map[int32]int64{l.partition: l.next})
	fetched, answered := found[l.partition]
	switch {
	case err != nil || fetched.Err != nil:
		return errors.Join(err, fetched.Err)
	case answered && fetched.Next == l.next && fetched.HighWatermark <= l.next:
		return errPastEnd
	case fetched.Next <= l.next:
		return errors.New("the broker sent nothing")
	}
	l.records, l.next = fetched.Records, fetched.Next
	return nil
}
