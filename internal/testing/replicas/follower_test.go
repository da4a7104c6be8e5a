package replicas

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKeysReadFromTheFollowerInTheirRackAndOutliveIt(t *testing.T) {
	const follower = 3
	led := layout{{1, 2, follower}, {2, 1, follower}, {1, follower, 2}}
	c := connect(t)
	c.awaitInSync()
	topics, from := c.newTopics(manyTopics, led), newOrigins()
	stop := c.feed(topics)
	readers := c.newProcess(c.groupAt(1), kgo.Rack(fmt.Sprint("rack-", follower)), kgo.WithHooks(from)).read(topics)
	theFollower := func(int) int32 { return follower }
	from.await(t, topics, theFollower)
	readOn(t, readers)

	c.kill(follower)
	from.await(t, topics, led.leader)
	readOn(t, readers)

	c.start(follower)
	from.await(t, topics, theFollower)
	readOn(t, readers)
	stop()
	haveTheirLogs(t, readers)
}
