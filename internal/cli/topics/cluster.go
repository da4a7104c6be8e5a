package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/kafka"
)

// requestTimeout bounds one question. franz-go alone would retry for half a minute.
const requestTimeout = 10 * time.Second

// connectPace is for a broker that takes only a few new connections a second.
var connectPace = backoff.Policy{First: 500 * time.Millisecond, Limit: 2 * time.Second}

// A Cluster answers the questions that come before any consumer. It connects only when it is asked.
type Cluster struct {
	Brokers string
	Options func(ctx context.Context, brokers string) ([]kgo.Opt, error)

	mu      sync.Mutex // is held while the scanner is being made
	scanner *scanner   // for EndsAt, which all topics share
}

// Close ends the connections that EndsAt has kept.
func (c *Cluster) Close() {
	if c.scanner != nil {
		c.scanner.client.Close()
		c.scanner.uncommitted.Close()
	}
}

func (c *Cluster) newClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	theirs, err := c.Options(ctx, c.Brokers)
	if err != nil {
		return nil, err
	}
	ours := []kgo.Opt{kgo.SeedBrokers(strings.Split(c.Brokers, ",")...), kgo.DialTimeout(kafka.DialTimeout), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	return kgo.NewClient(slices.Concat(ours, theirs, more, []kgo.Opt{kgo.DisableClientMetrics()})...)
}

// ask gives a question a client of its own.
func (c *Cluster) ask(ctx context.Context, question func(context.Context, *kgo.Client) error) error {
	return connectPace.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		client, err := c.newClient(ctx, kgo.WithContext(ctx))
		if err != nil {
			return err
		}
		defer client.Close()
		return question(ctx, client)
	}, func(err error, _ int) bool { return kafka.TooManyConnects(err) })
}

// list returns the topics that the patterns take, in order, and how old the settings let that answer get.
func (c *Cluster) list(ctx context.Context, s Selection) (names []string, maxAge time.Duration, err error) {
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) (err error) {
		maxAge, _ = client.OptValue(kgo.MetadataMaxAge).(time.Duration)
		// Asked directly, a seed fails with the cause where the client would retry, and it takes only one connection.
		for _, seed := range client.SeedBrokers() {
			var all *kmsg.MetadataResponse
			if all, err = kmsg.NewPtrMetadataRequest().RequestWith(ctx, seed); err != nil {
				continue
			}
			for _, t := range all.Topics {
				if t.Topic != nil && !t.IsInternal && s.matches(*t.Topic) {
					names = append(names, *t.Topic)
				}
			}
			return nil
		}
		return fmt.Errorf("cannot reach a broker, or log in: %w", err)
	})
	if err != nil {
		return nil, 0, fmt.Errorf("listing the topics: %w", err)
	}
	slices.Sort(names)
	return names, maxAge, nil
}

// Source returns a topic as a sink knows it, and its partitions.
func (c *Cluster) Source(ctx context.Context, topic string) (src chain.Source, partitions []int32, err error) {
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) error {
		all, err := kadm.NewClient(client).Metadata(ctx, topic)
		found := all.Topics[topic]
		src, partitions = chain.Source{ClusterID: all.Cluster, Topic: topic, TopicID: kafka.TopicIDString(found.ID)}, found.Partitions.Numbers()
		return errors.Join(err, found.Err)
	})
	return src, partitions, err
}

// Committed returns the partitions for which the group has a commit, by topic.
func (c *Cluster) Committed(ctx context.Context, group string) (partitions map[string][]int32, err error) {
	partitions = map[string][]int32{}
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) error {
		commits, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		commits.Each(func(o kadm.OffsetResponse) {
			if o.Err == nil && o.At >= 0 {
				partitions[o.Topic] = append(partitions[o.Topic], o.Partition)
			}
		})
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return partitions, err
}
