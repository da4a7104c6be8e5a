package lease_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

// strayAt10 commits 10 and then 20. The first try at 10 is still on its way, until deliver is called.
func strayAt10(t *testing.T, p *kt.Process, topic *kt.Topic, opts ...pool.Option) (deliver func()) {
	t.Helper()
	topic.Produce(20, 0)
	l := p.Lease(topic.Key, opts...)
	deliver = p.Wire.HoldCommit()
	for range 2 {
		finish(t, l, 10)
		kt.Must(t, l.Commit(kt.Context(t)))
	}
	return deliver
}

func TestACommitThatArrivesAfterItsRetryIsMended(t *testing.T) {
	t.Parallel()
	mended := func(t *testing.T, p *kt.Process, opts ...pool.Option) {
		topic := kt.Start(t).NewTopic(1)
		deliver := strayAt10(t, p, topic, opts...)
		advance(t, p, 10*time.Minute)
		deliver()
		kt.Equal(t, "the commit", topic.Committed(0), 10)
		advance(t, p, 5*time.Second)
		advance(t, p, time.Second)
		kt.Equal(t, "the commit", topic.Committed(0), 20)
	}
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) { mended(t, kt.NewProcess(t, protocol)) })
	t.Run("chosen", func(t *testing.T) { mended(t, kt.NewProcess(t), pool.Partitions(0)) })
}

func TestALateCommitIsMendedBeforeThePartitionGoes(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	strayAt10(t, p, topic)()
	kt.Must(t, p.Close(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), 20)
}

func TestTheLooksForALateCommitLeaveAnothersAloneAndEnd(t *testing.T) {
	t.Parallel()
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	strayAt10(t, p, topic, pool.Partitions(0))
	topic.SetCommit(0, 3)
	advance(t, p, 15*time.Minute)
	looks := p.Wire.Count(kmsg.OffsetFetch)
	advance(t, p, time.Minute)
	kt.Must(t, p.Close(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), 3)
	kt.Equal(t, "looks", p.Wire.Count(kmsg.OffsetFetch), looks)
}
