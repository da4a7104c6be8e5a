package lease_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func resumeAt(next int64) pool.Option {
	return pool.Resume(func(context.Context, int32) (int64, bool, error) { return next, true, nil })
}

func isBeyondTen(t *testing.T, err error, offset int64) {
	t.Helper()
	const logEnd = 10
	if got, ok := errors.AsType[*lease.OutOfRangeError](err); !ok || got.Offset != offset || got.LogEnd != logEnd || got.Claim == nil {
		t.Fatalf("got %v, want an OutOfRangeError for %d in a log that ends at %d", err, offset, logEnd)
	}
}

func TestAnOffsetThatTheLogNeverHadIsNotCommitted(t *testing.T) {
	t.Parallel()
	for name, jump := range map[string]func(*testing.T, *kt.Process, pool.Key){
		"Seek": func(t *testing.T, p *kt.Process, key pool.Key) {
			l := p.Lease(key)
			isBeyondTen(t, kt.Claims(t, l, 1)[0].Seek(t.Context(), 50), 50)
			_ = outOfRange(t, l, 50, 0, 10)
		},
		"Resume and Poll": func(t *testing.T, p *kt.Process, key pool.Key) {
			_ = outOfRange(t, p.Lease(key, resumeAt(50)), 50, 0, 10)
		},
		"Resume and Commit": func(t *testing.T, p *kt.Process, key pool.Key) {
			l := p.Lease(key, resumeAt(50))
			kt.Claims(t, l, 1)
			isBeyondTen(t, l.Commit(t.Context()), 50)
		},
		"Resume alone": func(t *testing.T, p *kt.Process, key pool.Key) { kt.Claims(t, p.Lease(key, resumeAt(50)), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
			topic.Produce(10, 0)
			p := journaled(t, dir)
			l := p.Lease(topic.Key)
			finish(t, l, 8)
			l.Release()
			jump(t, p, topic.Key)
			kt.Must(t, p.Close(kt.Context(t)))
			kt.Equal(t, "the commit, of the mark from before", topic.Committed(0), 8)

			topic.Produce(50, 0)
			kt.Equal(t, "the next offset", kt.NextOffset(t, journaled(t, dir).Lease(topic.Key)), 8)
		})
	}
}

func TestASeekPastTheLastStableOffsetIsInsideTheLog(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Begin(5, 0)
	kt.Must(t, kt.Claims(t, kt.NewProcess(t).Lease(topic.Key), 1)[0].Seek(kt.Context(t), 5))
	kt.Equal(t, "the commit", topic.Committed(0), 5)
}

func TestAGroupsRefusalDoesNotOutliveItsCause(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	p := kt.NewProcess(t)
	l := p.Lease(topic.Key)
	kt.Claims(t, l, 1)
	l.Release()
	topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.GroupAuthorizationFailed, Count: 1})
	kt.Await(t, func() error { return kt.Want("assignments", p.Stats().Rebalances, 2) })
	topic.Produce(1, 0)
	kt.Equal(t, "the next offset", kt.NextOffset(t, p.Lease(topic.Key)), 0)
}

func TestAFetchsRefusalIsReportedOnlyWhileItsCauseLasts(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	topic.Produce(1, 0)
	p := kt.NewProcess(t, kgo.FetchMaxWait(20*time.Millisecond))
	l := p.Lease(topic.Key)
	finish(t, l, 1)
	l.Release()
	refuse := kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic.Key.Topic, Err: kerr.TopicAuthorizationFailed, Count: 1}
	fault := topic.Fake.Fault(refuse)
	kt.Await(t, func() error { return kt.Want("refusals", fault.Hits(), 1) })
	topic.Produce(1, 0)
	l = p.Lease(topic.Key)
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 1)

	refuse.Count = -1
	topic.Fake.Fault(refuse)
	kt.Is(t, pollUntilError(t, l), kerr.TopicAuthorizationFailed, "partition 0", "offset 2")
}

// A throttles hook counts the answers that told a client to wait.
type throttles struct{ atomic.Int32 }

func (h *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { h.Add(1) }

func TestAFetchQuotaHoldsUpNeitherCommitsNorHeartbeats(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.StartFake(t, kfake.NumBrokers(1)).NewTopic(1)
	topic.Produce(10, 0)
	var throttled throttles
	p := kt.NewProcess(t, kgo.WithHooks(&throttled), kgo.FetchMaxWait(10*time.Millisecond))
	l := p.Lease(topic.Key)
	finish(t, l, 10)
	topic.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ThrottleMillis = int32(2 * kt.Patience / time.Millisecond)
		return resp, nil, true
	})
	kt.Await(t, func() error { return kt.Want("throttled", throttled.Load() > 0, true) })

	beats := p.Wire.Count(kmsg.Heartbeat)
	kt.Await(t, func() error { return kt.Want("heartbeats go on", p.Wire.Count(kmsg.Heartbeat) > beats+3, true) })
	kt.Must(t, l.Commit(ctx))
	kt.Equal(t, "the lag", lagOf(t, l)[0], lease.PartitionLag{Marked: 10, Position: 10, End: 10})
}

func TestOneRefusalOfAnOffsetThatTheLogHasIsNotBelieved(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	topic.Produce(20, 0)
	topic.SetCommit(0, 10)
	fault := topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic.Key.Topic, Partitions: []int32{0}, Err: kerr.OffsetOutOfRange, Count: 1})
	kt.Equal(t, "the next offset", kt.NextOffset(t, kt.NewProcess(t, longPoll()).Lease(topic.Key)), 10)
	kt.Equal(t, "refusals", fault.Hits(), 1)
}

func TestAPartitionWithNoLeaderDoesNotKeepTheOthersFromStarting(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]lease.Start{"Latest": lease.Latest(), "At": lease.At(time.Now().Add(time.Hour))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.StartFake(t).NewTopic(2)
			topic.Send(&kgo.Record{Partition: 0, Timestamp: time.Now().Add(-time.Hour)}, &kgo.Record{Partition: 1, Timestamp: time.Now().Add(-time.Hour)})
			var log kt.Log
			p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{Start: start, Options: []kgo.Opt{kgo.MetadataMinAge(50 * time.Millisecond)}})
			p.Wire.AmendMetadata(func(resp *kmsg.MetadataResponse) {
				for _, t := range resp.Topics {
					for i := range t.Partitions {
						if t.Partitions[i].Partition == 1 {
							t.Partitions[i].Leader, t.Partitions[i].ErrorCode = -1, kerr.LeaderNotAvailable.Code
						}
					}
				}
			})
			l := p.Lease(topic.Key)
			topic.Produce(1, 0)
			kt.Equal(t, "the first offset of the partition that has a leader", kt.NextOffset(t, l), 1)
			late := pollAside(t, l)
			log.Await(t, "no leader for partitions [1]")

			topic.Send(&kgo.Record{Partition: 1, Timestamp: time.Now().Add(61 * time.Minute)})
			p.Wire.Heal()
			got := <-late
			kt.Must(t, got.err)
			kt.Equal(t, "the other's first record", [2]int64{int64(got.Claim.Partition()), got.Records[0].Offset}, [2]int64{1, 1})
		})
	}
}

func TestAnOpeningThatRunsOutOfTimeStillNamesWhatAnEarlierTryFound(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t)
	topic.Key.Topic += "-missing"
	p.Wire.AmendMetadata(func(resp *kmsg.MetadataResponse) {
		if len(resp.Topics) > 0 { // The first try gets its answer, and no later one does.
			p.Wire.Silence()
		}
	})
	_, err := p.Acquire(kt.Context(t), topic.Key)
	kt.Says(t, err, "does not exist")
}

func TestAnAdvertisedAddressWhereNothingListensIsNamed(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	port := kt.DeadAddr(t).Port
	p := kt.NewProcess(t)
	p.Wire.AmendMetadata(func(resp *kmsg.MetadataResponse) {
		for i := range resp.Brokers {
			resp.Brokers[i].Port = int32(port)
		}
	})
	_, err := p.Acquire(ctx, topic.Key)
	kt.Says(t, err, "advertised.listeners", "127.0.0.1:"+strconv.Itoa(port))
}

func TestATopicThatGainsAnIDInAnUpgradeIsTheSameTopic(t *testing.T) {
	t.Parallel()
	ctx, topic, dir := kt.Context(t), kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(30, 0)
	p := journaled(t, dir)
	withoutID := func(resp *kmsg.MetadataResponse) {
		for i := range resp.Topics {
			resp.Topics[i].TopicID = [16]byte{}
		}
	}
	p.Wire.AmendMetadata(withoutID)
	p.Wire.RefuseCommits()
	l := p.Lease(topic.Key)
	kt.Equal(t, "the ID", l.TopicID(), "")
	finish(t, l, 10)
	kt.Is(t, p.Close(ctx), lease.ErrCommitPending)

	p = journaled(t, dir)
	l = p.Lease(topic.Key)
	kt.Equal(t, "the next offset, from the journal", kt.NextOffset(t, l), 10)
	kt.Must(t, p.Close(ctx))

	p = kt.NewProcess(t)
	p.Wire.AmendMetadata(withoutID)
	l = p.Lease(topic.Key)
	finish(t, l, 10)
	p.Wire.Heal()
	kt.Claims(t, l, 1)
	finish(t, l, 10)
	kt.Must(t, l.Commit(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), 30)
}

func TestADamagedBatchIsNamedByItsOffset(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	topic.Produce(10, 0)
	topic.SetCommit(0, 7)
	topic.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.KeepControl()
		batch := kmsg.RecordBatch{FirstOffset: 7, Length: 49, Magic: 2, CRC: 1}
		resp := request.ResponseKind().(*kmsg.FetchResponse)
		for _, asked := range request.(*kmsg.FetchRequest).Topics {
			p := kmsg.NewFetchResponseTopicPartition()
			p.RecordBatches = batch.AppendTo(nil)
			resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}})
		}
		return resp, nil, true
	})
	kt.Says(t, pollUntilError(t, kt.NewProcess(t).Lease(topic.Key)), "partition 0", "at offset 7", "crc", "Seek past it")
}

func TestAnAssignorMismatchNamesTheWayOut(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	kt.Claims(t, kt.NewProcess(t, kgo.Balancers(kgo.RangeBalancer())).Lease(topic.Key), 1)
	kt.Says(t, pollUntilError(t, kt.NewProcess(t).Lease(topic.Key)), "no assignor in common", "partition.assignment.strategy", "another group")
}
