package pool_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const valueBytes = 10_000

// undelivered follows the records that have been unpacked and not polled.
type undelivered struct{ now, most atomic.Int64 }

func (u *undelivered) OnFetchRecordBuffered(r *kgo.Record) {
	for n := u.now.Add(int64(len(r.Value))); ; {
		if most := u.most.Load(); n <= most || u.most.CompareAndSwap(most, n) {
			return
		}
	}
}

func (u *undelivered) OnFetchRecordUnbuffered(r *kgo.Record, _ bool) { u.now.Add(-int64(len(r.Value))) }

// fill gives each partition batches of 25 records. The first batches do not compress, and the rest are zeros.
func fill(t *testing.T, topic *kt.Topic, codec kgo.CompressionCodec, partitions, noisy, batches int) (records int) {
	producer, noise := topic.Client(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(time.Second)), rand.NewChaCha8([32]byte{})
	for n := range batches {
		var batch []*kgo.Record
		for i := range 25 * partitions {
			r := &kgo.Record{Topic: topic.Key.Topic, Partition: int32(i % partitions), Value: make([]byte, valueBytes)}
			if n < noisy {
				_, _ = noise.Read(r.Value) // It cannot fail.
			}
			batch = append(batch, r)
		}
		kt.Must(t, producer.ProduceSync(kt.Context(t), batch...).FirstErr())
	}
	return 25 * partitions * batches
}

func drain(t *testing.T, l *lease.Lease, records int) {
	ctx, next := kt.Context(t), map[int32]int64{}
	for records > 0 {
		b, err := l.Poll(ctx, 0)
		if err != nil || b.Records[0].Offset != next[b.Claim.Partition()] {
			t.Errorf("got a batch from %d, with the error %v; want one from %v", b.Start, err, next)
			return
		}
		records, next[b.Claim.Partition()] = records-len(b.Records), b.Next
	}
}

func TestMaxFetchMemoryHoldsHoweverRecordsCompressAndHoweverManyConsumersThereAre(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	for name, c := range map[string]struct {
		codec                                 kgo.CompressionCodec
		consumers, partitions, noisy, batches int
	}{
		"zeros":             {kgo.ZstdCompression(), 1, 4, 0, 40},
		"zeros after noise": {kgo.ZstdCompression(), 1, 4, 4, 40},
		"many consumers":    {kgo.NoCompression(), 40, 1, 0, 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.Start(t).NewTopic(c.partitions)
			records := fill(t, topic, c.codec, c.partitions, c.noisy, c.batches)
			var held undelivered
			p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: limit}, pool.ConsumerConfig{Options: []kgo.Opt{longPoll(), kgo.WithHooks(&held)}})
			var leases []*lease.Lease
			for i := range c.consumers {
				leases = append(leases, p.Lease(inGroup(topic.Key, fmt.Sprint(i)), pool.AllPartitions()))
			}
			var wg sync.WaitGroup
			for _, l := range leases {
				wg.Go(func() {
					defer l.Release()
					drain(t, l, records)
				})
			}
			wg.Wait()
			if most := held.most.Load(); most > limit {
				t.Errorf("%d MiB were held at once, under a limit of %d", most>>20, limit>>20)
			}
		})
	}
}

func longPoll() kgo.Opt { return kgo.FetchMaxWait(2 * kt.Patience) }

func TestRecordsThatNobodyPollsKeepNoOtherConsumerWaitingForGood(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	records := fill(t, topic, kgo.NoCompression(), 1, 0, 8)
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: 1}, pool.ConsumerConfig{})
	idle, stuck := p.Lease(inGroup(topic.Key, "idle")), p.Lease(inGroup(topic.Key, "stuck"))
	kt.Read(t, idle, 1)
	idle.Release()
	kt.Read(t, stuck, 1)
	kt.Read(t, p.Lease(topic.Key), records)

	kt.Must(t, stuck.Rewind())
	kt.Equal(t, "the next offset", kt.NextOffset(t, stuck), 0)
}

func TestOnlyOneBatchExceedsMaxFetchMemoryHoweverManyBrokersAndConsumersHaveOne(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	const limit, large, partitions = 1 << 20, 3 << 20, 6
	topic := kt.StartFake(t).NewTopic(partitions)
	producer := topic.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2*large))
	for id := range int32(partitions) {
		kt.Must(t, topic.Fake.MoveTopicPartition(topic.Key.Topic, id, id%3))
		for range 3 {
			kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: topic.Key.Topic, Partition: id, Value: make([]byte, large)}).FirstErr())
		}
	}
	var held undelivered
	p := kt.NewProcessApart(t, pool.Config{MaxFetchMemory: limit}, kgo.WithHooks(&held))
	var wg sync.WaitGroup
	for i := range 4 {
		l := p.Lease(inGroup(topic.Key, fmt.Sprint(i)), pool.AllPartitions())
		wg.Go(func() {
			defer l.Release()
			drain(t, l, 3*partitions)
		})
	}
	wg.Wait()
	kt.Equal(t, "the most that was held", held.most.Load(), large)
}

func TestIdleConsumersGiveTheirRecordsUpToOneThatPolls(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	topic := kt.Start(t).NewTopic(1)
	records := fill(t, topic, kgo.ZstdCompression(), 1, 0, 8)
	var held undelivered
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: limit}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.WithHooks(&held)}})
	const idle = 6
	for i := range idle {
		l := p.Lease(inGroup(topic.Key, fmt.Sprint(i)), pool.AllPartitions())
		finished := kt.Read(t, l, 1)
		kt.Must(t, finished[0].Mark())
		l.Release()
	}
	drain(t, p.Lease(topic.Key), records)
	kt.Equal(t, "where one of them goes on", kt.NextOffset(t, p.Lease(inGroup(topic.Key, "0"), pool.AllPartitions())), 1)
	if most := held.most.Load(); most > limit {
		t.Errorf("%d KiB were held at once, under a limit of %d", most>>10, limit>>10)
	}
	kt.Must(t, p.Close(kt.Context(t)))
	kt.Await(t, func() error { return kt.Want("bytes that the hooks still take to be buffered", held.now.Load(), 0) })
}
