package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// withPlainConsumer is the usual way: each task opens a consumer, reads, flushes, commits and closes.
// It goes on until the group has committed every record.
func (s *stage) withPlainConsumer(ctx context.Context, group string, store segment.Store) (o outcome, err error) {
	s.out.printf("\nWith a consumer that is closed after each task:\n")
	var last plainTask
	for left := int64(len(s.produced)); left > 0; {
		o.tasks++
		s.beginTask(o.tasks)
		task := plainTask{number: o.tasks, rows: min(left, s.perTask)}
		if err := task.run(ctx, s.broker.ListenAddrs(), group, store); err != nil {
			return o, err
		}
		if o.tasks > 1 {
			o.handOffs = append(o.handOffs, task.firstRecord.Sub(last.finished))
		}
		if task.commitErr == nil {
			left -= task.rows
		} else if s.refusing == nil {
			return o, task.commitErr
		}
		s.out.printf("  task %2d: %d rows, consumer opened, commit %s\n", o.tasks, task.rows, pick(task.commitErr == nil, "done", "lost"))
		last = task
	}
	return o, nil
}

type plainTask struct {
	number int
	rows   int64

	firstRecord, finished time.Time
	commitErr             error
}

func (t *plainTask) run(ctx context.Context, brokers []string, group string, store segment.Store) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(50*time.Millisecond)) // So that a partition at its end does not hold up the others.
	if err != nil {
		return err
	}
	defer client.Close()

	byPartition := map[int32][]*kgo.Record{}
	for left := int(t.rows); left > 0; {
		fetches := client.PollRecords(ctx, left)
		if err := fetches.Err(); err != nil {
			return err
		}
		if t.firstRecord.IsZero() {
			t.firstRecord = time.Now()
		}
		fetches.EachRecord(func(r *kgo.Record) { byPartition[r.Partition] = append(byPartition[r.Partition], r) })
		left -= fetches.NumRecords()
	}
	for _, records := range byPartition {
		if err := t.flush(ctx, store, records); err != nil {
			return err
		}
	}
	t.commitErr, t.finished = client.CommitUncommittedOffsets(ctx), time.Now()
	return nil
}

func (t *plainTask) flush(ctx context.Context, store segment.Store, records []*kgo.Record) error {
	first, last := records[0], records[len(records)-1]
	info := segment.Info{
		Name:  fmt.Sprintf("%s/task-%d-%d.parquet", topic, t.number, first.Partition),
		Topic: topic, Partition: first.Partition, Start: first.Offset, End: last.Offset + 1, Rows: int64(len(records)),
	}
	return store.Create(ctx, info.Name, func(w io.Writer) error {
		return parquet.Format{}.Write(ctx, w, info, func(yield func(*kgo.Record, error) bool) {
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
			}
		})
	})
}
