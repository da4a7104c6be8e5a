package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const fetchedPerUsed, requestsPerRange = "records fetched for each one used", "requests other than fetches"

// fetched counts the records that a client has been sent, whatever becomes of them.
type fetched struct {
	atomic.Int64
	requests atomic.Int64 // of other kinds
}

func (f *fetched) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) != kmsg.Fetch {
		f.requests.Add(1)
	}
}

func (f *fetched) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	f.Add(int64(m.NumRecords))
}

// A rangeReader reads taskRecords of partition 0.
type rangeReader func(from int64, watch *stopwatch) error

// readRanges goes through partition 0 to its end, or for three seconds.
func readRanges(t *topic, count *fetched, read rangeReader) (figures, error) {
	var watch stopwatch
	var from int64
	for began := time.Now(); from+taskRecords <= int64(t.records/partitions) && time.Since(began) < 3*time.Second; from += taskRecords {
		if err := read(from, &watch); err != nil {
			return nil, err
		}
	}
	return figures{
		micros: quantile(watch.laps, 0.5), fetchedPerUsed: float64(count.Load()) / float64(from),
		requestsPerRange: float64(count.requests.Load()*taskRecords) / float64(from),
	}, nil
}

// assigned returns a bare franz-go consumer of partition 0.
func (b *bench) assigned(topic string, from int64, opts ...kgo.Opt) (*kgo.Client, error) {
	return b.client(append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}))...)
}

func (b *bench) ranges(ctx context.Context) error {
	t, err := b.topic(ctx, 200, topicRecords)
	if err != nil {
		return err
	}
	const title, kept, recreated = "From one range to the next", "franz-go, never closed", "franz-go, recreated"
	leases := func(name string, grouped, told bool) contender {
		return contender{name, func(ctx context.Context) (figures, error) {
			var count fetched
			key := b.key(t)
			if !grouped {
				key.Group = ""
			}
			return withPool([]kgo.Opt{kgo.WithHooks(&count)}, func(p *pool.Pool) (figures, error) {
				return readRanges(t, &count, func(from int64, watch *stopwatch) error { return leaseRange(ctx, p, key, from, told, watch) })
			})
		}}
	}
	r, err := b.race(ctx, title,
		leases("klease", false, true), leases("klease, no From", false, false),
		leases("klease, a Group", true, true), leases("klease, a Group and no From", true, false),
		contender{kept, func(ctx context.Context) (figures, error) {
			var count fetched
			client, err := b.assigned(t.name, 0, kgo.WithHooks(&count))
			if err != nil {
				return nil, err
			}
			defer client.Close()
			return readRanges(t, &count, func(_ int64, watch *stopwatch) error { return franzRange(ctx, client, watch) })
		}},
		contender{recreated, func(ctx context.Context) (figures, error) {
			var count fetched
			return readRanges(t, &count, func(from int64, watch *stopwatch) error {
				client, err := b.assigned(t.name, from, kgo.WithHooks(&count), kgo.FetchMaxBytes(1), kgo.DisableClientMetrics(), kgo.DisableFetchSessions())
				if err != nil {
					return err
				}
				defer client.Close()
				return franzRange(ctx, client, watch)
			})
		}})
	if err != nil {
		return err
	}
	b.report.add(title+": a client that is never closed", r.median(kept, micros), r.median("klease", micros), 0.5)
	b.report.add(title+": one that is recreated", r.median(recreated, micros), r.median("klease", micros), 100)
	b.report.add(title+": records used for each one fetched", 1, r.median("klease", fetchedPerUsed), 1/1.1)
	return b.coldStart(ctx, t)
}

func leaseRange(ctx context.Context, p *pool.Pool, key pool.Key, from int64, told bool, watch *stopwatch) error {
	var begin pool.Option
	if told {
		begin = pool.From(map[int32]int64{0: from})
	}
	l, err := p.Acquire(ctx, key, pool.Partitions(0), begin, pool.Until(map[int32]int64{0: from + taskRecords}))
	if err != nil {
		return err
	}
	defer l.Release()
	defer watch.committed()
	for read := 0; ; {
		batch, err := l.Poll(ctx, 0)
		if errors.Is(err, lease.ErrDone) && read == taskRecords {
			return l.MarkAll()
		}
		if err != nil {
			return fmt.Errorf("after %d records from %d: %w", read, from, err)
		}
		watch.gotRecord()
		read += len(batch.Records)
	}
}

func franzRange(ctx context.Context, client *kgo.Client, watch *stopwatch) error {
	defer watch.committed()
	return franzRead(ctx, client, watch)
}

// coldStart times new processes of this program, from outside and from the making of their client.
func (b *bench) coldStart(ctx context.Context, t *topic) error {
	const title, whole, inside = "From a process's start to its first record", "ms", "ms from making the client"
	process := func(name string) contender {
		return contender{name, func(ctx context.Context) (_ figures, err error) {
			cmd := exec.CommandContext(ctx, os.Args[0], "-brokers", strings.Join(b.brokers, ","), "-contender", name, "-first-record", t.name)
			cmd.Stderr = os.Stderr
			out, err := cmd.StdoutPipe()
			began := time.Now()
			if err := errors.Join(err, cmd.Start()); err != nil {
				return nil, err
			}
			var took time.Duration
			_, err = fmt.Fscanln(bufio.NewReader(out), &took)
			f := figures{whole: microseconds(time.Since(began)) / 1000, inside: microseconds(took) / 1000}
			return f, errors.Join(err, cmd.Wait())
		}}
	}
	r, err := b.race(ctx, title, process("klease"), process("franz-go"))
	b.report.add(title+": bare franz-go", r.median("franz-go", whole), r.median("klease", whole), 1.0/3)
	return err
}

// firstRecord is the new process's side. It prints the nanoseconds that the record took.
func (b *bench) firstRecord(ctx context.Context, topic string) error {
	began := time.Now()
	if b.filter == "franz-go" {
		client, err := b.assigned(topic, 0)
		if err != nil {
			return err
		}
		defer client.Close()
		err = client.PollRecords(ctx, 1).Err()
		fmt.Println(int64(time.Since(began)))
		return err
	}
	_, err := withPool(nil, func(p *pool.Pool) (figures, error) {
		l, err := p.Acquire(ctx, pool.Key{Topic: topic, Cluster: strings.Join(b.brokers, ",")}, pool.Partitions(0), pool.From(map[int32]int64{0: 0}))
		if err != nil {
			return nil, err
		}
		defer l.Release()
		_, err = l.Poll(ctx, 1)
		fmt.Println(int64(time.Since(began)))
		return nil, err
	})
	return err
}
