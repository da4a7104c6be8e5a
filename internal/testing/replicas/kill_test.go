package replicas

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

func TestEveryKeyGetsItsLogWhenABrokerIsKilledAndComesBack(t *testing.T) {
	const victim, survivor = 1, 2
	c := connect(t)
	c.awaitInSync()
	topics, from := c.newTopics(manyTopics, everywhere), newOrigins()
	stop := c.feed(topics)
	// Each process loses a leader of every topic, and all but the last lose their coordinator too.
	classic := c.newProcess(c.groupAt(victim), protocols["classic"], kgo.WithHooks(from))
	kip848 := c.newProcess(c.groupAt(victim), protocols["kip848"])
	chosen := c.newProcess(c.groupAt(victim)) // It has no member, whose heartbeats would find the new coordinator.
	chosen.terms = []pool.Option{pool.Partitions(0, 1, 2)}
	spared := c.newProcess(c.groupAt(survivor))
	readers := slices.Concat(classic.read(topics), kip848.read(topics), chosen.read(topics), spared.read(topics))
	readOn(t, readers)
	for _, p := range []*process{classic, kip848, chosen} {
		kt.Equal(t, "the coordinator", c.coordinator(p.group), victim)
	}

	c.kill(victim)
	readOn(t, readers)

	c.start(victim)
	c.awaitInSync()
	c.electPreferred(topics)
	c.restoreCoordinators()
	from.await(t, topics, everywhere.leader)
	readOn(t, readers)
	stop()
	haveTheirLogs(t, readers)
	for _, p := range []*process{classic, kip848, spared} {
		p.hasOneMember(t)
	}
}
