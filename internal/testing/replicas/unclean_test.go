package replicas

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func isLoss(err error) bool { return errors.As(err, new(*kgo.ErrDataLoss)) }

func TestAnUncleanElectionIsAnErrorForEachKeyThatReadPastTheCutAndForNoOther(t *testing.T) {
	const leader, laggard, bystander = 1, 2, 3
	const cut, reached, regrown = 50, 100, 150
	c := connect(t)
	c.awaitInSync()
	others, fragile := c.newTopics(manyTopics, everywhere), c.newTopics(5, layout{{leader, laggard}})
	stop := c.feed(others)
	p := c.newProcess(c.groupAt(bystander))
	unharmed := p.read(others)

	// These differ in what they are doing while the log is cut and grows again.
	polling, holding, idle, closed := p.newReader(fragile[0]), p.newReader(fragile[1]), p.newReader(fragile[2]), p.newReader(fragile[3])
	losers := []*reader{polling, holding, idle, closed}
	for _, r := range losers {
		r.expects = isLoss
		r.start()
	}
	// This one stops at the cut, so it has lost nothing.
	early := p.read(fragile[4:])[0]
	c.produce(fragile, cut-1) // Each topic begins with a record.
	haveTheirLogs(t, append(losers, early))
	early.release()
	kt.Must(t, p.Evict(kt.Context(t), p.key(early.topic)))

	// The leader alone gets the records from the cut on.
	c.awaitInSync()
	c.kill(laggard)
	c.produce(fragile, reached-cut)
	haveTheirLogs(t, losers)
	readOn(t, unharmed)
	holding.pause()
	idle.release()
	closed.release()
	kt.Must(t, p.Evict(kt.Context(t), p.key(closed.topic)))

	c.kill(leader)
	c.start(laggard)
	c.elect(kadm.ElectLiveReplica, fragile, func([]int32) int32 { return laggard })
	for _, topic := range fragile {
		topic.cut(cut)
	}
	c.produce(fragile, regrown-cut) // This also shows that the log was cut, since it checks each offset.
	for _, r := range []*reader{holding, idle, closed, early} {
		r.start()
	}
	readOn(t, unharmed)
	stop()
	haveTheirLogs(t, slices.Concat(losers, unharmed, []*reader{early}))
	for _, r := range losers {
		errs := r.errors()
		if len(errs) != 1 {
			t.Fatalf("%s: got the errors %v, want one", r, errs)
		}
		loss, _ := errors.AsType[*kgo.ErrDataLoss](errs[0])
		kt.Equal(t, "the topic", loss.Topic, r.topic.name)
		kt.Equal(t, "the lost offsets", [2]int64{loss.ResetTo, loss.ConsumedTo}, [2]int64{cut, reached})
	}
}
