package lease_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// A gate holds the first goroutine that comes to a point after it was shut.
type gate struct {
	shut          atomic.Bool
	reached, open chan struct{}
}

func newGate(t *testing.T, p *kt.Process, at perturb.Point) *gate {
	g := &gate{reached: make(chan struct{}), open: make(chan struct{})}
	seam.Of(p.Pool).Perturb = func(point perturb.Point) {
		if point == at && g.shut.CompareAndSwap(true, false) {
			close(g.reached)
			select {
			case <-g.open:
			case <-t.Context().Done():
			}
		}
	}
	return g
}

// The holder has marked 10 and read 20 when a fetch from there or beyond is about to be sent, or has been
// answered. Before it gets any further, the partition is revoked and comes back, to begin at 10.
func TestWhatWasDecidedInOnePeriodOfOwnershipDoesNotLandInTheNext(t *testing.T) {
	t.Parallel()
	for _, point := range []perturb.Point{perturb.BeforeFetch, perturb.AfterFetch} {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			eager := kgo.Balancers(kgo.StickyBalancer())
			topic := kt.Start(t).NewTopic(1)
			topic.Produce(20, 0)
			p := kt.NewProcess(t, eager, longPoll())
			g := newGate(t, p, point)
			l := p.Lease(topic.Key)
			finish(t, l, 10)
			claim := kt.Read(t, l, 10)[0].Claim
			g.shut.Store(true)
			topic.Produce(10, 0)
			<-g.reached

			rival := kt.NewProcess(t, eager)
			rival.Lease(topic.Key)
			<-claim.Context().Done()
			kt.Must(t, rival.Close(kt.Context(t)))
			kt.Equal(t, "where the partition comes back", kt.Claims(t, l, 1)[0].Start(), 10)
			polled := pollAside(t, l)
			close(g.open)

			got := <-polled
			kt.Must(t, got.err)
			kt.Equal(t, "the batch and its first record", [2]int64{got.Start, got.Records[0].Offset}, [2]int64{10, 10})
		})
	}
}

func TestARevokeWaitsForTheCommitThatWasAboutToBeSent(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(2)
		first := kt.NewProcess(t, protocol)
		g := newGate(t, first, perturb.BeforeCommit)
		a := first.Lease(topic.Key)
		claims := readEach(t, a, topic, 10)
		kt.Must(t, errors.Join(claims[0].Mark(0, 3), claims[1].Mark(0, 3)))
		g.shut.Store(true)
		committed := make(chan error, 1)
		go func() { committed <- a.Commit(t.Context()) }()
		<-g.reached
		kt.Must(t, a.MarkAll())

		b := kt.NewProcess(t, protocol).Lease(topic.Key)
		select {
		case <-claims[0].Context().Done():
		case <-claims[1].Context().Done():
		}
		kt.Equal(t, "partitions that it still has", len(first.Stats().Consumers[0].Partitions), 2)
		close(g.open)
		kt.Equal(t, "where the newcomer starts", kt.Claims(t, b, 1)[0].Start(), 10)
		if err := <-committed; !errors.Is(err, lease.ErrCommitPending) { // It may have timed out at the gate.
			kt.Must(t, err)
		}
		kt.Equal(t, "the commits", [2]int64{topic.Committed(0), topic.Committed(1)}, [2]int64{10, 10})
	})
}

// It would be sent beside the revoke's own, and might land after the next owner's.
func TestNoCommitBeginsWhileARevokeIsUnderWay(t *testing.T) {
	t.Parallel()
	topic, first := kt.Start(t).NewTopic(2), kt.NewProcess(t)
	g := newGate(t, first, perturb.DuringRevoke)
	l := first.Lease(topic.Key)
	readEach(t, l, topic, 10)
	kt.Must(t, l.MarkAll())
	g.shut.Store(true)
	newcomer := kt.NewProcess(t).Lease(topic.Key)
	<-g.reached

	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	kt.Is(t, l.Commit(brief), lease.ErrCommitPending)
	kt.Equal(t, "commits sent", first.Wire.Count(kmsg.OffsetCommit), 0)
	close(g.open)
	kt.Equal(t, "where the newcomer starts", kt.Claims(t, newcomer, 1)[0].Start(), 10)
}

// Their fetches are large enough to be unpacked side by side, and the readers share them.
func TestBacklogsComeInOrderToReadersThatGoBackAtRandom(t *testing.T) {
	t.Parallel()
	const partitions, each = 4, 2000
	topic, p := kt.Start(t).NewTopic(partitions), kt.NewProcess(t)
	random, records := rand.NewChaCha8([32]byte{}), make([]*kgo.Record, partitions*each)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Value: make([]byte, 500)}
		_, _ = random.Read(records[i].Value)
	}
	for some := range slices.Chunk(records, 400) {
		topic.Send(some...)
	}
	read := func(key pool.Key) error {
		ctx, next := kt.Context(t), [partitions]int64{}
		for total := 0; total < len(records); {
			l, err := p.Acquire(ctx, key, pool.Partitions(0, 1, 2, 3))
			if err != nil {
				return err
			}
			b, err := l.Poll(ctx, 400)
			if err == nil && rand.IntN(10) > 0 {
				for _, r := range b.Records {
					at := &next[r.Partition]
					if r.Offset != *at || !bytes.Equal(r.Value, records[*at*partitions+int64(r.Partition)].Value) {
						err = fmt.Errorf("partition %d: offset %d is not the record at %d", r.Partition, r.Offset, *at)
					}
					r.Value[0], *at, total = ^r.Value[0], *at+1, total+1 // The others must not see that change.
				}
				err = errors.Join(err, b.Mark())
			}
			if l.Release(); err != nil {
				return err
			}
		}
		return nil
	}
	var readers sync.WaitGroup
	errs := make([]error, 3)
	for i := range errs {
		key := topic.Key
		key.Group += fmt.Sprint("-", i)
		readers.Go(func() { errs[i] = read(key) })
	}
	readers.Wait()
	kt.Must(t, errors.Join(errs...))
}

// A ledger knows how far each partition has been marked, by anyone.
type ledger struct {
	mu     sync.Mutex
	marked []int64
}

func (g *ledger) get(partition int32) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.marked[partition]
}

// task reads a few batches and marks most of them. It fails if a claim begins past unfinished work, or has a hole.
func (g *ledger) task(ctx context.Context, random *rand.Rand, p *kt.Process, key pool.Key) error {
	var opts []pool.Option
	if random.IntN(3) == 0 {
		opts = append(opts, pool.Resume(func(_ context.Context, partition int32) (int64, bool, error) { return g.get(partition), true, nil }))
	}
	l, err := p.Acquire(ctx, key, opts...)
	if err != nil {
		return err
	}
	defer l.Release()
	for range 1 + random.IntN(8) {
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		b, err := l.Poll(brief, 1+random.IntN(20))
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		id := b.Claim.Partition()
		if b.Start > g.get(id) || int64(len(b.Records)) != b.Next-b.Start || b.Records[0].Offset != b.Start {
			return fmt.Errorf("partition %d is done up to %d, and its batch from %d to %d has %d records from %d", id, g.get(id), b.Start, b.Next, len(b.Records), b.Records[0].Offset)
		}
		switch random.IntN(12) {
		case 0:
			return nil
		case 1:
			_ = b.Claim.Rewind()
			continue
		case 2:
			b.Claim.Pause()
		}
		g.mu.Lock()
		g.marked[id] = max(g.marked[id], b.Next)
		g.mu.Unlock()
		_ = b.Mark() // Its claim may have ended.
	}
	if random.IntN(4) == 0 {
		_ = l.Commit(ctx) // It may meet a rebalance.
	}
	return nil
}

func TestNothingIsPassedOverWhenEveryStepIsDelayedAtRandom(t *testing.T) {
	t.Parallel()
	const partitions, each = 4, 40
	rounds := kt.Sized(2, 8)
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		seed := rand.Uint64()
		t.Logf("seed %d", seed)
		ctx, topic := kt.Context(t), kt.Start(t).NewTopic(partitions)
		book := &ledger{marked: make([]int64, partitions)}
		var mu sync.Mutex
		pauses := rand.New(rand.NewPCG(seed, 0))
		dawdle := func(perturb.Point) {
			mu.Lock()
			pause := max(0, time.Duration(pauses.ExpFloat64()*float64(15*time.Millisecond))-10*time.Millisecond)
			mu.Unlock()
			time.Sleep(pause)
		}
		start := func(n int) (stop func()) {
			// Every other one has room for one round of fetches alone.
			p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: int64(n % 2)}, pool.ConsumerConfig{
				Options: []kgo.Opt{protocol, kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond)},
			})
			seam.Of(p.Pool).Perturb = dawdle
			running, cancel := context.WithCancel(ctx)
			var wg sync.WaitGroup
			wg.Go(func() {
				for random := rand.New(rand.NewPCG(seed, uint64(n))); running.Err() == nil; {
					if err := book.task(running, random, p, topic.Key); err != nil && running.Err() == nil {
						t.Error(err)
						return
					}
				}
			})
			return sync.OnceFunc(func() {
				cancel()
				wg.Wait()
				_ = p.Close(ctx) // Its last commit may meet a rebalance.
			})
		}

		defer start(1)()
		stopRival := func() {}
		defer func() { stopRival() }()
		for round := range rounds {
			if topic.Fake != nil {
				topic.Fake.ShufflePartitionLeaders()
			}
			topic.Produce(each, 0, 1, 2, 3)
			if round%2 == 0 {
				stopRival = start(2 + round)
			} else {
				stopRival()
			}
			for id := range int32(partitions) {
				kt.Await(t, func() error { return kt.Want("caught up", book.get(id) == int64(each*(round+1)) || t.Failed(), true) })
				if commit := topic.Committed(id); commit > book.get(id) {
					t.Fatalf("partition %d is committed at %d, past its mark", id, commit)
				}
			}
		}
	})
}
