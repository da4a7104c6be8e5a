package replicas

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEveryKeyGetsItsLogWhileLeadersMove(t *testing.T) {
	c := connect(t)
	topics, from := c.newTopics(manyTopics, everywhere), newOrigins()
	stop := c.feed(topics)
	p := c.newProcess(newName("group"), kgo.WithHooks(from))
	// A second group has the fetcher serve two keys from each partition.
	second := *p
	second.group = newName("group")
	readers := append(p.read(topics), second.read(topics)...)
	readOn(t, readers)
	p.hasOneMember(t)

	for _, to := range []layout{
		{{2, 3, 1}, {3, 1, 2}, {1, 2, 3}}, // A follower takes over from each leader.
		{{1, 2, 3}, {1, 3, 2}, {1, 2, 3}}, // One broker leads everything.
		{{2, 3}, {3, 2}, {2, 3}},          // That broker is left with no replica at all.
		{{1, 2}, {1, 3}, {1, 2}},          // It leads again, with replicas that it has only just copied.
		everywhere,
	} {
		c.reassign(topics, to)
		from.await(t, topics, to.leader)
		readOn(t, readers)
	}
	stop()
	haveTheirLogs(t, readers)
}
