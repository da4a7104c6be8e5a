package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/s2"
	stock "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

const fileBytes = "file bytes/record"

// deepFetches brings about a segment of one partition at a time, where the default brings 1 MiB of each.
var deepFetches = []kgo.Opt{kgo.FetchMaxBytes(24 << 20), kgo.FetchMaxPartitionBytes(24 << 20)}

func (b *bench) parquet(ctx context.Context) error {
	const ours, plain, sameCodec, deep = "klease", "plain loop", "plain loop, klease's codec", ", deep fetches"
	return b.bothSizes(ctx, func(t *topic) error {
		built := func(name string, opts []kgo.Opt) contender {
			return contender{name, func(ctx context.Context) (figures, error) {
				return withPool(opts, func(p *pool.Pool) (figures, error) { return build(ctx, p, b.key(t), t.records) })
			}}
		}
		loop := func(name string, codec compress.Codec, opts []kgo.Opt) contender {
			return contender{name, func(ctx context.Context) (figures, error) {
				client, err := b.member(b.key(t), opts...)
				if err != nil {
					return nil, err
				}
				defer client.Close()
				return intoFolder(t.records, func(dir string) error { return rawLoop(codec).run(ctx, client, t.records, dir) })
			}}
		}
		title, fast := fmt.Sprint("Kafka to Parquet, ", t), fastSnappy{&stock.Snappy}
		r, err := b.race(ctx, title,
			built(ours, nil), built(ours+deep, deepFetches),
			loop(plain, &stock.Snappy, nil), loop(plain+deep, &stock.Snappy, deepFetches),
			loop(sameCodec, fast, nil), loop(sameCodec+deep, fast, deepFetches))
		best := func(name string) float64 { return max(r.median(name, rate), r.median(name+deep, rate)) }
		b.report.add(title+": rate of a plain loop, with no settings", r.median(ours, rate), r.median(plain, rate), 2)
		b.report.add(title+": the same, each with its better fetches", best(ours), best(plain), 1.5)
		b.report.add(title+": its best rate with klease's codec", best(ours), best(sameCodec), 1.3)
		b.report.add(title+": its file size", r.median(plain, fileBytes), r.median(ours, fileBytes), 1/1.15)
		return err
	})
}

// intoFolder measures fill, and the files that it leaves.
func intoFolder(records int, fill func(dir string) error) (f figures, err error) {
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	f, err = withPeakHeap(func() (figures, error) {
		m := startMeter()
		err := fill(dir)
		return m.per(records), err
	})
	if err != nil {
		return nil, err
	}
	return f, filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err == nil {
			f[fileBytes] += float64(info.Size()) / float64(records)
		}
		return err
	})
}

func build(ctx context.Context, p *pool.Pool, key pool.Key, records int) (figures, error) {
	return intoFolder(records, func(dir string) error {
		store, err := segment.OpenDir(dir)
		if err != nil {
			return err
		}
		return buildInto(ctx, p, key, store, records)
	})
}

func buildInto(ctx context.Context, p *pool.Pool, key pool.Key, store segment.Store, records int) error {
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}, MaxRows: leaseRecords})
	if err == nil {
		_, err = builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: int64(records)})
	}
	return err
}

// fastSnappy is the stock codec with klease's encoder.
type fastSnappy struct{ compress.Codec }

func (fastSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

type row struct {
	Partition int32    `parquet:"kafka_partition"`
	Offset    int64    `parquet:"kafka_offset,delta"`
	Timestamp int64    `parquet:"kafka_timestamp,timestamp(millisecond),delta"`
	Key       []byte   `parquet:"key,optional"`
	Value     []byte   `parquet:"value,optional"`
	Headers   []header `parquet:"headers,list"`
}

type header struct {
	Key   string `parquet:"key"`
	Value []byte `parquet:"value,optional"`
}

// rawLoop stores records as they are.
func rawLoop(codec compress.Codec) plainLoop[row] {
	return plainLoop[row]{
		options: []stock.WriterOption{stock.Compression(codec), stock.SkipPageBounds("key"), stock.SkipPageBounds("value")},
		step:    leaseRecords,
		row: func(r *kgo.Record) (row, error) {
			return row{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}, nil
		},
	}
}
