package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const (
	leaseRecords = 50_000
	topicRecords = 3 * partitions * leaseRecords // three whole segments for each partition
)

// bothSizes calls measure for the topic of 200-byte records, and for that of 1 KiB.
func (b *bench) bothSizes(ctx context.Context, measure func(*topic) error) error {
	for _, size := range []int{200, 1024} {
		filled, err := b.topic(ctx, size, topicRecords)
		if err == nil {
			err = measure(filled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A tally is the work done on each record, and a check that each came with its whole value.
type tally struct{ records, bytes int }

func (t *tally) add(records []*kgo.Record) {
	t.records += len(records)
	for _, r := range records {
		t.bytes += len(r.Value)
	}
}

func (t tally) check(of *topic) error {
	if t.bytes != t.records*of.size {
		return fmt.Errorf("read %d bytes in %d records of %d", t.bytes, t.records, of.size)
	}
	return nil
}

func (b *bench) drain(ctx context.Context) error {
	return b.bothSizes(ctx, func(t *topic) error {
		const bare, leased, unmarked = "franz-go", "klease", "klease, one record unmarked in each lease"
		through := func(leaveOne bool) func(context.Context) (figures, error) {
			return func(ctx context.Context) (figures, error) {
				return withPool(nil, func(p *pool.Pool) (figures, error) { return drainLeases(ctx, p, b.key(t), t, t.records, leaveOne) })
			}
		}
		title := fmt.Sprint("Draining, ", t)
		r, err := b.race(ctx, title,
			contender{leased, through(false)},
			contender{unmarked, through(true)},
			contender{bare, func(ctx context.Context) (figures, error) { return b.drainBare(ctx, t) }})
		b.report.add(title+": rate of bare franz-go", r.median(leased, rate), r.median(bare, rate), 1.2)
		b.report.add(title+": its CPU", r.median(bare, cpu), r.median(leased, cpu), 1)
		b.report.add(title+": its rate, with one record unmarked", r.median(unmarked, rate), r.median(bare, rate), 1)
		b.report.add(title+": its CPU, with one record unmarked", r.median(bare, cpu), r.median(unmarked, cpu), 1)
		return err
	})
}

func (b *bench) drainBare(ctx context.Context, t *topic) (figures, error) {
	m := startMeter()
	client, err := b.member(b.key(t))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var read tally
	for read.records < t.records {
		for stop := min(read.records+leaseRecords, t.records); read.records < stop; {
			fetches := client.PollRecords(ctx, stop-read.records)
			if err := fetches.Err(); err != nil {
				return nil, err
			}
			fetches.EachPartition(func(p kgo.FetchTopicPartition) { read.add(p.Records) })
		}
		if err := client.CommitUncommittedOffsets(ctx); err != nil {
			return nil, err
		}
	}
	return m.per(t.records), read.check(t)
}

func drainLeases(ctx context.Context, p *pool.Pool, key pool.Key, t *topic, total int, leaveOne bool) (figures, error) {
	m := startMeter()
	var read tally
	for done := 0; done < total; {
		take := min(leaseRecords, total-done)
		finish := take
		if leaveOne && done+take < total {
			finish--
		}
		if err := oneLease(ctx, p, key, &read, take, take-finish); err != nil {
			return nil, err
		}
		done += finish
	}
	return m.per(total), read.check(t)
}

// oneLease reads take records, and commits all but the last few.
func oneLease(ctx context.Context, p *pool.Pool, key pool.Key, read *tally, take int, leave int) error {
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release()
	for take > 0 {
		batch, err := l.Poll(ctx, take)
		if err != nil {
			return err
		}
		read.add(batch.Records)
		if take -= len(batch.Records); take == 0 {
			batch.Next -= int64(leave)
		}
		if err := batch.Mark(); err != nil {
			return err
		}
	}
	return l.Commit(ctx)
}
