package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// producers is more than one, so that open, aborted and committed transactions interleave in a partition.
const producers = 2

// A source writes transactions, and keeps a ledger of what the brokers said to each.
type source struct {
	brokers    []string
	partitions atomic.Int32
	target     int
	interval   time.Duration // between acknowledged records
	began      time.Time

	mu                             sync.Mutex
	acknowledged, aborted, inDoubt check.Records
	count                          int // acknowledged
}

func newSource(o options, brokers []string, partitions int32) *source {
	s := &source{brokers: brokers, target: o.records, began: time.Now()}
	s.interval = o.duration / time.Duration(o.orOneIn(o.records, time.Millisecond))
	s.acknowledged, s.aborted, s.inDoubt = check.Records{}, check.Records{}, check.Records{}
	s.partitions.Store(partitions)
	return s
}

func (s *source) written() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

// produce writes until the faults are over and the target is met. It ends on a transaction
// that went well, so that none is left open.
func (s *source) produce(ctx context.Context, id int, random *rand.Rand, faultsOver <-chan struct{}) error {
	for lastGood := time.Now(); ; {
		client, err := newClient(s.brokers, kgo.TransactionalID(fmt.Sprint("torture-", id)), kgo.TransactionTimeout(20*time.Second),
			kgo.DefaultProduceTopic(worker.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
		if err != nil {
			return err
		}
		for err = s.transact(ctx, client, random); err == nil; err = s.transact(ctx, client, random) {
			lastGood = time.Now()
			select {
			case <-faultsOver:
				if s.written() >= s.target {
					client.Close()
					return nil
				}
			default:
			}
			pause(ctx, time.Until(s.began.Add(time.Duration(s.written())*s.interval)))
		}
		client.Close() // The next client's first request settles what this one left open.
		if !pause(ctx, 200*time.Millisecond) || time.Since(lastGood) > 5*time.Minute {
			return fmt.Errorf("producing: %w", err)
		}
	}
}

func (s *source) transact(ctx context.Context, client *kgo.Client, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, client.Close)() // A record that has been sent does not heed ctx.
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	// About ten transactions a second, and larger ones if the brokers are too slow for that.
	due := int((time.Since(s.began)+200*time.Millisecond)/max(s.interval, 1)) - s.written()
	records := make([]*kgo.Record, 1+random.IntN(min(max(due, 2), 10_000)))
	for i := range records {
		records[i] = newRecord(random, s.partitions.Load())
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err // It is never committed, so its records are in no list that a file may draw on.
	}
	commit := random.IntN(7) > 0
	err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit))

	s.mu.Lock()
	defer s.mu.Unlock()
	list := s.aborted
	if commit && err != nil {
		list = s.inDoubt
	} else if commit {
		list = s.acknowledged
		s.count += len(records)
	}
	for _, r := range records {
		list.Add(r.Partition, check.Record{Offset: r.Offset, Digest: history.Of(r)})
	}
	return err
}

func newRecord(random *rand.Rand, partitions int32) *kgo.Record {
	field := func(limit int) []byte {
		if random.IntN(20) == 0 {
			return [][]byte{nil, {}}[random.IntN(2)]
		}
		b := make([]byte, random.IntN(limit))
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	r := &kgo.Record{Partition: random.Int32N(partitions), Timestamp: time.Now().Truncate(time.Millisecond), Key: field(16), Value: field(200)}
	if random.IntN(20_000) == 0 {
		r.Value = field(300 << 10) // Larger than a fetch, and than some workers' segments and memory.
	}
	for range random.IntN(3) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: []string{"a", "b"}[random.IntN(2)], Value: field(12)})
	}
	return r
}

// settle reads the log with a plain client, to learn the fate of the transactions whose commit got no
// answer. It fails if the log contradicts the ledger, which would be the brokers' fault and not klease's.
func (s *source) settle(ctx context.Context, ends map[int32]int64) error {
	log, err := readLog(ctx, s.brokers, ends)
	if err != nil {
		return fmt.Errorf("reading the log back: %w", err)
	}
	for partition, records := range s.inDoubt {
		for _, r := range records {
			if found := log.Between(partition, r.Offset, r.Offset+1); len(found) > 0 && found[0] == r {
				s.acknowledged.Add(partition, r)
			} else {
				s.aborted.Add(partition, r)
			}
		}
	}
	s.acknowledged.Sort()
	s.aborted.Sort()
	for partition, records := range s.acknowledged {
		for _, r := range records {
			if found := log.Between(partition, r.Offset, r.Offset+1); len(found) == 0 || found[0] != r {
				return fmt.Errorf("the brokers lost offset %d of partition %d, which they had acknowledged", r.Offset, partition)
			}
		}
	}
	if extra := log.Len() - s.acknowledged.Len(); extra != 0 {
		return fmt.Errorf("the brokers serve %d records that were never committed", extra)
	}
	return nil
}

func readLog(ctx context.Context, brokers []string, ends map[int32]int64) (check.Records, error) {
	client, err := newClient(brokers, kgo.ConsumeTopics(worker.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	log, reached := check.Records{}, map[int32]int64{}
	for partition, end := range ends {
		for reached[partition] < end { // Every partition ends in a transaction's marker.
			polling, cancel := context.WithTimeout(ctx, time.Minute)
			fetches := client.PollFetches(polling)
			cancel()
			if err := fetches.Err(); errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
				return nil, fmt.Errorf("partition %d, at %d of %d: %w", partition, reached[partition], end, err)
			}
			for r := range fetches.RecordsAll() {
				if reached[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
					log.Add(r.Partition, check.Record{Offset: r.Offset, Digest: history.Of(r)})
				}
			}
		}
	}
	return log, nil
}
