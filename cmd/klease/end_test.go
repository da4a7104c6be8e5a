package main

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// depose leaves partition 1 with no leader, as the given kinds of request see it.
func depose(topic *kt.Topic, keys ...kmsg.Key) {
	topic.Fake.Fault(kfake.Fault{Keys: keys, Topic: topic.Key.Topic, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1})
}

func TestARunWithAnEndWaitsForALeaderAndThenForABrokerThatGoesAway(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	cluster, stop, start := kt.StartStoppableFake(t)
	topic, dir := cluster.NewTopic(2), t.TempDir()
	end := time.Now().Add(-time.Hour).Truncate(time.Second)
	for partition := range int32(2) {
		for minutes := range time.Duration(5) { // Three come before the end.
			topic.Send(&kgo.Record{Partition: partition, Timestamp: end.Add((minutes - 3) * time.Minute)})
		}
	}
	depose(topic, kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch)
	p := launch(t, runArgs(topic, dir, "--end", end.Format(time.RFC3339))...)
	kt.Await(t, func() error {
		return kt.Want("it has asked again", strings.Count(p.stderr.String(), "partitions=[1]") > 1, true)
	})
	kt.Equal(t, "the other partition's commit", topic.Committed(0), 3)
	stop()
	p.stderr.Await(t, "cannot reach a broker")
	start()
	p.exits(0, "6 rows in 2 segments")
	launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 6 rows")
}
