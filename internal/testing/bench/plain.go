package main

import (
	"context"
	"errors"
	"os"

	stock "github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A plainLoop is what one writes without klease: poll, write, and at each cut sync, rename, sync the folder and commit.
type plainLoop[Row any] struct {
	options []stock.WriterOption
	step    int // the most rows in one write
	row     func(*kgo.Record) (Row, error)
}

func (l plainLoop[Row]) run(ctx context.Context, client *kgo.Client, total int, dir string) (err error) {
	var files [partitions]plainFile[Row]
	for i := range files {
		files[i].writer = stock.NewGenericWriter[Row](nil, l.options...)
	}
	var rows []Row
	for left := total; left > 0 && err == nil; {
		fetches := client.PollFetches(ctx)
		err, left = fetches.Err(), left-fetches.NumRecords()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for f, records := &files[max(0, p.Partition)], p.Records; len(records) > 0 && err == nil; {
				take := min(len(records), leaseRecords-f.rows, l.step)
				if rows, err = l.appendRows(rows[:0], records[:take]); err != nil {
					return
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

func (l plainLoop[Row]) appendRows(rows []Row, records []*kgo.Record) ([]Row, error) {
	for _, r := range records {
		row, err := l.row(r)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// A plainFile is a partition's open file. Its writer is reused.
type plainFile[Row any] struct {
	file   *os.File
	writer *stock.GenericWriter[Row]
	rows   int
	last   *kgo.Record
}

func (f *plainFile[Row]) write(dir string, rows []Row) (err error) {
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

func (f *plainFile[Row]) cut(ctx context.Context, dir string, client *kgo.Client) error {
	f.rows = 0
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.writer.Close(), f.file.Sync(), f.file.Close(), os.Rename(f.file.Name(), f.file.Name()+".parquet"),
		folder.Sync(), folder.Close(), client.CommitRecords(ctx, f.last))
}
