package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

const (
	storeCalls, cpuMicros = "store calls", "CPU µs"
	warmAssignments       = 20 // in a round
)

// warm times assignments of one row on a consumer that has had one before.
func (b *bench) warm(ctx context.Context) (err error) {
	root, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	var contenders []contender
	for _, shape := range []struct{ partitions, segments int }{{16, 50}, {16, max(50, int(50_000*b.scale))}, {1000, 50}} {
		t, err := b.lopsidedTopic(ctx, shape.partitions, shape.segments+(1+b.rounds)*(1+warmAssignments))
		if err != nil {
			return err
		}
		dir := filepath.Join(root, t.name)
		if _, err := withPool(nil, func(p *pool.Pool) (figures, error) { return nil, fillChain(ctx, p, b.key(t), dir, shape.segments) }); err != nil {
			return err
		}
		contenders = append(contenders, contender{fmt.Sprintf("%d partitions, %d segments", shape.partitions, shape.segments), func(ctx context.Context) (figures, error) {
			return withPool(nil, func(p *pool.Pool) (figures, error) { return oneRowEach(ctx, p, b.key(t), dir) })
		}})
	}
	const title = "A warm assignment of one row"
	short, long, wide := contenders[0].name, contenders[1].name, contenders[2].name
	r, err := b.race(ctx, title, contenders...)
	b.report.add(title+": four store calls", 4, max(r.median(short, storeCalls), r.median(long, storeCalls), r.median(wide, storeCalls)), 1)
	b.report.add(title+": a short chain's time, with a long one", r.median(short, micros), r.median(long, micros), 1/1.15)
	return err
}

// lopsidedTopic has all its records in partition 0.
func (b *bench) lopsidedTopic(ctx context.Context, partitions, records int) (*topic, error) {
	t := &topic{name: fmt.Sprintf("bench-%d-%d", time.Now().Unix(), len(b.topics)), size: 200}
	client, err := b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(t.name))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), -1, nil, t.name); err != nil {
		return nil, err
	}
	b.topics[t.name] = t
	return t, t.append(ctx, client, records, 1)
}

// append deals n records to the first few partitions.
func (t *topic) append(ctx context.Context, client *kgo.Client, n, few int) error {
	var records []*kgo.Record
	for i, r := range events(n, t.size) {
		r.Topic, r.Partition = t.name, int32(i%few)
		records = append(records, &r)
	}
	t.records += n
	return client.ProduceSync(ctx, records...).FirstErr()
}

// unsynced is a folder that is quick to fill.
type unsynced struct {
	segment.Store
	dir string
}

func (s unsynced) Create(_ context.Context, name string, write func(io.Writer) error) error {
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func fillChain(ctx context.Context, p *pool.Pool, key pool.Key, dir string, segments int) error {
	store, err := segment.OpenDir(dir)
	if err != nil {
		return err
	}
	builder, err := segment.NewBuilder(p, segment.Config{Store: unsynced{store, dir}, Format: parquet.Format{}, MaxRows: 1})
	if err == nil {
		_, err = builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: int64(segments)})
	}
	return err
}

// counted counts the calls of a Store.
type counted struct {
	segment.Store
	calls atomic.Int64
}

func (s *counted) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	s.calls.Add(1)
	return s.Store.Create(ctx, name, write)
}

func (s *counted) Open(ctx context.Context, name string) (segment.File, error) {
	s.calls.Add(1)
	return s.Store.Open(ctx, name)
}

func (s *counted) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	s.calls.Add(1)
	return s.Store.List(ctx, prefix, after)
}

func oneRowEach(ctx context.Context, p *pool.Pool, key pool.Key, dir string) (figures, error) {
	folder, err := segment.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	store := &counted{Store: folder}
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}})
	if err != nil {
		return nil, err
	}
	var laps, costs []float64
	var cold int64
	for i := range 1 + warmAssignments {
		began, before := time.Now(), cpuTime()
		if result, err := builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: 1}); err != nil || result.Rows != 1 {
			return nil, errors.Join(fmt.Errorf("an assignment stored %d rows", result.Rows), err)
		}
		laps, costs = append(laps, microseconds(time.Since(began))), append(costs, microseconds(cpuTime()-before))
		if i == 0 {
			cold = store.calls.Load()
		}
	}
	return figures{micros: quantile(laps[1:], 0.5), cpuMicros: quantile(costs[1:], 0.5), storeCalls: float64(store.calls.Load()-cold) / warmAssignments}, nil
}
