package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const (
	partitions = 16

	// heartbeat is far below any default, which spares the peers most of a rebalance's wait.
	heartbeat = 10 * time.Millisecond
)

// serveKfake runs a broker until standard input closes.
func serveKfake() error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": fmt.Sprint(heartbeat.Milliseconds())}))
	if err != nil {
		return err
	}
	defer broker.Close()
	fmt.Println(broker.ListenAddrs()[0])
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func startKfake(ctx context.Context) (addrs []string, stop func(), err error) {
	cmd := exec.CommandContext(ctx, os.Args[0], "-serve")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, nil, err
	}
	addr, err := bufio.NewReader(out).ReadString('\n')
	return []string{strings.TrimSpace(addr)}, func() { _, _ = in.Close(), cmd.Wait() }, err
}

// A topic holds records of one size.
type topic struct {
	name          string
	size, records int
}

func (t *topic) String() string { return fmt.Sprintf("%d B", t.size) }

// topic returns one with this many records, times -scale, which it fills on first use.
func (b *bench) topic(ctx context.Context, size, records int) (*topic, error) {
	records = b.scaled(records)
	id := fmt.Sprint(size, "-", records)
	if t := b.topics[id]; t != nil {
		return t, nil
	}
	// A prime number of them, so that a partition sees all before any repeats, far beyond a codec's window.
	return b.fill(ctx, id, size, records, events(min(records, 50_021), size))
}

// scaled applies -scale, and gives every partition as many records.
func (b *bench) scaled(records int) int {
	return int(float64(records)*b.scale) / partitions * partitions
}

// fill deals records to a new topic's partitions, going round the samples. They are kept however old their timestamps are.
func (b *bench) fill(ctx context.Context, id string, size, records int, samples []kgo.Record) (*topic, error) {
	t := &topic{name: fmt.Sprintf("bench-%d-%s", time.Now().Unix(), id), size: size, records: records}
	client, err := b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(128<<10), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, map[string]*string{"retention.ms": new("-1")}, t.name); err != nil {
		return nil, err
	}
	b.topics[id] = t

	var failure atomic.Pointer[error]
	for i := range records {
		r := samples[i%len(samples)]
		r.Topic, r.Partition = t.name, int32(i%partitions)
		client.Produce(ctx, &r, func(_ *kgo.Record, err error) {
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return t, err
	}
	return nil, *failure.Load()
}

// events makes orders as JSON, each of exactly size bytes, with random IDs and prices among repeated names.
func events(n, size int) []kgo.Record {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	channels := []string{"web", "ios", "android", "store", "phone"}
	records := make([]kgo.Record, n)
	for i := range records {
		customer := fmt.Sprintf("c%07d", random.IntN(5_000_000))
		v := fmt.Appendf(nil, `{"order":"%016x","customer":%q,"channel":%q,"lines":[`, random.Uint64(), customer, channels[random.IntN(len(channels))])
		for len(v) < size-70 {
			v = fmt.Appendf(v, `{"product":"%08x","count":%d,"cents":%d},`, random.Uint32(), 1+random.IntN(9), random.IntN(99_999))
		}
		v = append(v[:len(v)-1], `],"trace":"`...)
		for len(v) < size-2 {
			v = append(v, "0123456789abcdef"[random.IntN(16)])
		}
		records[i] = kgo.Record{Key: []byte(customer), Value: append(v, `"}`...)}
	}
	return records
}

func (b *bench) deleteTopics() {
	client, err := b.client()
	if err != nil {
		return
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var names []string
	for _, t := range b.topics {
		names = append(names, t.name)
	}
	_, _ = kadm.NewClient(client).DeleteTopics(ctx, names...)
}

func (b *bench) client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(b.brokers...))...)
}

// key names a new group on t.
func (b *bench) key(t *topic) pool.Key {
	b.groups++
	return pool.Key{Topic: t.name, Group: fmt.Sprint(t.name, "-", b.groups), Cluster: strings.Join(b.brokers, ",")}
}

// member returns a bare franz-go consumer, which reads committed records as klease does.
func (b *bench) member(key pool.Key, opts ...kgo.Opt) (*kgo.Client, error) {
	return b.client(append([]kgo.Opt{
		kgo.ConsumerGroup(key.Group), kgo.ConsumeTopics(key.Topic), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, opts...)...)
}

// withPool runs work on a new pool.
func withPool(opts []kgo.Opt, work func(*pool.Pool) (figures, error)) (figures, error) {
	p, err := pool.New(pool.Config{
		IdleTimeout: time.Hour,
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
			return pool.ConsumerConfig{Options: opts}, nil
		},
	})
	if err != nil {
		return nil, err
	}
	f, err := work(p)
	return f, errors.Join(err, p.Close(context.Background()))
}
