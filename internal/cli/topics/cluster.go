package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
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
	client, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	return question(ctx, client)
}

// connect returns a client that has reached a broker, and that lasts no longer than ctx.
func (c Cluster) connect(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	reaching, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	theirs, err := c.Options(reaching)
	if err != nil {
		return nil, err
	}
	ours := []kgo.Opt{kgo.SeedBrokers(strings.Split(c.Brokers, ",")...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.WithContext(ctx)}
	client, err := kgo.NewClient(slices.Concat(ours, theirs, more)...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(reaching); err != nil { // It fails with the cause, where a request would retry.
		client.Close()
		return nil, fmt.Errorf("cannot reach a broker, or log in: %w", err)
	}
	return client, nil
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
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return partitions, err
}
