package lease_test

import (
	"encoding/binary"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// stageOneRecord returns brokers that are not serving yet.
func stageOneRecord(t *testing.T, padding int) (*stagedBrokers, lease.Key, *stagedLog) {
	s := newStagedBrokers(t, 2)
	key, logs := s.addTopic(1)
	logs[0].write(padding, kgo.NoCompression())
	logs[0].show(1)
	return s, key, logs[0]
}

func TestAFetchErrorThatLastsIsReported(t *testing.T) {
	t.Parallel()
	for _, code := range lastingCodes {
		t.Run(code.Message, func(t *testing.T) {
			t.Parallel()
			s, key, _ := stageOneRecord(t, 0)
			s.alter = func(_ stagedAsk, p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = code.Code }
			s.serve()
			kt.Is(t, pollUntilError(t, kt.NewProcess(t).Lease(key, pool.AllPartitions())), code, "partition 0", key.Topic)
		})
	}
}

func TestAFollowerThatFailsOrStandsStillIsLeftForTheLeader(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code      int16
		followFor time.Duration
	}{
		"out of range": {kerr.OffsetOutOfRange.Code, time.Hour},
		"no replica":   {kerr.NotLeaderForPartition.Code, time.Hour},
		"no records":   {0, 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, key, log := stageOneRecord(t, 0)
			followed := false
			s.alter = func(at stagedAsk, p *kmsg.FetchResponseTopicPartition) {
				if at.broker != log.leader {
					followed, p.ErrorCode, p.LastStableOffset, p.HighWatermark = true, c.code, 0, 0
				} else if !followed {
					p.PreferredReadReplica = 1 - log.leader
				}
			}
			s.serve()
			p := kt.NewProcess(t, kgo.Rack("rack"), kgo.RecheckPreferredReplicaInterval(c.followFor), kgo.FetchMaxWait(50*time.Millisecond))
			kt.Equal(t, "the offset", kt.NextOffset(t, p.Lease(key, pool.AllPartitions())), 0)
		})
	}
}

func TestABatchThatNeverComesWholeIsReported(t *testing.T) {
	t.Parallel()
	s, key, log := stageOneRecord(t, 0)
	binary.BigEndian.PutUint32(log.batches[0].raw[8:], math.MaxInt32)
	s.serve()
	kt.Says(t, pollUntilError(t, kt.NewProcess(t).Lease(key, pool.AllPartitions())), "only part of a batch", "offset 0", "FetchMaxPartitionBytes")
}

// Kafka before 0.10.1 cuts off even the first batch.
func TestABatchThatWasCutOffIsAskedForInALargerFetch(t *testing.T) {
	t.Parallel()
	s, key, _ := stageOneRecord(t, 3<<20)
	var asked int
	s.alter = func(at stagedAsk, _ *kmsg.FetchResponseTopicPartition) { asked = int(at.PartitionMaxBytes) }
	s.finish = func(resp *kmsg.FetchResponse) error {
		p := &resp.Topics[0].Partitions[0]
		p.RecordBatches = p.RecordBatches[:min(asked, len(p.RecordBatches))]
		return nil
	}
	s.serve()
	kt.Equal(t, "the offset", kt.NextOffset(t, kt.NewProcess(t).Lease(key, pool.AllPartitions())), 0)
}

func TestTheEmptyAnswerUnderAQuotaIsNotTakenForTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	s, key, _ := stageOneRecord(t, 0)
	throttled := false
	s.finish = func(resp *kmsg.FetchResponse) error {
		if !throttled {
			throttled, resp.ThrottleMillis, resp.Topics = true, 1, nil
		}
		return nil
	}
	s.serve()
	l := kt.NewProcess(t, longPoll(), kgo.FetchMinBytes(1<<20)).Lease(key, pool.AllPartitions())
	kt.Equal(t, "the offset", kt.NextOffset(t, l), 0)
}

func TestAPartitionWhoseEveryBatchFillsTheMemoryLeavesAnotherItsTurn(t *testing.T) {
	t.Parallel()
	const limit, rounds = 64 << 10, 200
	s := newStagedBrokers(t, 1)
	key, logs := s.addTopic(2)
	for _, log := range logs {
		for range rounds {
			log.write(limit, kgo.ZstdCompression())
		}
	}
	// Once both are asked for in one long poll, every fetch finds one more batch in each.
	begun := false
	s.alter = func(at stagedAsk, p *kmsg.FetchResponseTopicPartition) {
		if begun && at.FetchOffset == p.HighWatermark {
			at.log.show(1)
			p.LastStableOffset, p.HighWatermark = at.log.ends(at.log.shown)
		}
	}
	s.finish = func(resp *kmsg.FetchResponse) error {
		begun = begun || len(resp.Topics[0].Partitions) == len(logs)
		return nil
	}
	s.serve()
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: limit}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.FetchMaxWait(50 * time.Millisecond)}})
	l := p.Lease(key, pool.AllPartitions())
	var got [2]int
	for min(got[0], got[1]) < 10 {
		if got[kt.Read(t, l, 1)[0].Claim.Partition()]++; max(got[0], got[1]) == rounds {
			t.Fatalf("the partitions have had %v batches", got)
		}
	}
}

func TestAHolderThatStopsPollingHoldsUpNoOtherKeyAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newStagedBrokers(t, 1)
	holder := func() *checkedHolder {
		key, logs := s.addTopic(1)
		for range 3 { // Any of these batches takes all of the memory.
			log := logs[0]
			records := make([]kmsg.Record, 5)
			for i := range records {
				records[i] = kmsg.Record{OffsetDelta: int32(i), Value: log.value(log.end+int64(i), 1<<10)}
				log.committed = append(log.committed, stagedRecord{log.end + int64(i), records[i].Value})
			}
			log.encode(len(records), noProducer, 0, kgo.NoCompression(), records)
			log.show(1)
		}
		return newCheckedHolder(key, logs, 0, 1)
	}
	stuck, other := holder(), holder()
	s.serve()
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: 4 << 10}, pool.ConsumerConfig{Options: []kgo.Opt{longPoll()}})
	l := p.Lease(stuck.key, pool.AllPartitions())
	first := kt.Read(t, l, 2)[0]
	kt.Must(t, stuck.check(first))

	kt.Must(t, other.run(kt.Context(t), p))
	kt.Must(t, stuck.hold(kt.Context(t), l))
	kt.Equal(t, "the claim", stuck.claims[0], first.Claim)
}

// It measures the heap, so it does not run beside other tests.
func TestUnderMaxFetchMemoryARecordKeepsNoAbortedBatchInMemory(t *testing.T) {
	const records, abortedBytes, producer = 100, 200 << 10, 1
	s := newStagedBrokers(t, 1)
	key, logs := s.addTopic(1)
	log := logs[0]
	for range records {
		log.encode(1, producer, transactionalBatch, kgo.NoCompression(), []kmsg.Record{{Value: make([]byte, abortedBytes)}})
		log.write(0, kgo.NoCompression())
	}
	log.conclude(stagedTransaction{producer: producer, aborted: true})
	log.show(len(log.batches))
	s.serve()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	l := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: 2 << 20}, pool.ConsumerConfig{}).Lease(key, pool.AllPartitions())
	before := heap()
	kept := kt.Read(t, l, records)
	if grown := heap() - before; grown > records*abortedBytes/2 {
		t.Errorf("%d records of a few bytes take %d MiB", records, grown>>20)
	}
	runtime.KeepAlive(kept)
}
