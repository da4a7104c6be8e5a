package segment_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// keepStoring starts an assignment, and returns once it has two partitions. finish stops it.
func (s *site) keepStoring(p *kt.Process) (finish func()) {
	stop := make(chan struct{})
	task := s.startTask(s.builder(p.Pool, segment.Config{}), segment.Assignment{Stop: stop})
	kt.Await(s.t, func() error { return kt.Want("read", task.Progress()[0].Read+task.Progress()[1].Read, 20) })
	return func() {
		close(stop)
		_, err := task.Wait()
		kt.Must(s.t, err)
	}
}

// at returns the same topic, stored in a folder that is given.
func (s *site) at(dir string) *site {
	other := *s
	var err error
	other.dir = dir
	other.store, err = segment.OpenDir(dir)
	kt.Must(s.t, err)
	return &other
}

func TestASecondOutputIsRefusedBeforeItJoinsTheGroup(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		first := newSite(t, kt.Start(t).NewTopic(2))
		first.Produce(10, 0, 1)
		finish := first.keepStoring(kt.NewProcess(t, protocol, kgo.ClientID("ours")))
		copied := t.TempDir()
		kt.Must(t, os.CopyFS(copied, os.DirFS(first.dir)))
		for _, second := range []*site{newSite(t, first.Topic), first.at(copied)} {
			p := kt.NewProcess(t, protocol)
			_, err := second.run(second.builder(p.Pool, segment.Config{}), segment.Assignment{})
			kt.Says(t, err, first.dir, second.dir, first.Key.Group, first.Key.Topic)
			kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup)+p.Wire.Count(kmsg.ConsumerGroupHeartbeat), 0)
		}
		finish()
		first.storedOnce(10, 0, 1)
	})
}

func TestOfTwoOutputsThatJoinTogetherOneGivesWay(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(2)
		topic.Produce(10, 0, 1)
		sites, stop := []*site{newSite(t, topic), newSite(t, topic)}, make(chan struct{})
		var looked sync.WaitGroup
		looked.Add(2)
		var tasks []*segment.Task
		ends := make(chan int, 2)
		for i, s := range sites {
			p := kt.NewProcess(t, protocol)
			seam.Of(p.Pool).Perturb = func(at perturb.Point) {
				if at == perturb.BeforeJoin { // Both have found the group empty.
					looked.Done()
					looked.Wait()
				}
			}
			task := s.startTask(s.builder(p.Pool, segment.Config{}), segment.Assignment{Stop: stop})
			tasks = append(tasks, task)
			go func() {
				_, _ = task.Wait()
				ends <- i
			}()
		}
		loser := <-ends
		_, err := tasks[loser].Wait()
		kt.Says(t, err, sites[0].dir, sites[1].dir)
		winner := tasks[1-loser]
		kt.Await(t, func() error { return kt.Want("read", winner.Progress()[0].Read+winner.Progress()[1].Read, 20) })
		close(stop)
		_, err = winner.Wait()
		kt.Must(t, err)
		sites[1-loser].storedOnce(10, 0, 1)
	})
}

func TestOneOutputUnderTwoNamesAndOutputsOfOtherTopicsShareAGroup(t *testing.T) {
	t.Parallel()
	cluster := kt.Start(t)
	first := newSite(t, cluster.NewTopic(2))
	first.Produce(10, 0, 1)
	finish := first.keepStoring(kt.NewProcess(t))

	other := newSite(t, cluster.NewTopic(1))
	other.Key.Group = first.Key.Group
	other.Produce(5, 0)
	kt.Equal(t, "rows of another topic", other.mustDrain(segment.Config{}).Rows, 5)
	finish()

	link := filepath.Join(t.TempDir(), "link")
	kt.Must(t, os.Symlink(first.dir, link))
	first.at(link).mustDrain(segment.Config{}) // The first is still a member.
}

func TestStaticProcessesStoreOneGroupsTopicsInSeveralOutputs(t *testing.T) {
	t.Parallel()
	cluster := kt.Start(t)
	first, second := newSite(t, cluster.NewTopic(2)), newSite(t, cluster.NewTopic(2))
	second.Key.Group = first.Key.Group
	first.Produce(10, 0, 1)
	second.Produce(10, 0, 1)
	p := kt.NewProcess(t, kgo.InstanceID("one"))
	defer first.keepStoring(p)()
	defer second.keepStoring(p)()

	// It finds that the second topic's member writes to the second output, before any commit says so.
	other := kt.NewProcess(t, kgo.InstanceID("two"))
	second.mustRun(second.builder(other.Pool, segment.Config{}), segment.Assignment{MaxRecords: 1})
}

func TestAConsumerThatIsReusedForAnotherOutputIsKnownByItsCommits(t *testing.T) {
	t.Parallel()
	old := newSite(t, kt.Start(t).NewTopic(2))
	old.Produce(10, 0, 1)
	p, current := kt.NewProcess(t), newSite(t, old.Topic)
	for _, s := range []*site{old, current} {
		s.mustRun(s.builder(p.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	}
	_, err := old.drain(segment.Config{}, pool.ConsumerConfig{})
	kt.Says(t, err, old.dir, "the output with ID")
	current.mustDrain(segment.Config{})
}

func TestAMemberThatIsNoBuilderIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(10, 0, 1)
	var log kt.Log
	defer s.keepStoring(kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{}))()
	s.Client(kgo.ClientID("billing"), kgo.ConsumerGroup(s.Key.Group), kgo.ConsumeTopics(s.Key.Topic), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(50*time.Millisecond))
	log.Await(t, "client_id=billing")
}
