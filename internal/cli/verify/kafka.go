package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	kchain "github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/kafka"
)

var errPastEnd = errors.New("past the end of the log")

type kafkaTopic struct {
	*catalog.Log
	compacted    bool
	policyHidden bool // we may not ask whether it is
}

func describe(ctx context.Context, client *kgo.Client, where string, src kchain.Source) (*kafkaTopic, error) {
	log, err := catalog.FindLog(ctx, client, where, src)
	if err != nil {
		return nil, err
	}
	t := &kafkaTopic{Log: log}
	ctx, cancel := context.WithTimeout(ctx, catalog.RequestTimeout)
	defer cancel()
	configs, err := t.Admin.DescribeTopicConfigs(ctx, t.Topic)
	if err == nil && len(configs) == 1 {
		err = configs[0].Err
	}
	if t.policyHidden = errors.Is(err, kerr.TopicAuthorizationFailed); err != nil && !t.policyHidden {
		return nil, fmt.Errorf("reading the cleanup.policy of topic %q: %w", t.Topic, err)
	}
	for _, topic := range configs {
		for _, c := range topic.Configs {
			t.compacted = t.compacted || c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
		}
	}
	return t, nil
}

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
	for len(l.records) == 0 && l.next < limit {
		err := backoff.Policy{First: 50 * time.Millisecond, Limit: 2 * time.Second}.Retry(ctx,
			func() error { return l.fetch(ctx, limit) },
			func(err error, failures int) bool {
				l.located = false
				return failures <= 8 && !errors.Is(err, errPastEnd) && !kafka.Refused(err)
			})
		if errors.Is(err, errPastEnd) {
			return nil, errPastEnd
		}
		if err != nil {
			return nil, fmt.Errorf("reading partition %d of topic %q at offset %d: %w", l.partition, l.topic.Topic, l.next, err)
		}
	}
	if len(l.records) == 0 || l.records[0].Offset >= limit {
		return nil, nil
	}
	return l.records[0], nil
}

func (l *logReader) drop() {
	l.from, l.records[0] = l.records[0].Offset+1, nil // or the slice would keep its batch alive
	l.records = l.records[1:]
}

// locate finds the leader and the log's bounds. Trouble with another partition is not this one's.
func (l *logReader) locate(ctx context.Context) error {
	t := l.topic
	ctx, cancel := context.WithTimeout(ctx, catalog.RequestTimeout)
	defer cancel()
	meta, err := t.Admin.Metadata(ctx, t.Topic)
	if err := cmp.Or(err, meta.Topics[t.Topic].Err); err != nil {
		return err
	}
	partition, exists := meta.Topics[t.Topic].Partitions[l.partition]
	if !exists {
		return errPastEnd
	}
	start, startErr := l.listOffset(ctx, kafka.Earliest)
	end, endErr := l.listOffset(ctx, kafka.Latest)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	if l.next > end {
		return errPastEnd
	}
	l.located, l.leader, l.start = true, partition.Leader, start
	return nil
}

// listOffset counts open transactions in, so the log's end is its high watermark.
func (l *logReader) listOffset(ctx context.Context, timestamp int64) (int64, error) {
	offsets, err := kafka.ListOffsets(ctx, l.topic.Client, l.topic.Topic, []int32{l.partition}, timestamp, kafka.ReadUncommitted)
	return offsets[l.partition], err
}

// fetch moves l.next on, or fails.
func (l *logReader) fetch(ctx context.Context, limit int64) error {
	if !l.located {
		if err := l.locate(ctx); err != nil {
			return err
		}
	}
	if l.next = max(l.next, l.start); l.next >= limit { // Retention has deleted the rest.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*catalog.RequestTimeout) // The chains' fetches take turns on a connection.
	defer cancel()
	fetched, err := fetcher.FetchOnce(ctx, l.topic.Client, fetcher.Place{Topic: l.topic.Topic, TopicID: l.topic.ID, Partition: l.partition, Leader: l.leader, Offset: l.next})
	switch {
	case err != nil:
		return err
	case fetched.Next == l.next && 0 <= fetched.HighWatermark && fetched.HighWatermark <= l.next:
		return errPastEnd
	case fetched.Next <= l.next:
		return errors.New("the broker sent nothing")
	}
	l.records, l.next = fetched.Records, fetched.Next
	return nil
}
