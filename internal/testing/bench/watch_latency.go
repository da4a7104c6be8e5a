package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// A stream is steady traffic, and the size at which a builder cuts it into segments.
type stream struct {
	name           string
	perMillisecond int
	segmentRows    int64
}

const toWatcher, toPoll = "a watcher's Add", "franz-go's poll"

// watcherLatency times each record of a stream from its producer to a watcher's Add, and to bare franz-go's poll.
func (b *bench) watcherLatency(ctx context.Context) error {
	for _, s := range []stream{
		{"1,000 records/s, nothing published", 1, 1 << 20},
		{"1,000 records/s, in segments of 20", 1, 20},
		{"50,000 records/s, in segments of 5,000", 50, 5000},
	} {
		title, r := "Produce to a watcher, "+s.name, results{}
		fmt.Fprintln(os.Stderr, title)
		if err := b.streamInTurn(ctx, s, r); err != nil {
			return err
		}
		r.print(title)
		b.report.add(title+": median of bare franz-go", r.median(toPoll, median), r.median(toWatcher, median), 1/1.5)
		b.report.add(title+": its 99th percentile", r.median(toPoll, tail), r.median(toWatcher, tail), 1/1.5)
	}
	return nil
}

// streamInTurn sends the stream to each reader's topic in short turns, since the machine drifts by more than their difference.
// The pause between two turns lets the builder finish what it is publishing, so that the peer does not wait for it.
func (b *bench) streamInTurn(ctx context.Context, s stream, into results) (err error) {
	const turns, turn, pause = 20, 300 * time.Millisecond, 50 * time.Millisecond
	producer, err := b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	ctx, stop := context.WithCancel(ctx)
	readers, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, readers.Wait())
	}()
	flows := map[string]*flow{}
	for name, read := range map[string]streamReader{toWatcher: s.watched, toPoll: b.polled} {
		b.groups++
		t, err := b.topic(ctx, 10_000+b.groups, 0) // A size of its own makes it a topic of its own.
		if err != nil {
			return err
		}
		f, key := &flow{producer: producer, topic: t.name, samples: events(1009, 200), epoch: time.Now(), arrival: make(chan struct{}, 1)}, b.key(t)
		flows[name] = f
		readers.Go(func() error { return read(ctx, key, f.arrive) })
	}
	for round := range 1 + b.rounds {
		for range turns {
			for _, f := range flows {
				if err := f.send(ctx, s.perMillisecond, turn); err != nil {
					return err
				}
				time.Sleep(pause)
			}
		}
		for name, f := range flows {
			if delays := f.takeDelays(); round > 0 {
				into.add(name, figures{median: quantile(delays, 0.5), tail: quantile(delays, 0.99)})
			}
		}
	}
	return nil
}

// A flow is one topic's records on their way to its reader. Each record's key is the time at which it was sent.
type flow struct {
	producer *kgo.Client
	topic    string
	samples  []kgo.Record
	epoch    time.Time
	sent     int
	arrival  chan struct{} // has a token if records have arrived

	mu      sync.Mutex
	arrived int
	delays  []float64
}

// send returns when all that it has sent has arrived.
func (f *flow) send(ctx context.Context, perMillisecond int, length time.Duration) error {
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for range length / time.Millisecond {
		<-tick.C
		for range perMillisecond {
			key := binary.BigEndian.AppendUint64(nil, uint64(time.Since(f.epoch)))
			f.producer.Produce(ctx, &kgo.Record{Topic: f.topic, Partition: int32(f.sent % partitions), Key: key, Value: f.samples[f.sent%len(f.samples)].Value}, nil)
			f.sent++
		}
	}
	for all := false; !all; {
		select {
		case <-f.arrival:
		case <-ctx.Done():
			return ctx.Err()
		}
		f.mu.Lock()
		all = f.arrived == f.sent
		f.mu.Unlock()
	}
	return nil
}

func (f *flow) arrive(records []*kgo.Record) {
	now := time.Since(f.epoch)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range records {
		f.delays = append(f.delays, microseconds(now-time.Duration(binary.BigEndian.Uint64(r.Key))))
	}
	f.arrived += len(records)
	select {
	case f.arrival <- struct{}{}:
	default:
	}
}

func (f *flow) takeDelays() (delays []float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delays, f.delays = f.delays, nil
	return delays
}

// A streamReader gives a topic's records to got until ctx is done.
type streamReader func(ctx context.Context, key pool.Key, got watcher) error

func (s stream) watched(ctx context.Context, key pool.Key, got watcher) (err error) {
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	_, err = withPool(nil, func(p *pool.Pool) (figures, error) {
		builder, err := parquetBuilder(p, dir, segment.Config{MaxRows: s.segmentRows, Watch: got.watch})
		if err != nil {
			return nil, err
		}
		task := builder.Start(context.WithoutCancel(ctx), segment.Assignment{Key: key})
		defer context.AfterFunc(ctx, task.Abort)()
		result, err := task.Wait()
		fmt.Fprintln(os.Stderr, "the builder published", len(result.Segments), "segments")
		return nil, err
	})
	return err
}

func (b *bench) polled(ctx context.Context, key pool.Key, got watcher) error {
	client, err := b.member(key)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		got(fetches.Records())
	}
}
