package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/layout"
)

// RequestTimeout bounds one question to Kafka.
const RequestTimeout = 10 * time.Second

// A Log is the topic that a folder or a table was written from.
type Log struct {
	Topic      string
	ID         [16]byte
	Partitions []int32 // in order

	Client *kgo.Client
	Admin  *kadm.Client
}

// SourceOf returns the topic that a folder was written from.
func SourceOf(m layout.Manifest) chain.Source {
	return chain.Source{ClusterID: m.ClusterID, Topic: m.Topic, TopicID: m.TopicID}
}

// FindLog looks up the topic that a manifest or a table, named by where, says it holds.
// If Kafka's topic of that name is another, the error is a *Fault.
func FindLog(ctx context.Context, client *kgo.Client, where string, m chain.Source) (*Log, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	l := &Log{Topic: m.Topic, Client: client, Admin: kadm.NewClient(client)}
	var meta kadm.Metadata
	err := client.Ping(ctx) // It fails with the cause, where a request would retry.
	if err == nil {
		meta, err = l.Admin.Metadata(ctx, m.Topic)
	}
	topic := meta.Topics[m.Topic]
	if err := errors.Join(err, topic.Err); err != nil {
		return nil, fmt.Errorf("looking up topic %q in Kafka: %w", m.Topic, err)
	}
	l.ID = topic.ID
	for _, p := range topic.Partitions.Sorted() {
		l.Partitions = append(l.Partitions, p.Partition)
	}
	live := m
	live.ClusterID, live.TopicID = meta.Cluster, kafka.TopicIDString(l.ID)
	if err := chain.Differs(live, m); err != nil {
		return nil, Faultf(where, "%v, so it cannot be compared with this Kafka", err)
	}
	return l, nil
}

// Bounds are a partition's offsets in Kafka, or why they are not known.
type Bounds struct {
	Start  int64
	Stable int64 // below which no transaction is open
	Err    error
}

// Bounds returns each partition's. One that has no leader does not spoil the others'.
func (l *Log) Bounds(ctx context.Context) map[int32]Bounds {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var starts kadm.ListedOffsets
	var startErr error
	var wg sync.WaitGroup
	wg.Go(func() { starts, startErr = l.Admin.ListStartOffsets(ctx, l.Topic) })
	ends, endErr := l.Admin.ListCommittedOffsets(ctx, l.Topic)
	wg.Wait()

	all := map[int32]Bounds{}
	for _, p := range l.Partitions {
		start, hasStart := starts.Lookup(l.Topic, p)
		end, hasEnd := ends.Lookup(l.Topic, p)
		b := Bounds{start.Offset, end.Offset, cmp.Or(start.Err, end.Err)}
		if !hasStart || !hasEnd {
			b.Err = cmp.Or(startErr, endErr, errors.New("the broker did not answer for it"))
		}
		if b.Err != nil {
			b.Err = fmt.Errorf("asking for the offsets of partition %d of topic %q: %w", p, l.Topic, b.Err)
		}
		all[p] = b
	}
	return all
}
