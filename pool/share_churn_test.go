package pool_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

// Two processes open and evict the keys of one group at odd moments, so that changes of the subscription overlap.
func TestKeysThatComeAndGoPassNoRecordOverAndEndUpWithTheirPartitions(t *testing.T) {
	t.Parallel()
	const partitions, records, rounds = 2, 100, 6
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, topics, seed := kt.Context(t), kt.Start(t).NewTopics(5, partitions), rand.Uint64()
		t.Log("seed", seed)
		processes := []*kt.Process{kt.NewProcess(t, protocol), kt.NewProcess(t, protocol)}
		for _, p := range processes {
			p.Lease(topics[0].Key) // This key stays, so that each process is one member throughout.
		}
		topics = topics[1:]
		read := make([][partitions][records]atomic.Bool, len(topics))
		visit := func(p *kt.Process, i int, stay time.Duration) error {
			l, err := p.Acquire(ctx, topics[i].Key, pool.Grace(time.Hour))
			if err != nil {
				return err
			}
			brief, cancel := context.WithTimeout(ctx, stay)
			defer cancel()
			if b, err := l.Poll(brief, 3); err == nil {
				for _, r := range b.Records {
					read[i][r.Partition][r.Offset].Store(true)
				}
				<-brief.Done() // A revoke meanwhile waits for the mark, and holds the member up.
				_ = b.Mark()   // The claim may have ended.
			} else if !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			_ = p.Evict(ctx, topics[i].Key) // Its commit may fail in a rebalance, which only has records read again.
			return nil
		}

		var churning sync.WaitGroup
		for i, topic := range topics {
			topic.Produce(records, 0, 1)
			for j, p := range processes {
				churning.Go(func() {
					random := rand.New(rand.NewPCG(seed, uint64(2*i+j)))
					for range rounds {
						if err := visit(p, i, time.Duration(random.IntN(600))*time.Millisecond); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		churning.Wait()

		for i, l := range leaseAll(t, processes[0], topics, partitions) {
			for _, claim := range kt.Claims(t, l, partitions) {
				for offset := range claim.Start() {
					kt.Equal(t, "a record below the start was read", read[i][claim.Partition()][offset].Load(), true)
				}
			}
		}
	})
}
