package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// A cluster is brokers that belong to this run alone.
type cluster interface {
	start(context.Context) (brokers []string, err error)

	// faults returns the faults that this kind of cluster supports. The first, if there is one, moves partition leaders.
	faults(*kadm.Client) []fault

	// restart takes a broker down, chosen by n, and returns when it is back.
	restart(ctx context.Context, n int) error

	// stop may be called after a start that failed.
	stop() error
}

func newClient(brokers []string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
}

func createTopics(ctx context.Context, admin *kadm.Client, partitions int32, settings map[string]*string, topics ...string) error {
	if len(topics) == 0 {
		return nil
	}
	created, err := admin.CreateTopics(ctx, partitions, -1, settings, topics...)
	for _, c := range created {
		if !errors.Is(c.Err, kerr.TopicAlreadyExists) {
			err = cmp.Or(err, c.Err)
		}
	}
	if err != nil {
		return fmt.Errorf("creating the topics: %w", err)
	}
	ends, err := admin.ListEndOffsets(ctx, topics...)
	if err = errors.Join(err, ends.Error()); err == nil && slices.ContainsFunc(topics, func(t string) bool { return len(ends[t]) < int(partitions) }) {
		return errors.New("a topic has not reached every broker")
	}
	return err
}

// groups returns the consumer groups that have members and read the topic.
func (o options) groups() []string {
	groups := []string{history.Leases}
	if !o.controlled {
		groups = append(groups, history.Builders)
	}
	if o.retry {
		groups = append(groups, history.Retries)
	}
	return groups
}

// committed leaves out the partitions that have no commit.
func (t *trial) committed(ctx context.Context, group, topic string) (map[int32]int64, error) {
	commits, err := t.admin.FetchOffsets(ctx, group)
	if err := errors.Join(err, commits.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	offsets := map[int32]int64{}
	for partition, commit := range commits[topic] {
		if commit.At >= 0 {
			offsets[partition] = commit.At
		}
	}
	return offsets, nil
}

// behind describes the partitions that a group has not committed to their end.
func (t *trial) behind(ctx context.Context) ([]string, error) {
	list, err := t.behindOn(ctx, worker.Topic, t.groups()...)
	if err == nil && len(list) == 0 && t.topics > 0 {
		list, err = t.crowdBehind(ctx)
	}
	if err == nil && len(list) == 0 && t.retry { // Only now has the retry topic stopped growing.
		return t.behindOn(ctx, worker.RetryTopic, history.Retries+"/"+worker.RetryTopic)
	}
	return list, err
}

func (t *trial) behindOn(ctx context.Context, topic string, groups ...string) (list []string, err error) {
	stable, stableErr := t.admin.ListCommittedOffsets(ctx, topic)
	ends, err := t.admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(stableErr, stable.Error(), err, ends.Error()); err != nil {
		return nil, err
	}
	if t.controlled && topic == worker.Topic {
		list = t.ranges.behind(ends)
	}
	for _, group := range groups {
		commits, err := t.committed(ctx, group, topic)
		if err != nil {
			return nil, err
		}
		for partition, end := range ends[topic] {
			if at := commits[partition]; at != end.Offset {
				list = append(list, fmt.Sprintf("group %s had committed %d of partition %d, which ends at %d and is stable up to %d",
					group, at, partition, end.Offset, stable[topic][partition].Offset))
			}
		}
	}
	return list, nil
}

// fake is three kfake brokers inside the harness.
type fake struct {
	dir  string
	port int

	mu      sync.Mutex // keeps the other faults out of a restart
	cluster *kfake.Cluster
}

func (f *fake) start(context.Context) (brokers []string, err error) {
	// The ports are fixed and below the ephemeral ones, so that nobody takes one during a restart.
	f.cluster, err = kfake.NewCluster(
		kfake.Ports(f.port+10, f.port+20, f.port+30),
		kfake.DataDir(filepath.Join(f.dir, "kfake")),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.BrokerConfigs(map[string]string{
			"group.consumer.heartbeat.interval.ms": "200",
			"group.consumer.session.timeout.ms":    strconv.FormatInt(worker.SessionTimeout.Milliseconds(), 10),
		}))
	if err != nil {
		return nil, fmt.Errorf("starting kfake (another -port may help): %w", err)
	}
	limitByPartition(f.cluster)
	limitMetadata(f.cluster)
	return f.cluster.ListenAddrs(), nil
}

// limitByPartition turns a fetch's limit into one for each partition. Where kfake cuts an answer at the
// limit of the whole fetch, it leaves out the aborted transactions, and any client then delivers their records.
func limitByPartition(c *kfake.Cluster) {
	c.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fetch := req.(*kmsg.FetchRequest)
		for _, t := range fetch.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].PartitionMaxBytes = min(p.PartitionMaxBytes, fetch.MaxBytes)
			}
		}
		fetch.MaxBytes = math.MaxInt32
		return nil, nil, false
	})
}

// limitMetadata makes kfake refuse the oversized commit metadata that the proxy adds, as Apache Kafka does. kfake itself has no limit.
func limitMetadata(c *kfake.Cluster) {
	for partition := range int32(maxPartitions) {
		spoilt := func(p kmsg.OffsetCommitRequestTopicPartition) bool {
			return p.Partition == partition && p.Metadata != nil && len(*p.Metadata) > 4096
		}
		c.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.OffsetCommit}, Partitions: []int32{partition}, Err: kerr.OffsetMetadataTooLarge, Count: -1,
			When: func(req kmsg.Request) bool {
				return slices.ContainsFunc(req.(*kmsg.OffsetCommitRequest).Topics, func(t kmsg.OffsetCommitRequestTopic) bool {
					return slices.ContainsFunc(t.Partitions, spoilt)
				})
			},
		})
	}
}

// shutDown refuses every request, and then closes c. If Close comes while a control function runs, kfake may serve requests
// after it has saved its state. The next start then lists an open transaction as aborted twice, which hides committed records.
func shutDown(c *kfake.Cluster) {
	c.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return nil, net.ErrClosed, true
	})
	c.Close()
}

func (f *fake) faults(*kadm.Client) []fault {
	locked := func(move func(*kfake.Cluster)) func(context.Context) error {
		return func(context.Context) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.cluster == nil {
				return errMissed
			}
			move(f.cluster)
			return nil
		}
	}
	return []fault{
		{"leaders moved", locked((*kfake.Cluster).ShufflePartitionLeaders)},
		{"coordinators moved", locked((*kfake.Cluster).RehashCoordinators)},
	}
}

// restart takes all three down, since kfake has no replicas to carry on with.
func (f *fake) restart(ctx context.Context, _ int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	shutDown(f.cluster)
	pause(ctx, time.Second)
	if err := f.forgetMembers(); err != nil {
		return err
	}
	_, err := f.start(ctx)
	return err
}

// forgetMembers has the members of KIP-848 groups join again. If one's session ran out while
// kfake was down, kfake would never give its partitions to another.
func (f *fake) forgetMembers() error {
	path := filepath.Join(f.dir, "kfake", "session_state.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var state map[string]json.RawMessage
	if err := errors.Join(err, json.Unmarshal(data, &state)); err != nil {
		return err
	}
	delete(state, "consumerGroups")
	data, err = json.Marshal(state)
	return errors.Join(err, os.WriteFile(path, data, 0o600))
}

func (f *fake) stop() error {
	if f.cluster != nil {
		f.cluster.Close()
	}
	return nil
}
