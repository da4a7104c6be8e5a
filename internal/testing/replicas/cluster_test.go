package replicas

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// A cluster is the three brokers, numbered from 1. Each is a controller too, so nothing is elected while two are down.
type cluster struct {
	*kt.Cluster
	t    *testing.T
	down map[int32]bool
}

// connect skips the test unless there are three brokers. Those that the test leaves down are started when it ends.
func connect(t *testing.T) *cluster {
	t.Helper()
	if !kt.Real() || os.Getenv("KLEASE_SERVICES_BROKERS") != "3" {
		t.Skip("this needs services.sh with KLEASE_SERVICES_BROKERS=3")
	}
	c := &cluster{Cluster: kt.Start(t), t: t, down: map[int32]bool{}}
	t.Cleanup(func() {
		for node := range c.down {
			c.start(node)
		}
	})
	return c
}

func (c *cluster) kill(node int32) {
	c.t.Helper()
	c.down[node] = true
	c.services("kill-kafka", node)
}

func (c *cluster) start(node int32) {
	c.t.Helper()
	c.services("start-kafka", node)
	delete(c.down, node)
}

func (c *cluster) services(command string, node int32) {
	c.t.Helper()
	c.t.Log(command, node)
	out, err := exec.CommandContext(context.Background(), os.Getenv("KLEASE_TEST_SERVICES"), command, fmt.Sprint(node)).CombinedOutput()
	if err != nil {
		c.t.Fatalf("services.sh %s %d: %v\n%s", command, node, err, out)
	}
}

// tryFor bounds one try of a check, since a request to a broker that is starting may go unanswered.
const tryFor = 15 * time.Second

// await is kt.Await, but gives up as soon as another goroutine has failed the test.
func await(t *testing.T, check func(context.Context) error) {
	t.Helper()
	kt.Await(t, func() error {
		if t.Failed() {
			t.FailNow()
		}
		ctx, cancel := context.WithTimeout(t.Context(), tryFor)
		defer cancel()
		return check(ctx)
	})
}

// awaitPartitions returns when check gives nil for every partition of the topics, or with none of the whole cluster.
func (c *cluster) awaitPartitions(topics []*topic, check func(kadm.PartitionDetail) error) {
	c.t.Helper()
	await(c.t, func(ctx context.Context) error {
		meta, err := c.Admin.Metadata(ctx, namesOf(topics)...)
		if err = errors.Join(err, meta.Topics.Error()); err != nil {
			return err
		}
		for _, topic := range meta.Topics {
			for _, p := range topic.Partitions {
				if err := check(p); err != nil {
					return fmt.Errorf("partition %d of %s: %w", p.Partition, p.Topic, err)
				}
			}
		}
		return nil
	})
}

// awaitInSync returns when every replica in the cluster has caught up, so that any one broker can be spared.
func (c *cluster) awaitInSync() {
	c.t.Helper()
	c.awaitPartitions(nil, func(p kadm.PartitionDetail) error {
		return errors.Join(p.Err, kt.Want("replicas in sync", len(p.ISR), len(p.Replicas)))
	})
}

// elect holds elections until the partitions are led by the brokers that leader gives for their replicas.
func (c *cluster) elect(how kadm.ElectLeadersHow, topics []*topic, leader func(replicas []int32) int32) {
	c.t.Helper()
	all := kadm.TopicsSet{}
	for _, topic := range topics {
		for p := range topic.layout {
			all.Add(topic.name, int32(p))
		}
	}
	ctx := kt.Context(c.t)
	c.awaitPartitions(topics, func(p kadm.PartitionDetail) error {
		wrong := kt.Want("the leader", p.Leader, leader(p.Replicas))
		if wrong == nil {
			return nil
		}
		_, err := c.Admin.ElectLeaders(ctx, how, all)
		return errors.Join(wrong, err)
	})
}

// electPreferred has each partition led by its first replica.
func (c *cluster) electPreferred(topics []*topic) {
	c.t.Helper()
	c.elect(kadm.ElectPreferredReplica, topics, func(replicas []int32) int32 { return replicas[0] })
}

// reassign gives the topics another layout, and returns when they have it.
func (c *cluster) reassign(topics []*topic, to layout) {
	c.t.Helper()
	var req kadm.AlterPartitionAssignmentsReq
	for _, topic := range topics {
		for p, replicas := range to {
			req.Assign(topic.name, int32(p), replicas)
		}
	}
	resp, err := c.Admin.AlterPartitionAssignments(kt.Context(c.t), req)
	kt.Must(c.t, errors.Join(err, resp.Error()))
	c.awaitPartitions(topics, func(p kadm.PartitionDetail) error {
		return kt.Want(fmt.Sprint("the replicas ", p.Replicas, " are the new ones"), slices.Equal(p.Replicas, to[p.Partition]), true)
	})
	c.electPreferred(topics)
}

func newName(prefix string) string { return prefix + "-" + rand.Text()[:10] }

// coordinator returns the broker that has a group.
func (c *cluster) coordinator(group string) (node int32) {
	c.t.Helper()
	await(c.t, func(ctx context.Context) error {
		found := c.Admin.FindGroupCoordinators(ctx, group)[group]
		node = found.NodeID
		return found.Err
	})
	return node
}

// commits uses a new client each time, since one that only fetches offsets keeps asking a coordinator that has died.
func (c *cluster) commits(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	client := c.Client(kgo.RetryTimeout(time.Second))
	defer client.Close()
	return kadm.NewClient(client).FetchOffsets(ctx, group)
}

// restoreCoordinators gives a broker that was killed its groups back.
func (c *cluster) restoreCoordinators() {
	c.t.Helper()
	c.electPreferred([]*topic{{name: "__consumer_offsets", layout: make(layout, 3)}})
}

// groupAt returns the name of a new group that the broker coordinates.
func (c *cluster) groupAt(node int32) (group string) {
	c.t.Helper()
	c.restoreCoordinators()
	await(c.t, func(context.Context) error {
		group = newName("group")
		return kt.Want("the coordinator", c.coordinator(group), node)
	})
	return group
}
