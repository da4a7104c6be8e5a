package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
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
	brokers          []string
	partitions       atomic.Int32
	target           int
	interval         time.Duration // between acknowledged records
	began            time.Time
	typed, compacted bool
	manyDays         bool // some records have the timestamps of earlier days, so that a table's segment has several files

	silence sync.RWMutex // read-locked through each transaction

	mu                    sync.Mutex
	acknowledged, aborted check.Records
	inDoubt               [][]entry // transactions whose commit got no answer
	reused                []entry   // the acknowledged records that share their key with another
	count                 int       // acknowledged
}

// An entry is a record in the ledger.
type entry struct {
	check.Record
	partition int32
	reusedKey string
}

func newSource(o options, brokers []string) *source {
	s := &source{brokers: brokers, target: o.records, typed: o.typed, compacted: o.compaction, manyDays: o.table, began: time.Now()}
	s.interval = o.duration / time.Duration(o.orOneIn(o.records, time.Millisecond))
	s.acknowledged, s.aborted = check.Records{}, check.Records{}
	s.partitions.Store(o.firstPartitions())
	return s
}

// start begins the clock and the count by which the producers are paced.
func (s *source) start() { s.began, s.count = time.Now(), 0 }

// fill commits a backlog of about this many bytes, in values of 2 KiB on average.
func (s *source) fill(ctx context.Context, bytes int, random *rand.Rand) error {
	client, err := s.newProducer(0)
	if err != nil {
		return err
	}
	defer client.Close()
	for s.written() < bytes/(2<<10) {
		if err := s.transact(ctx, client, random, 2000, 4<<10); err != nil {
			return fmt.Errorf("producing the backlog: %w", err)
		}
	}
	return nil
}

func (s *source) newProducer(id int) (*kgo.Client, error) {
	return newClient(s.brokers, kgo.TransactionalID(fmt.Sprint("torture-", id)), kgo.TransactionTimeout(20*time.Second),
		kgo.DefaultProduceTopic(worker.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
}

// due returns the size of the next transaction. It aims at ten transactions a second, and makes them larger if the brokers are too slow for that.
func (s *source) due() int {
	return min(max(int((time.Since(s.began)+200*time.Millisecond)/max(s.interval, 1))-s.written(), 2), 10_000)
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
		client, err := s.newProducer(id)
		if err != nil {
			return err
		}
		transact := func() error { return s.transact(ctx, client, random, s.due(), 200) }
		for err = transact(); err == nil; err = transact() {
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

func (s *source) transact(ctx context.Context, client *kgo.Client, random *rand.Rand, maxRecords, maxValue int) error {
	s.silence.RLock()
	defer s.silence.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, client.Close)() // Once a record has been sent, only closing the client stops the wait for its answer.
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	records := make([]*kgo.Record, 1+random.IntN(maxRecords))
	entries := make([]entry, len(records))
	for i := range records {
		records[i] = newRecord(random, s.partitions.Load(), maxValue)
		// Most keys are unique, so that compaction cannot explain a lost run of records. The first key always is, and shows whether the transaction committed.
		if s.compacted && i > 0 && random.IntN(3) == 0 {
			entries[i].reusedKey = fmt.Sprint("key-", random.IntN(8))
			records[i].Key = []byte(entries[i].reusedKey)
		} else if s.compacted {
			records[i].Key = fmt.Append(records[i].Key, random.Uint64())
		}
		if s.manyDays && random.IntN(300) == 0 {
			records[i].Timestamp = records[i].Timestamp.AddDate(0, 0, -1-random.IntN(2))
		}
		if s.typed {
			records[i].Value = asOrder(random, records[i].Value, time.Since(s.began))
		}
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err // The transaction is never committed, so the checker allows none of its records in a file.
	}
	commit := random.IntN(7) > 0
	err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit))

	for i, r := range records {
		entries[i].partition, entries[i].Record = r.Partition, check.Record{Offset: r.Offset, Digest: history.Of(r)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if commit && err != nil {
		s.inDoubt = append(s.inDoubt, entries)
	} else {
		s.enter(entries, commit)
	}
	return err
}

func (s *source) enter(transaction []entry, committed bool) {
	for _, e := range transaction {
		if !committed {
			s.aborted.Add(e.partition, e.Record)
			continue
		}
		s.acknowledged.Add(e.partition, e.Record)
		if s.count++; e.reusedKey != "" {
			s.reused = append(s.reused, e)
		}
	}
}

func newRecord(random *rand.Rand, partitions int32, maxValue int) *kgo.Record {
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
	r := &kgo.Record{Partition: random.Int32N(partitions), Timestamp: time.Now().Truncate(time.Millisecond), Key: field(16), Value: field(maxValue)}
	if random.IntN(20_000) == 0 {
		r.Value = field(300 << 10) // Larger than a fetch, and than some workers' segments and memory.
	}
	for range random.IntN(3) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: []string{"a", "b"}[random.IntN(2)], Value: field(12)})
	}
	return r
}

// settle puts the ledger in e. The log, as a plain client has read it, gives the fate of the transactions whose commit got no
// answer. It fails if the log contradicts the ledger, which would be the brokers' fault and not klease's.
func (s *source) settle(log check.Records, e *check.Evidence) error {
	for _, transaction := range s.inDoubt {
		s.enter(transaction, log.Holds(transaction[0].partition, transaction[0].Record))
	}
	e.Acknowledged, e.Aborted, e.Compacted = s.acknowledged, s.aborted, s.superseded()
	for _, records := range []check.Records{e.Acknowledged, e.Aborted, e.Compacted} {
		records.Sort()
	}
	for partition, records := range e.Acknowledged {
		for _, r := range records {
			if !log.Holds(partition, r) && !e.Compacted.Holds(partition, r) {
				return fmt.Errorf("the brokers lost offset %d of partition %d, which they had acknowledged", r.Offset, partition)
			}
		}
	}
	for partition, records := range log {
		for _, r := range records {
			if !e.Acknowledged.Holds(partition, r) {
				return fmt.Errorf("the brokers serve offset %d of partition %d, which was never committed", r.Offset, partition)
			}
		}
	}
	return nil
}

// superseded returns the records that compaction may take.
func (s *source) superseded() check.Records {
	slices.SortFunc(s.reused, func(a, b entry) int { return cmp.Compare(b.Offset, a.Offset) })
	superseded, later := check.Records{}, map[entry]bool{}
	for _, e := range s.reused {
		key := entry{partition: e.partition, reusedKey: e.reusedKey}
		if later[key] {
			superseded.Add(e.partition, e.Record)
		}
		later[key] = true
	}
	return superseded
}
