package lease_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

var (
	protocolSeed  = flag.Uint64("protocol.seed", 0, "the first seed of the test of Fetch answers; 0 for any")
	protocolSeeds = flag.Uint64("protocol.seeds", 6, "how many seeds it runs, counting up")
)

// A seed settles the logs and the settings. Which request meets which fault also depends on timing.
func TestEveryKeyGetsExactlyItsLogWhateverTheBrokersAnswer(t *testing.T) {
	t.Parallel()
	first := *protocolSeed
	if first == 0 {
		first = 1 + rand.Uint64N(1e9)
	}
	for seed := first; seed < first+*protocolSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			t.Logf("run it again with -protocol.seed=%d -protocol.seeds=1", seed)
			readThroughFaults(t, seed)
		})
	}
}

func readThroughFaults(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	brokers, partitions, batches := 3, 3, 60
	if seed%2 == 0 && random.IntN(2) == 0 { // Many partitions on one broker are planned differently.
		brokers, partitions, batches = 1, 12, 15
	}
	memory, moves := []int64{0, 1, 256 << 10}[seed%3], 25
	if memory == 1 { // Each batch then takes a fetch, and a rewind waits a second for what it has set aside to be taken back.
		moves, batches = 3, batches/2
	}
	s := newStagedBrokers(t, brokers)
	faults := &fetchFaults{s, rand.New(rand.NewPCG(seed, 1)), int32(brokers), brokers > 1 && random.IntN(3) > 0, 200}
	s.alter, s.finish = faults.onPartition, faults.onAnswer

	var holders []*checkedHolder
	var growing []*stagedLog
	for range 4 {
		key, logs := s.addTopic(int32(partitions))
		for _, log := range logs {
			log.invent(random, batches)
			log.show(random.IntN(batches))
		}
		growing = append(growing, logs...)
		for group := range 1 + random.IntN(2) {
			key.Group = fmt.Sprint("group", group)
			holders = append(holders, newCheckedHolder(key, logs, moves, random.Uint64()))
		}
	}
	s.serve()

	// The long poll outlasts the test, so a partition that is left to wait for its end is a hang.
	opts := []kgo.Opt{longPoll(), kgo.MetadataMinAge(10 * time.Millisecond), kgo.Rack("rack")}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), int16(oneOf(random, 11, 12, 13, 17)))
	for _, opt := range []kgo.Opt{
		kgo.MaxVersions(versions), kgo.FetchMaxPartitionBytes(2000), kgo.FetchMaxBytes(5000), kgo.RecheckPreferredReplicaInterval(50 * time.Millisecond),
	} {
		if random.IntN(3) == 0 {
			opts = append(opts, opt)
		}
	}
	p := kt.NewProcessWith(t, pool.Config{MaxFetchMemory: memory}, pool.ConsumerConfig{Options: opts})

	ctx, stop := context.WithCancel(kt.Context(t))
	defer stop()
	var wg sync.WaitGroup
	for _, h := range holders {
		wg.Go(func() {
			if err := h.run(ctx, p); err != nil && !errors.Is(err, context.Canceled) {
				t.Errorf("%s in %s, at %v: %v", h.key.Topic, h.key.Group, h.next, err)
				stop()
			}
		})
	}
	for pace := time.Tick(10 * time.Millisecond); len(growing) > 0; <-pace {
		if i := random.IntN(len(growing)); !s.show(growing[i], 1+random.IntN(5)) {
			growing = slices.Delete(growing, i, i+1)
		}
	}
	wg.Wait()
}

// A checkedHolder reads a key to its end, moves about on the way, and holds each batch against the log.
type checkedHolder struct {
	key    lease.Key
	logs   []*stagedLog
	random *rand.Rand
	moves  int // that it has yet to make

	next, marked []int64 // by partition
	claims       []*lease.Claim
}

func newCheckedHolder(key lease.Key, logs []*stagedLog, moves int, seed uint64) *checkedHolder {
	return &checkedHolder{
		key: key, logs: logs, random: rand.New(rand.NewPCG(seed, 0)), moves: moves,
		next: make([]int64, len(logs)), marked: make([]int64, len(logs)), claims: make([]*lease.Claim, len(logs)),
	}
}

func (h *checkedHolder) run(ctx context.Context, p *kt.Process) error {
	for ; ; copy(h.next, h.marked) {
		l, err := p.Acquire(ctx, h.key, pool.AllPartitions())
		if err != nil {
			return err
		}
		err = h.hold(ctx, l)
		if l.Release(); err != nil || h.done() {
			return err
		}
	}
}

func (h *checkedHolder) done() bool {
	return slices.EqualFunc(h.next, h.logs, func(next int64, log *stagedLog) bool {
		return len(log.between(next, log.end)) == 0
	})
}

// hold returns at the end of the logs, or sooner to leave records unmarked.
func (h *checkedHolder) hold(ctx context.Context, l *lease.Lease) error {
	for !h.done() {
		b, err := l.Poll(ctx, oneOf(h.random, 0, 0, 1, 4))
		if err != nil && isStaged(err) {
			continue
		}
		if err == nil {
			err = h.check(b)
		}
		if err == nil && h.random.IntN(3) == 0 {
			err = l.MarkAll()
			copy(h.marked, h.next)
		}
		if err != nil {
			return err
		}
		if h.moves == 0 || h.random.IntN(6) > 0 {
			continue
		}
		h.moves--
		switch id := b.Claim.Partition(); h.random.IntN(3) {
		case 0:
			return nil
		case 1:
			h.next[id], err = h.marked[id], b.Claim.Rewind()
		case 2:
			to := h.random.Int64N(b.Next + 1)
			h.next[id], h.marked[id], err = to, to, b.Claim.Seek(ctx, to)
		}
		if err != nil && !errors.Is(err, lease.ErrCommitPending) { // The move has been made all the same.
			return err
		}
	}
	return l.MarkAll()
}

func (h *checkedHolder) check(b lease.Batch) error {
	id := b.Claim.Partition()
	log, next := h.logs[id], h.next[id]
	// A new claim may begin beyond the holder's last mark, since offsets with no record need none.
	if b.Start < next || b.Start > next && b.Claim == h.claims[id] || b.Next <= b.Start || b.Skipped != 0 {
		return fmt.Errorf("%s: a batch runs from %d to %d and skips %d; want one from %d", log.name, b.Start, b.Next, b.Skipped, next)
	}
	want := log.between(next, b.Next)
	if len(b.Records) != len(want) {
		return fmt.Errorf("%s: got %d records from %d to %d, want %d", log.name, len(b.Records), next, b.Next, len(want))
	}
	for i, r := range b.Records {
		if r.Offset != want[i].offset || !bytes.Equal(r.Value, want[i].value) {
			return fmt.Errorf("%s: got %.20q at offset %d, want %.20q", log.name, r.Value, r.Offset, want[i].value)
		}
		clear(r.Value) // It is the holder's to change, and no other reader may see that.
	}
	h.next[id], h.claims[id] = b.Next, b.Claim
	return nil
}
