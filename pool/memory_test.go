package pool_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const valueBytes = 10_000

// undelivered follows the records that franz-go has unpacked and no Poll has returned.
type undelivered struct{ now, most atomic.Int64 }

func (u *undelivered) OnFetchRecordBuffered(r *kgo.Record) {
	if n := u.now.Add(int64(len(r.Value))); n > u.most.Load() {
		u.most.Store(n)
	}
}

func (u *undelivered) OnFetchRecordUnbuffered(r *kgo.Record, polled bool) {
	if !polled {
		u.now.Add(-int64(len(r.Value)))
	}
}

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

func (u *undelivered) drain(t *testing.T, l *lease.Lease, records int) {
	ctx, next := kt.Context(t), map[int32]int64{}
	for records > 0 {
		b, err := l.Poll(ctx, 0)
		if err != nil || b.Records[0].Offset != next[b.Claim.Partition()] {
			t.Errorf("got a batch from %d, with the error %v; want one from %v", b.Start, err, next)
			return
		}
		u.now.Add(-valueBytes * int64(len(b.Records)))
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
					held.drain(t, l, records)
				})
			}
			wg.Wait()
			if most := held.most.Load(); most > 3*limit { // Twice the limit when the records change their kind, and a few batches.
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

	// Its next answer has been waiting in the socket.
	kt.Must(t, stuck.Rewind())
	kt.Equal(t, "the next offset", kt.NextOffset(t, stuck), 0)
}

func TestMaxFetchMemoryWorksOverTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // Only for its certificate.
	defer web.Close()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}))
	kt.Must(t, err)
	t.Cleanup(broker.Close)
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	secure := kgo.DialTLSConfig(&tls.Config{RootCAs: roots})
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), secure, kgo.ProducerBatchCompression(kgo.NoCompression()))
	kt.Must(t, err)
	defer producer.Close()
	kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: "t", Value: make([]byte, valueBytes)}).FirstErr())

	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: 1 << 20, Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
		return pool.ConsumerConfig{Options: []kgo.Opt{secure}}, nil
	}}, pool.ConsumerConfig{})
	kt.Equal(t, "the next offset", kt.NextOffset(t, p.Lease(pool.Key{Topic: "t", Group: "g", Cluster: broker.ListenAddrs()[0]})), 0)
}

func TestOneBrokersLargeBatchKeepsNoOtherBrokersOut(t *testing.T) {
	t.Parallel()
	const limit, large = 4 << 20, 5 << 20
	topic := kt.StartFake(t, kfake.NumBrokers(2)).NewTopic(2)
	for id := range int32(2) {
		kt.Must(t, topic.Fake.MoveTopicPartition(topic.Key.Topic, id, id))
	}
	topic.Produce(1, 0, 1)
	var held undelivered
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: limit}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.WithHooks(&held)}})
	kt.Read(t, p.Lease(topic.Key), 2)

	// The holder is slow: it does not poll again.
	producer := topic.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2*large))
	for id := range int32(2) {
		kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: topic.Key.Topic, Partition: id, Value: make([]byte, large)}).FirstErr())
		kt.Await(t, func() error { return kt.Want("the large batches fetched", held.now.Load()/large, int64(id+1)) })
	}
}

// lateAnswer keeps the answer with a partition's second record from being polled, once it is unpacked.
type lateAnswer struct {
	partition     int32
	reached, goOn chan struct{}
}

func (a lateAnswer) OnFetchRecordBuffered(r *kgo.Record) {
	if r.Partition == a.partition && r.Offset == 1 {
		close(a.reached)
		<-a.goOn
	}
}

func TestMaxFetchMemoryHoldsWhenAPollComesBetweenTwoBrokersAnswers(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	topic := kt.StartFake(t, kfake.NumBrokers(2)).NewTopic(2)
	for id := range int32(2) {
		kt.Must(t, topic.Fake.MoveTopicPartition(topic.Key.Topic, id, id))
	}
	topic.Produce(1, 0, 1)
	large, small := lateAnswer{0, make(chan struct{}), make(chan struct{})}, lateAnswer{1, make(chan struct{}), make(chan struct{})}
	defer close(large.goOn)
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: limit}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.WithHooks(large, small)}})
	l := p.Lease(topic.Key)
	kt.Read(t, l, 2)

	producer := topic.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	produce := func(partition int32, bytes int) {
		kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: topic.Key.Topic, Partition: partition, Value: make([]byte, bytes)}).FirstErr())
	}
	produce(small.partition, 1)
	<-small.reached
	const batchBytes = limit / 8
	produce(large.partition, batchBytes)
	<-large.reached
	for range 40 {
		produce(small.partition, batchBytes)
	}
	close(small.goOn)
	kt.Read(t, l, 1)

	b, err := l.Poll(kt.Context(t), 0)
	kt.Must(t, err)
	if got := len(b.Records) * batchBytes; got > 2*limit {
		t.Errorf("one answer was unpacked to %d MiB, under a limit of %d", got>>20, limit>>20)
	}
}

// heldUp stops a poll as franz-go hands over its records.
type heldUp struct{ reached, goOn chan struct{} }

func (h heldUp) OnFetchRecordUnbuffered(_ *kgo.Record, polled bool) {
	if polled {
		close(h.reached)
		<-h.goOn
	}
}

func TestAPollMayOutliveTheLastConsumerUnderMaxFetchMemory(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(1, 0)
	hook := heldUp{make(chan struct{}), make(chan struct{})}
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: 1 << 20}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.WithHooks(hook)}})
	l, polled := p.Lease(topic.Key), make(chan error)
	go func() {
		_, err := l.Poll(kt.Context(t), 0)
		polled <- err
	}()
	<-hook.reached
	kt.Must(t, p.Close(kt.Context(t)))
	close(hook.goOn)
	kt.Is(t, <-polled, lease.ErrEnded, "the pool was closed")
}
