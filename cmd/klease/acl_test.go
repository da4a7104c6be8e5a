package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/retry"
)

// The ACLs in these tests are those of docs/client-settings.md.

// as returns the flags of a user who has the ACLs and no others.
func as(topic *kt.Topic, acls ...string) []string {
	user := topic.NewUser(acls...)
	return []string{"-b", "sasl_plaintext://" + user.Addrs, "-X", "sasl.mechanism=SCRAM-SHA-256", "-X", "sasl.username=" + user.Name, "KLEASE_SASL_PASSWORD=" + user.Password}
}

func (p *process) warnsOfNothing() {
	p.t.Helper()
	log := p.stderr.String()
	kt.Equal(p.t, "trouble in "+log, strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR"), false)
}

func TestRunAndWorkerNeedOnlyToReadTheTopicAndTheGroup(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			topic, dir := realTopic(t, 2), t.TempDir()
			topic.Produce(10, 0, 1)
			readTopic, readGroup := "Read topic "+topic.Key.Topic, "Read group "+topic.Key.Group
			run := runArgs(topic, dir, "--exit-at-end", "-X", "group.protocol="+protocol)
			user := as(topic, readTopic, readGroup)
			launch(t, append(run, as(topic, readTopic)...)...).exits(1, "GROUP_AUTHORIZATION_FAILED")
			launch(t, append(run, as(topic, readGroup)...)...).exits(1, "TOPIC_AUTHORIZATION_FAILED")
			launch(t, append(run, user...)...).exits(0, "20 rows").warnsOfNothing()

			// The group's other member reads a topic that this user may not.
			other := topic.NewTopic(1)
			opts := []kgo.Opt{kgo.ConsumerGroup(topic.Key.Group), kgo.ConsumeTopics(other.Key.Topic), kgo.HeartbeatInterval(100 * time.Millisecond)}
			if protocol == "consumer" {
				opts = append(opts, kgo.ServerSideBalancer())
				user = as(topic, readTopic, readGroup, "Describe topic "+other.Key.Topic)
			}
			other.Produce(1, 0)
			kt.Must(t, topic.Client(opts...).PollFetches(kt.Context(t)).Err())
			topic.Produce(5, 1)
			p := launch(t, append([]string{"worker", "--out", dir, "-X", "group.protocol=" + protocol, "-X", "heartbeat.interval.ms=100"}, user...)...)
			_, err := fmt.Fprintf(p.stdin, `{"id":"a","topic":%q,"group":%q,"stop_at_end":true}`+"\n", topic.Key.Topic, topic.Key.Group)
			kt.Must(t, err)
			p.exits(0, `"rows":5`).warnsOfNothing()
		})
	}
}

func TestTheCommandsThatOnlyLookNeedOnlyToLook(t *testing.T) {
	topic, dir := realTopic(t, 1), t.TempDir()
	reader := as(topic, "Read topic "+topic.Key.Topic)
	topic.Send(&kgo.Record{Value: []byte(`{"a":1}`)})
	launch(t, runArgs(topic, dir, "--exit-at-end")...).exits(0, "1 row")
	launch(t, append([]string{"verify", dir}, reader...)...).exits(0, "ok: 1 row").warnsOfNothing()
	launch(t, append([]string{"schema", "-t", topic.Key.Topic}, reader...)...).exits(0, `"a"`).warnsOfNothing()
	topic.Produce(7, 0)
	launch(t, append([]string{"ls", dir, "--json"}, as(topic, "Describe topic "+topic.Key.Topic)...)...).exits(0, `"lag":7`).warnsOfNothing()
	reader = as(topic, "Read topic "+topic.Key.Topic, "Describe group "+topic.Key.Group)
	launch(t, append([]string{"verify", dir, "-G", topic.Key.Group}, reader...)...).exits(0, "ok: 1 row").warnsOfNothing()
}

func TestReplayNeedsOnlyItsTwoTopicsAndItsGroup(t *testing.T) {
	topic := realTopic(t, 1)
	stem := topic.Key.Topic + "-" + topic.Key.Group
	user := as(topic, "Read topic "+stem+"-dlt", "Write topic "+stem+"-replay", "Read group klease-replay/"+stem+"-dlt")
	topic.Produce(2, 0)
	ctx, stop := context.WithCancel(kt.Context(t))
	defer stop()
	kt.Must(t, retry.Run(ctx, kt.NewProcess(t).Pool, topic.Key, retry.Config{}, func(_ context.Context, r *kgo.Record) error {
		if r.Offset == 0 {
			return retry.Permanent(errors.New("broken"))
		}
		stop()
		return nil
	}))
	launch(t, append([]string{"replay", "-t", stem + "-dlt"}, user...)...).exits(0, "replayed 1 ").warnsOfNothing()
}

func TestAPatternTakesTheTopicsThatMayBeReadAndChosenPartitionsNeedNoGroup(t *testing.T) {
	topic := realTopic(t, 2)
	hidden, readTopic := topic.NewTopic(1), "Read topic "+topic.Key.Topic
	member := as(topic, readTopic, "Read group "+topic.Key.Group)
	topic.Produce(10, 0, 1)
	hidden.Produce(1, 0)
	run := func(user []string, args ...string) *process {
		return launch(t, append(append([]string{"run", "--out", t.TempDir(), "--exit-at-end"}, user...), args...)...)
	}
	p := run(member, "-t", "^topic-.*", "-G", topic.Key.Group).exits(0, "20 rows")
	p.warnsOfNothing()
	kt.Equal(t, "the hidden topic is in "+p.stdout.String(), strings.Contains(p.stdout.String(), hidden.Key.Topic), false)

	run(as(topic, readTopic), "-t", topic.Key.Topic, "--partitions", "1", "--start", "2001-01-01").exits(0, "10 rows").warnsOfNothing()
	topic.Key.Group += "-offsets"
	run(as(topic, readTopic, "Read group "+topic.Key.Group), "-t", topic.Key.Topic, "--partitions", "1", "-G", topic.Key.Group).exits(0, "10 rows").warnsOfNothing()
	kt.Equal(t, "the commit", topic.Committed(1), 10)
}
