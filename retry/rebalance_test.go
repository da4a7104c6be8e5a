package retry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

// visit has another member take one of a topic's two partitions from m and give it back untouched.
func visit(m *member, key pool.Key, protocol kgo.Opt) (moved int32) {
	m.t.Helper()
	rival := kt.NewProcess(m.t, protocol)
	moved = kt.Claims(m.t, rival.Lease(key), 1)[0].Partition()
	kt.Must(m.t, rival.Evict(kt.Context(m.t), key))
	kt.Await(m.t, func() error { return kt.Want("partitions", len(m.partitions(key.Topic)), 2) })
	return moved
}

func TestAWaitingRetryThatLeavesAndComesBackIsReadAgainAndNotEarly(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		s := sourceOn(t, kt.Start(t), 2)
		waiting := s.name("retry-60000")
		m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{time.Minute}}, func(_ context.Context, r *kgo.Record) error {
			if len(r.Headers) == 0 {
				return errBroken
			}
			return nil
		}, protocol, kgo.FetchMaxWait(50*time.Millisecond))
		due := m.Clock.Now().Add(time.Minute)

		// Five batches fill each partition's room, so both are paused when the rebalance comes.
		const n = 5
		awaitRead := func(position int64) {
			for id := range int32(2) {
				m.awaitPartition(waiting, "read", func(p pool.PartitionStats) bool { return p.Partition == id && p.Position == position })
			}
		}
		for i := range int64(n) {
			s.Produce(1, 0, 1)
			awaitRead(i + 1)
		}
		m.advance(time.Minute - time.Nanosecond)
		visit(m, pool.Key{Topic: waiting, Group: s.Key.Group + "/" + waiting, Cluster: s.Addrs}, protocol)
		awaitRead(n)

		m.advance(time.Nanosecond)
		m.awaitMark(waiting, 0, n)
		m.awaitMark(waiting, 1, n)
		for _, c := range m.awaitCalls("", 4*n)[2*n:] {
			kt.Equal(t, "the retry's distance from its due time", c.at.Sub(due), 0)
		}
	})
}

func TestARevokeIsNoFailureAndItsCallEndsBeforeTheNextBegins(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		s := sourceOn(t, kt.Start(t), 2)
		s.Produce(1, 0, 1)
		slow, finish := context.WithCancel(t.Context())
		defer finish()
		var running, revoked [2]atomic.Int32
		m := s.run(retry.Config{Attempts: 1}, func(ctx context.Context, r *kgo.Record) error {
			if running[r.Partition].Add(1) > 1 {
				t.Errorf("two calls at once for partition %d", r.Partition)
			}
			defer running[r.Partition].Add(-1)
			<-slow.Done()
			if ctx.Err() != nil {
				revoked[r.Partition].Add(1)
			}
			return ctx.Err()
		}, protocol, kgo.FetchMaxWait(50*time.Millisecond))
		m.awaitCalls("", 2)

		moved := visit(m, s.Key, protocol)
		m.awaitPartition(s.Key.Topic, "read again", func(p pool.PartitionStats) bool { return p.Partition == moved && p.Position == 1 })
		s.read(s.name("dlt"), 0)
		finish()
		m.awaitMark(s.Key.Topic, 0, 1)
		m.awaitMark(s.Key.Topic, 1, 1)
		m.stop()
		m.awaitCalls(kt.Value(moved, 0), 2)
		kt.Equal(t, "cancelled calls", revoked[moved].Load(), 1)
		s.read(s.name("dlt"), 0)
	})
}
