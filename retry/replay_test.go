package retry_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

// tryReplay uses a process of its own, whose consumers would begin at the end.
func (s source) tryReplay(cfg retry.ReplayConfig, opts ...kgo.Opt) (retry.ReplayResult, error) {
	if cfg.Cluster = s.Addrs; cfg.Topic == "" {
		cfg.Topic = s.name("dlt")
	}
	p := kt.NewProcessWith(s.t, pool.Config{}, pool.ConsumerConfig{Start: lease.Latest(), Options: opts})
	return retry.Replay(kt.Context(s.t), p.Pool, cfg)
}

func (s source) replay(cfg retry.ReplayConfig, opts ...kgo.Opt) retry.ReplayResult {
	s.t.Helper()
	result, err := s.tryReplay(cfg, opts...)
	kt.Must(s.t, err)
	return result
}

func summary(r retry.ReplayResult) string {
	return fmt.Sprintf("%d replayed, %d skipped, more %v", r.Replayed, r.Skipped, r.More)
}

// bury leaves n dead letters from each of the partitions, and returns the stopped member that failed them.
func (s source) bury(n int, partitions ...int32) *member {
	s.t.Helper()
	s.Produce(n, partitions...)
	m := s.run(retry.Config{}, reject)
	for _, p := range partitions {
		m.awaitMark(s.Key.Topic, p, int64(n))
	}
	m.stop()
	return m
}

func TestReplayReachesOnlyTheGroupThatFailedTheRecord(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(3, 0)
	other := s.Key
	other.Group += "-other"
	cfg := retry.Config{Attempts: 1, DeadLetterTopic: s.Key.Topic + "-shared"}
	a := s.run(cfg, failing("0/0", "0/2"))
	b := newMember(t, pool.Config{}, pool.ConsumerConfig{}).run(other, cfg, failing("0/1"))
	for _, m := range []*member{a, b} {
		m.awaitMark(s.Key.Topic, 0, 3)
		m.stop()
		m.run(m.key, cfg, succeed)
	}

	result := s.replay(retry.ReplayConfig{Topic: cfg.DeadLetterTopic})
	kt.Equal(t, "the groups", fmt.Sprint(result.Groups), fmt.Sprint(map[string]int64{s.Key.Group: 2, other.Group: 1}))
	last := a.awaitCalls("", 5)[4]
	b.awaitCalls("", 4)
	kt.Equal(t, "the first group's calls", a.values(""), "0/0 0/1 0/2 0/0 0/2")
	kt.Equal(t, "the second group's calls", b.values(""), "0/0 0/1 0/2 0/1")
	kt.Equal(t, "the replayed record's place", fmt.Sprint(last.Topic, last.Offset), fmt.Sprint(s.Key.Topic, 2))
	kt.Equal(t, "the source's end", s.HighWatermark(0), 3)
}

func TestADryRunAndALimitLoseNothingAndNoReplayRepeatsAnother(t *testing.T) {
	s := newSource(t, 3)
	m := s.bury(3, 0, 2)
	for _, step := range []struct {
		cfg     retry.ReplayConfig
		want    string
		written int
	}{
		{retry.ReplayConfig{DryRun: true}, "6 replayed, 0 skipped, more false", 0},
		{retry.ReplayConfig{DryRun: true, Limit: 4}, "4 replayed, 0 skipped, more true", 0},
		{retry.ReplayConfig{Limit: 2}, "2 replayed, 0 skipped, more true", 2},
		{retry.ReplayConfig{Limit: 4}, "4 replayed, 0 skipped, more false", 6},
		{retry.ReplayConfig{}, "0 replayed, 0 skipped, more false", 6},
	} {
		kt.Equal(t, fmt.Sprintf("%+v", step.cfg), summary(s.replay(step.cfg)), step.want)
		s.read(s.name("replay"), step.written)
	}
	m.run(s.Key, retry.Config{}, succeed).awaitCalls("", 12)
	kt.Equal(t, "the calls", m.values("0/")+" "+m.values("2/"), "0/0 0/1 0/2 0/0 0/1 0/2 2/0 2/1 2/2 2/0 2/1 2/2")
}

func TestAReplayWhosePlaceKafkaHasForgottenRepeatsNothingUnlessToldTo(t *testing.T) {
	s := newSource(t, 1)
	s.create(s.name("dlt"))
	s.put(s.name("dlt"), record("another program's")) // A refusal must not commit past it.
	s.bury(3, 0)
	s.replay(retry.ReplayConfig{})
	deleted, err := s.Admin.DeleteGroup(kt.Context(t), "klease-replay/"+s.name("dlt"))
	kt.Must(t, errors.Join(err, deleted.Err))
	for _, cfg := range []retry.ReplayConfig{{DryRun: true}, {}, {}} {
		_, err = s.tryReplay(cfg)
		kt.Says(t, err, "handled twice", "--again")
	}
	s.read(s.name("replay"), 3)
	kt.Equal(t, "with Again", s.replay(retry.ReplayConfig{Again: true}).Replayed, 3)
	kt.Equal(t, "with Again and a place", s.replay(retry.ReplayConfig{Again: true}).Replayed, 0)
}

// onAnswer is told of each answer before the client is.
type onAnswer func(kmsg.Key)

func (h onAnswer) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) { h(kmsg.Key(key)) }

func TestReplayStopsAtTheEndAsOfItsStart(t *testing.T) {
	s := newSource(t, 1)
	s.bury(2, 0)
	late := s.read(s.name("dlt"), 2)[0]

	// The late one comes after the end is noted and before the group is joined, so one fetch gets all three.
	noted, note := context.WithCancel(kt.Context(t))
	defer note()
	var once sync.Once
	addLate := kgo.WithHooks(onAnswer(func(key kmsg.Key) {
		if key == kmsg.ListOffsets {
			note()
		}
		if key == kmsg.JoinGroup {
			<-noted.Done()
			once.Do(func() { s.put(late.Topic, &kgo.Record{Value: late.Value, Headers: late.Headers}) })
		}
	}))
	kt.Equal(t, "the first replay", s.replay(retry.ReplayConfig{}, addLate).Replayed, 2)
	kt.Equal(t, "the second replay", s.replay(retry.ReplayConfig{}).Replayed, 1)
}

func TestAReplayedRecordGetsAllItsAttemptsAndKeepsItsOrigin(t *testing.T) {
	s := newSource(t, 1)
	s.Produce(2, 0)
	m := s.run(retry.Config{Attempts: 2}, failing("0/1"))
	for round := 1; round <= 2; round++ {
		m.awaitLog("will try again in place", round)
		m.advance(time.Second)
		dead := s.read(s.name("dlt"), round)[round-1]
		kt.Equal(t, "the offset", header(t, dead, "kafka_original-offset"), int64Bytes(1))
		m.awaitCalls("0/1", 2*round)
		kt.Equal(t, "replayed", s.replay(retry.ReplayConfig{}).Replayed, 1)
	}
}

func TestReplayGetsPastStrangersMarkersAndRetention(t *testing.T) {
	s := newSource(t, 1)
	s.bury(4, 0)
	s.replay(retry.ReplayConfig{Limit: 1})
	var below kadm.Offsets
	below.AddOffset(s.name("dlt"), 0, 3, -1)
	_, err := s.Admin.DeleteRecords(kt.Context(t), below)
	kt.Must(t, err)
	txn := s.Client(kgo.TransactionalID(s.Key.Group), kgo.DefaultProduceTopic(s.name("dlt")))
	kt.Must(t, txn.BeginTransaction())
	kt.Must(t, txn.ProduceSync(kt.Context(t), record("a stranger's", "kafka_original-topic", s.Key.Topic)).FirstErr())
	kt.Must(t, txn.EndTransaction(kt.Context(t), kgo.TryCommit))
	kt.Await(t, func() error {
		ends, _ := s.Admin.ListCommittedOffsets(kt.Context(t), s.name("dlt"))
		return kt.Want("the stable end", ends[s.name("dlt")][0].Offset, 6)
	})
	kt.Equal(t, "the result", summary(s.replay(retry.ReplayConfig{})), "1 replayed, 1 skipped, more false")
	kt.Equal(t, "the next result", summary(s.replay(retry.ReplayConfig{})), "0 replayed, 0 skipped, more false")
}

func TestAReplayThatFailsLeavesTheRestForTheNext(t *testing.T) {
	t.Parallel()
	s := sourceOn(t, kt.StartFake(t), 1)
	s.bury(3, 0)
	writes := map[kmsg.Request]bool{} // kfake may ask more than once about one request.
	second := func(req kmsg.Request) bool { writes[req] = true; return len(writes) == 2 }
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, When: second})
	result, err := s.tryReplay(retry.ReplayConfig{})
	kt.Is(t, err, kerr.TopicAuthorizationFailed, s.name("replay"))
	kt.Equal(t, "replayed before the error", result.Replayed, 1)
	kt.Equal(t, "replayed after it", s.replay(retry.ReplayConfig{}).Replayed, 2)
	s.read(s.name("replay"), 3)
}

func TestAReplayThatCannotCommitSaysSo(t *testing.T) {
	s := newSource(t, 1)
	s.bury(1, 0)
	p := kt.NewProcess(t)
	s.refuseCommits(p.Wire)
	_, err := retry.Replay(kt.Context(t), p.Pool, retry.ReplayConfig{Topic: s.name("dlt"), Cluster: s.Addrs})
	kt.Is(t, err, lease.ErrCommitPending, "may repeat")
}

func TestReplayNamesWhatIsInItsWay(t *testing.T) {
	s := newSource(t, 2)
	_, err := s.tryReplay(retry.ReplayConfig{Limit: -1})
	kt.Says(t, err, "Limit")
	_, err = s.tryReplay(retry.ReplayConfig{})
	kt.Says(t, err, s.name("dlt"), "does not exist")

	s.Send(record("v", "kafka_original-topic", s.Key.Topic, "klease_group", s.Key.Group))
	_, err = s.tryReplay(retry.ReplayConfig{Topic: s.Key.Topic, DryRun: true})
	kt.Is(t, err, kerr.UnknownTopicOrPartition, s.name("replay"))

	kt.Claims(t, kt.NewProcess(t).Lease(pool.Key{Topic: s.Key.Topic, Group: "klease-replay/" + s.Key.Topic, Cluster: s.Addrs}), 2)
	_, err = s.tryReplay(retry.ReplayConfig{Topic: s.Key.Topic})
	kt.Says(t, err, "another replay")
}
