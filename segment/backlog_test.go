package segment_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

const backlogBatch = 10 // records of 1 KiB

// oneAtATime has room for one segment of a backlog.
var oneAtATime = segment.Config{MaxRows: 200, MaxMemory: 1 << 20, MaxAge: time.Minute}

// sendBacklog writes batches, of which a fetch with oneBatchEach brings one for each partition.
func (s *site) sendBacklog(batches int, partitions ...int32) {
	for range batches {
		var records []*kgo.Record
		for _, p := range partitions {
			for range backlogBatch {
				records = append(records, &kgo.Record{Partition: p, Value: make([]byte, 1<<10)})
			}
		}
		s.Send(records...)
	}
}

var oneBatchEach = kgo.FetchMaxPartitionBytes(1)

func TestABacklogWhoseSegmentsWouldNotFitTogetherIsNotSpilled(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	s, all := newSite(t, kt.StartFake(t).NewTopic(8)), []int32{0, 1, 2, 3, 4, 5, 6, 7}
	s.sendBacklog(40, all...)
	cfg := oneAtATime
	cfg.SpillDir = t.TempDir()
	b := s.builder(kt.NewProcess(t, oneBatchEach).Pool, cfg)
	b.NeverWiden()
	kt.Must(t, os.Remove(cfg.SpillDir)) // So a spill would cut segments short.
	s.mustRun(b, segment.Assignment{StopAtEnd: true})
	for _, p := range all {
		kt.Equal(t, "the chain", s.chain(p), "0-200:200 200-400:200")
	}
}

// stuckBacklog returns two partitions with a backlog. Partition 0 is further behind, and its leader answers one fetch.
// Partition 1 gives nothing until that has been read, so it is the one that is held.
func stuckBacklog(t *testing.T) (*site, *kt.Process) {
	s := newSite(t, kt.StartFake(t, kfake.NumBrokers(2)).NewTopic(2))
	for p := range int32(2) {
		kt.Must(t, s.Fake.MoveTopicPartition(s.Key.Topic, p, p))
	}
	s.sendBacklog(40, 0, 1)
	s.sendBacklog(40, 0)
	p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Options: []kgo.Opt{oneBatchEach}})
	s.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		pastFirst := slices.ContainsFunc(req.(*kmsg.FetchRequest).Topics, func(t kmsg.FetchRequestTopic) bool {
			return len(t.Partitions) > 0 && t.Partitions[0].FetchOffset > 0
		})
		switch node := s.Fake.CurrentNode(); {
		case node == 0 && pastFirst:
			return nil, nil, true // It is never answered.
		case node == 1:
			s.Fake.SleepControl(func() {
				kt.Await(t, func() error { return kt.Want("any is read", rowsRead(p.Pool) > 0, true) })
			})
		}
		return nil, nil, false
	})
	return s, p
}

func TestAPartitionThatGivesNothingInItsTurnHoldsNoOtherUp(t *testing.T) {
	t.Parallel()
	s, p := stuckBacklog(t)
	task := s.startTask(s.builder(p.Pool, oneAtATime), segment.Assignment{})
	awaitProgress(t, task, 1, segment.Progress{Stored: 400, Read: 400, End: 400})
}

func TestAHeldPartitionIsStillCutByAge(t *testing.T) {
	t.Parallel()
	s, p := stuckBacklog(t)
	b := s.builder(p.Pool, oneAtATime)
	b.NeverWiden()
	task := s.startTask(b, segment.Assignment{})
	var read int64 // Its one Poll may bring more than one fetch.
	kt.Await(t, func() error {
		read = task.Progress()[1].Read
		return kt.Want("both have a draft", read > 0 && rowsRead(p.Pool) == backlogBatch+read, true)
	})
	p.Clock.Advance(oneAtATime.MaxAge)
	awaitProgress(t, task, 1, segment.Progress{Stored: read, Read: read, End: 400})
}

func TestAPartitionThatHasReachedUntilGivesUpItsTurn(t *testing.T) {
	t.Parallel()
	s, all := newSite(t, kt.StartFake(t).NewTopic(3)), []int32{0, 1, 2}
	s.sendBacklog(50, all...)
	b := s.builder(kt.NewProcess(t, oneBatchEach).Pool, oneAtATime)
	b.NeverWiden()
	s.mustRun(b, segment.Assignment{Partitions: all, Until: offsets{0: 200, 1: 200, 2: 200}})
	for _, p := range all {
		kt.Equal(t, "the chain", s.chain(p), "0-200:200")
	}
}

func TestAHoldEndsInTimeThoughASegmentWaitsForTheStore(t *testing.T) {
	t.Parallel()
	s, p := stuckBacklog(t)
	store, arrived, open := gated(s.store)
	defer open()
	cfg := oneAtATime
	cfg.Store, cfg.MaxAge = store, 24*time.Hour
	task := s.startTask(s.builder(p.Pool, cfg), segment.Assignment{Partitions: []int32{0, 1}, Until: offsets{1: backlogBatch}})
	<-arrived
	kt.Must(t, task.StopAt(offsets{1: 400}))
	kt.Await(t, func() error {
		p.Clock.Advance(30 * time.Second)
		return kt.Want("what is read of partition 1", task.Progress()[1].Read, 400)
	})
}
