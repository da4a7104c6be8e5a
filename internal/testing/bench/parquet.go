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
				return intoFolder(t.records, func(dir string) error { return plainLoop(ctx, client, t.records, dir, codec) })
			}}
		}
		title, fast := fmt.Sprint("Kafka to Parquet, ", t), fastSnappy{&stock.Snappy}
		r, err := b.race(ctx, title,
			built(ours, nil), built(ours+deep, deepFetches),
			loop(plain, &stock.Snappy, nil), loop(plain+deep, &stock.Snappy, deepFetches),
			loop(sameCodec, fast, nil), loop(sameCodec+deep, fast, deepFetches))
		best := func(name string) float64 { return max(r.median(name, rate), r.median(name+deep, rate)) }
		b.report.add(title+": rate of a plain loop, each at its best", best(ours), best(plain), 1.5)
		b.report.add(title+": the same with default fetches", r.median(ours, rate), r.median(plain, rate), 0)
		b.report.add(title+": its best rate with klease's codec", best(ours), best(sameCodec), 0)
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
		builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}, MaxRows: leaseRecords})
		if err != nil {
			return err
		}
		_, err = builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: int64(records)})
		return err
	})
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

// A plainFile is a partition's open file in the plain loop. Its writer is reused.
type plainFile struct {
	file   *os.File
	writer *stock.GenericWriter[row]
	rows   int
	last   *kgo.Record
}

// plainLoop is what one writes without klease: poll, write, and at each cut sync, rename, sync the folder and commit.
func plainLoop(ctx context.Context, client *kgo.Client, total int, dir string, codec compress.Codec) (err error) {
	var files [partitions]plainFile
	for i := range files {
		files[i].writer = stock.NewGenericWriter[row](nil, stock.Compression(codec), stock.SkipPageBounds("key"), stock.SkipPageBounds("value"))
	}
	var rows []row
	for left := total; left > 0 && err == nil; {
		fetches := client.PollFetches(ctx)
		err, left = fetches.Err(), left-fetches.NumRecords()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for f, records := &files[max(0, p.Partition)], p.Records; len(records) > 0 && err == nil; {
				take := min(len(records), leaseRecords-f.rows)
				rows = rows[:0]
				for _, r := range records[:take] {
					rows = append(rows, row{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value})
				}
				f.last, records = records[take-1], records[take:]
				if err = f.write(dir, rows); err == nil && f.rows == leaseRecords {
					err = f.cut(ctx, dir, client)
				}
			}
		})
	}
	for i := range files {
		if err == nil && files[i].rows > 0 {
			err = files[i].cut(ctx, dir, client)
		}
	}
	return err
}

func (f *plainFile) write(dir string, rows []row) (err error) {
	if f.rows == 0 {
		if f.file, err = os.CreateTemp(dir, ""); err != nil {
			return err
		}
		f.writer.Reset(f.file)
	}
	f.rows += len(rows)
	_, err = f.writer.Write(rows)
	return err
}

func (f *plainFile) cut(ctx context.Context, dir string, client *kgo.Client) error {
	f.rows = 0
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.writer.Close(), f.file.Sync(), f.file.Close(), os.Rename(f.file.Name(), f.file.Name()+".parquet"),
		folder.Sync(), folder.Close(), client.CommitRecords(ctx, f.last))
}
