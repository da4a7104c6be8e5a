package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// requestTimeout bounds one question. franz-go alone would retry for half a minute.
const requestTimeout = 10 * time.Second

// A Cluster answers the questions that come before any consumer. It connects only when it is asked.
type Cluster struct {
	Brokers string
	Options func(context.Context) ([]kgo.Opt, error) // for each question, so that renewed credentials are used
}

func (c Cluster) ask(ctx context.Context, question func(context.Context, *kgo.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	theirs, err := c.Options(ctx)
	if err != nil {
		return err
	}
	ours := []kgo.Opt{kgo.SeedBrokers(strings.Split(c.Brokers, ",")...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.WithContext(ctx)}
	client, err := kgo.NewClient(append(ours, theirs...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil { // It fails with the cause, where a request would retry.
		return fmt.Errorf("cannot reach a broker, or log in: %w", err)
	}
	return question(ctx, client)
}

// list returns the topics that the patterns take, in order, and how old the settings let that answer get.
func (c Cluster) list(ctx context.Context, s Selection) (names []string, maxAge time.Duration, err error) {
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) error {
		maxAge, _ = client.OptValue(kgo.MetadataMaxAge).(time.Duration)
		all, err := kadm.NewClient(client).ListTopics(ctx) // which leaves out what the cluster calls internal
		names = slices.DeleteFunc(all.Names(), func(name string) bool { return !s.matches(name) })
		return err
	})
	if err != nil {
		return nil, 0, fmt.Errorf("listing the topics: %w", err)
	}
	slices.Sort(names)
	return names, maxAge, nil
}

// Committed returns the partitions for which the group has a commit, by topic.
func (c Cluster) Committed(ctx context.Context, group string) (partitions map[string][]int32, err error) {
	partitions = map[string][]int32{}
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) error {
		commits, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		commits.Each(func(o kadm.OffsetResponse) {
			if o.Err == nil && o.At >= 0 {
				partitions[o.Topic] = append(partitions[o.Topic], o.Partition)
			}
		})
		return err
	})
	return partitions, err
}

// Ends are where some partitions are to end.
type Ends struct {
	Until   map[int32]int64
	Unknown []int32 // whose leaders gave no answer
	Why     error
}

// EndsAt finds, for the partitions or with nil for all, the first record from a time on, or else the present end.
func (c Cluster) EndsAt(ctx context.Context, topic string, partitions []int32, at time.Time) (ends Ends, err error) {
	ends.Until = map[int32]int64{}
	err = c.ask(ctx, func(ctx context.Context, client *kgo.Client) error {
		all, err := partitionsOf(ctx, client, topic)
		if err != nil {
			return err
		}
		if partitions == nil {
			partitions = all
		}
		if i := slices.IndexFunc(partitions, func(p int32) bool { return int(p) >= len(all) }); i >= 0 {
			return fmt.Errorf("topic %q has no partition %d, only %d partitions: %w", topic, partitions[i], len(all), kerr.UnknownTopicOrPartition)
		}
		// The ends come first, so that no record from the time on can lie below them unseen.
		latest, latestErr := listOffsets(ctx, client, topic, partitions, kafka.Latest)
		found, foundErr := listOffsets(ctx, client, topic, partitions, max(0, at.Add(time.Millisecond-1).UnixMilli()))
		for _, partition := range partitions {
			end, hasEnd := latest[partition]
			switch first, ok := found[partition]; {
			case !ok || !hasEnd:
				ends.Unknown = append(ends.Unknown, partition)
			case first >= 0:
				ends.Until[partition] = min(first, end)
			default:
				ends.Until[partition] = end
			}
		}
		if ends.Why = cmp.Or(latestErr, foundErr); kafka.Refused(ends.Why) {
			return ends.Why
		}
		return nil
	})
	return ends, err
}

func partitionsOf(ctx context.Context, client *kgo.Client, topic string) (partitions []int32, err error) {
	meta, err := kadm.NewClient(client).Metadata(ctx, topic)
	switch err = cmp.Or(err, meta.Topics[topic].Err); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, fmt.Errorf("topic %q does not exist: %w", topic, err)
	case err != nil:
		return nil, fmt.Errorf("looking up topic %q: %w", topic, err)
	}
	return slices.Sorted(maps.Keys(meta.Topics[topic].Partitions)), nil
}

// listOffsets leaves time for what else is asked, though a leader is silent.
func listOffsets(ctx context.Context, client *kgo.Client, topic string, partitions []int32, timestamp int64) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/3)
	defer cancel()
	isolation, _ := client.OptValue(kgo.FetchIsolationLevel).(int8)
	return kafka.ListOffsets(ctx, client, topic, partitions, timestamp, isolation)
}
