package segment_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
)

func rowsRead(pools ...*pool.Pool) (n int64) {
	for _, p := range pools {
		n += seam.Of(p).Events.Count(events.RowRead)
	}
	return n
}

func awaitRowsRead(t *testing.T, want int64, pools ...*pool.Pool) {
	t.Helper()
	kt.Await(t, func() error { return kt.Want("rows read", rowsRead(pools...), want) })
}

// The clocks stand still, so the revoke goes ahead only because all was published.
func TestAnOpenSegmentIsPublishedWithinItsGrace(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		for _, paused := range []bool{false, true} {
			s := newSite(t, kt.Start(t).NewTopic(4))
			s.Produce(10, 0, 1, 2, 3)
			stop, cfg := make(chan struct{}), segment.Config{Grace: time.Hour}
			old, newcomer := kt.NewProcess(t, protocol).Pool, kt.NewProcess(t, protocol).Pool
			first := s.startTask(s.builder(old, cfg), segment.Assignment{Stop: stop})
			awaitRowsRead(t, 40, old)
			if paused {
				_, err := first.Pause(kt.Context(t))
				kt.Must(t, err)
			}
			second := s.startTask(s.builder(newcomer, cfg), segment.Assignment{Stop: stop})
			kt.Await(t, func() error { return kt.Want("the newcomer's partitions", len(second.Progress()), 2) })
			close(stop)
			for _, task := range []*segment.Task{first, second} {
				_, err := task.Wait()
				kt.Must(t, err)
			}
			s.storedOnce(10, 0, 1, 2, 3)
			kt.Equal(t, "rows read", rowsRead(old, newcomer), 40)
		}
	})
}

func TestAPartitionWithNothingToPublishDoesNotWaitOutItsGrace(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(10, 0, 1)
	s.DeleteBelow(0, 10)
	s.DeleteBelow(1, 10)
	stop, patient := make(chan struct{}), kgo.RebalanceTimeout(2*kt.Patience)
	task := s.startTask(s.builder(kt.NewProcess(t, patient).Pool, segment.Config{Grace: time.Hour}), segment.Assignment{Stop: stop})
	kt.Await(t, func() error { return kt.Want("read", task.Progress()[0].Read+task.Progress()[1].Read, 20) })
	kt.Claims(t, kt.NewProcess(t, patient).Lease(s.Key), 1)
	close(stop)
	_, err := task.Wait()
	kt.Must(t, err)
}

func TestAnOpenSegmentIsKeptWhenItsLostPartitionComesBack(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		s := newSite(t, kt.Start(t).NewTopic(2))
		s.Produce(15, 0)
		s.Produce(5, 1)
		p, stop := kt.NewProcess(t, protocol), make(chan struct{})
		task := s.startTask(s.builder(p.Pool, segment.Config{MaxRows: 10, Grace: time.Hour}), segment.Assignment{Stop: stop})
		awaitRowsRead(t, 20, p.Pool)
		awaitProgress(t, task, 0, segment.Progress{Stored: 10, Read: 15, End: 15})
		s.AwaitCommit(0, 10) // A commit that is refused has the member rejoin, which under an eager balancer is a revoke and no loss.
		before := p.Stats().Rebalances
		s.Expel(s.Members()[0])
		kt.Await(t, func() error {
			return kt.Want("it is back", p.Stats().Rebalances > before && task.Progress()[0].Read == 15 && task.Progress()[1].Read == 5, true)
		})
		s.Produce(2, 0)
		awaitRowsRead(t, 22, p.Pool)
		close(stop)
		result, err := task.Wait()
		kt.Must(t, err)
		kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1), "0-10:10 10-17:7|0-5:5")
		kt.Equal(t, "rows, and rows read", [2]int64{result.Rows, rowsRead(p.Pool)}, [2]int64{22, 22})
		kt.Equal(t, "the commits", [2]int64{s.Committed(0), s.Committed(1)}, [2]int64{17, 5})
	})
}

func TestAKeptSegmentIsReadAgainOnlyIfItCannotBeUsed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*pooltest.Rig, *site)
		want      string
		read      int64
	}{
		"nothing happens": {func(*pooltest.Rig, *site) {}, "0-4:4", 4},
		"it comes of age": {func(rig *pooltest.Rig, _ *site) { rig.Advance(time.Minute) }, "0-4:4", 7},
		"its chain moves": {func(_ *pooltest.Rig, s *site) {
			rival := s.inAnotherGroup()
			rival.mustRun(rival.builder(kt.NewProcess(s.t).Pool, segment.Config{}), rangeOf(0, 1))
		}, "0-1:1 1-5:4", 7},
		"others take the assignment's rows": {func(rig *pooltest.Rig, _ *site) { rig.Produce(1, "a", "b") }, "0-2:2", 7},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig, s, wait := onRig(t, segment.Assignment{MaxRecords: 4})
			rig.Produce(0, "a", "b", "c")
			rig.AwaitRead()
			rig.TakePartition(0)
			c.meanwhile(rig, s)
			rig.AwaitRead()
			rig.ReturnPartition(0)
			rig.Produce(0, "d", "e")
			result := wait()
			kt.Must(t, result.err)
			kt.Equal(t, "rows", result.Rows, 4)
			kt.Equal(t, "the chain", s.chain(0), c.want)
			kt.Equal(t, "rows read", rowsRead(rig.Pool), c.read)
		})
	}
}

func TestAKeptSegmentIsNotJoinedToRecordsThatDoNotFollowIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(3, 0, 1)
	p, stop := kt.NewProcess(t), make(chan struct{})
	wait := s.start(s.builder(p.Pool, segment.Config{StartAtCommit: true}), segment.Assignment{Stop: stop})
	awaitRowsRead(t, 6, p.Pool)

	// While the partition is away its chain stays empty, but the commit, where it begins, passes the kept rows.
	other := kt.NewProcess(t)
	l := other.Lease(s.Key)
	moved := kt.Claims(t, l, 1)[0].Partition()
	s.Produce(2, moved)
	kt.Read(t, l, 5)
	kt.Must(t, l.MarkAll())
	l.Release()
	other.ReapIdle()

	s.Produce(2, moved)
	kt.Await(t, func() error { return kt.Want("the new records are read", rowsRead(p.Pool) >= 8, true) })
	close(stop)
	kt.Must(t, wait().err)
	s.mustRun(s.builder(p.Pool, segment.Config{StartAtCommit: true}), segment.Assignment{StopAtEnd: true})
	kt.Equal(t, "the chain", s.chain(moved), "0-7:2(skipped 0-5)")
}
