package iceberg

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
)

// There are more segments than a builder encodes at once. It is not parallel, since other tests would space out the seals.
func TestAllTheSegmentsThatAreReadyShareCommits(t *testing.T) {
	const partitions = 100
	rig := pooltest.New(t, pooltest.Config{Partitions: partitions})
	for partition := range int32(partitions) {
		rig.Produce(partition, "a", "b")
	}
	cfg := inMemory(t)
	cfg.Tables = map[string]string{rig.Key.Topic: orders.Topic}
	var commits atomic.Int64
	s := intercepted(cfg, func(call, name string, do func() error) error {
		if isCommit(call, name) {
			commits.Add(1)
		}
		return do()
	})
	s.linger = time.Hour // so that a slow machine makes no more commits

	b := must(segment.NewBuilder(rig.Pool, segment.Config{Sink: s}))
	task := b.Start(t.Context(), segment.Assignment{Key: rig.Key})
	rig.AwaitRead()
	rig.Advance(10 * time.Minute)
	task.Stop()
	if _, err := task.Wait(); err != nil {
		t.Fatal(err)
	}
	wantOffsets(t, s, slices.Repeat([]int64{2}, partitions)...)
	if n := commits.Load() - 1; n > 5 { // The first creates the table.
		t.Errorf("%d segments took %d commits", partitions, n)
	}
}

func TestASegmentIsCommittedThoughTheCallThatLedItsCommitWasCancelled(t *testing.T) {
	t.Parallel()
	cfg := inMemory(t)
	mustPublish(t, must(New(cfg)), 0, 0, 1)
	leader, cancel := context.WithCancel(t.Context())
	defer cancel()
	followed, tries := make(chan error, 1), 0
	var s *Sink
	s = intercepted(cfg, func(call, name string, do func() error) error {
		if leader.Err() != nil || !isCommit(call, name) {
			return do()
		}
		if tries++; tries == 1 { // The follower joins the leader's second try.
			go func() { followed <- publishRecords(t.Context(), s, numbered(1, 0, 2)) }()
			kt.Await(t, func() error { return kt.Want("segments that are ready", len(readyIn(s)), 1) })
			mustPublish(t, must(New(cfg)), 2, 0, 1)
			return do()
		}
		cancel()
		return leader.Err()
	})
	if err := publishRecords(leader, s, numbered(0, 1, 2)); !errors.Is(err, context.Canceled) {
		t.Errorf("the leader got %v", err)
	}
	if err := <-followed; err != nil {
		t.Errorf("the follower got %v", err)
	}
	wantOffsets(t, s, 1, 2, 1)
}

func readyIn(s *Sink) []*request {
	c := s.topic(orders.Topic).commits
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.ready)
}
