// Package kafkatest gives the tests a cluster: kfake, or Apache Kafka when KLEASE_TEST_KAFKA names
// one. It looks at the cluster only through the wire protocol, so one suite runs on both.
package kafkatest

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Cluster is brokers, with a client that acts as the tests' witness.
type Cluster struct {
	Addrs string         // the bootstrap list
	Fake  *kfake.Cluster // nil on Apache Kafka
	Admin *kadm.Client

	t      testing.TB
	client *kgo.Client
}

// Real reports whether Start gives Apache Kafka.
func Real() bool { return os.Getenv("KLEASE_TEST_KAFKA") != "" }

// Start returns Apache Kafka if there is one, which tests share, or else a kfake for this test alone.
func Start(t testing.TB) *Cluster {
	t.Helper()
	if Real() {
		return Connect(t, os.Getenv("KLEASE_TEST_KAFKA"))
	}
	return StartFake(t)
}

// StartFake is for tests that need kfake's faults.
func StartFake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	fake := newFake(t, opts...)
	c := Connect(t, strings.Join(fake.ListenAddrs(), ","))
	c.Fake = fake
	return c
}

func newFake(t testing.TB, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	quick := []kfake.Opt{
		kfake.GroupMinSessionTimeout(100 * time.Millisecond),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "200"}), // As services.sh has it.
	}
	fake, err := kfake.NewCluster(append(quick, opts...)...)
	Must(t, err)
	t.Cleanup(fake.Close)
	return fake
}

// Connect returns a Cluster for brokers that are running.
func Connect(t testing.TB, addrs string) *Cluster {
	t.Helper()
	c := &Cluster{Addrs: addrs, t: t}
	c.reconnect()
	return c
}

func (c *Cluster) reconnect() {
	c.client = c.Client(kgo.ProducerLinger(time.Second)) // ProduceSync does not wait for it, and what it is given makes one batch.
	c.Admin = kadm.NewClient(c.client)
}

// Client returns a client that produces each record to its Partition. It is closed with the test.
func (c *Cluster) Client(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.Addrs, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
	}, opts...)...)
	Must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// StartStoppable returns a one-broker cluster for this test alone. stop takes the broker down and
// start brings it back, on the same port with the same data. For Apache Kafka, port is the first
// of 40 that no other test uses.
func StartStoppable(t testing.TB, port int) (c *Cluster, stop, start func()) {
	t.Helper()
	if Real() {
		return startPrivateKafka(t, port)
	}
	return StartStoppableFake(t)
}

// StartStoppableFake is for tests that need kfake's faults too. They end with the stop.
func StartStoppableFake(t testing.TB) (c *Cluster, stop, start func()) {
	t.Helper()
	dir := t.TempDir()
	c = StartFake(t, kfake.NumBrokers(1), kfake.DataDir(dir))
	port, err := strconv.Atoi(c.Addrs[strings.LastIndex(c.Addrs, ":")+1:])
	Must(t, err)
	return c, func() { c.Fake.Close() }, func() {
		c.Fake = newFake(t, kfake.Ports(port), kfake.DataDir(dir))
		c.reconnect()
	}
}

func startPrivateKafka(t testing.TB, port int) (c *Cluster, stop, start func()) {
	t.Helper()
	environ := append(os.Environ(), "KLEASE_SERVICES_MINIO=0", "KLEASE_SERVICES_BROKERS=1",
		"KLEASE_SERVICES_PORT="+strconv.Itoa(port), "KLEASE_SERVICES_DIR="+t.TempDir()+"/kafka")
	script := func(args ...string) string {
		cmd := exec.CommandContext(context.Background(), os.Getenv("KLEASE_TEST_SERVICES"), args...)
		cmd.Env = environ
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("services.sh %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	t.Cleanup(func() { script("stop") })
	script("start")
	_, addrs, _ := strings.Cut(script("env"), "KLEASE_TEST_KAFKA='")
	addrs, _, _ = strings.Cut(addrs, "'")
	c = Connect(t, addrs)
	return c, func() { script("kill-kafka", "1") }, func() {
		script("start-kafka", "1")
		c.reconnect()
	}
}

func uniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }
