package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// spared is the most offsets by which the new log start stays behind the witness's position.
const spared = 100

// topicSettings have the cleaner follow the producers closely.
func (o options) topicSettings() map[string]*string {
	if !o.compaction {
		return nil
	}
	return map[string]*string{"cleanup.policy": new("compact,delete"), "segment.ms": new("1000"), "min.cleanable.dirty.ratio": new("0")}
}

// outrunWorkers has the log lose records that the workers have yet to read.
func (t *trial) outrunWorkers(ctx context.Context) error {
	if !pause(ctx, t.duration/2) {
		return ctx.Err()
	}
	t.calm.Lock()
	defer t.calm.Unlock()
	_ = persist(ctx, 30*time.Second, func(ctx context.Context) error { // If this times out, the checker reports that no gap was met.
		if begun, err := t.begun(ctx); err != nil || !begun[0] {
			return errors.New("not yet")
		}
		return nil
	})
	t.log.Add(history.Event{Kind: history.Fault, Text: "all workers killed at once"})
	for _, c := range t.children {
		c.kill()
	}
	t.awaitUnread(ctx)
	if pause(ctx, 4*time.Second) && t.retention { // The pause gives the log cleaner time to run.
		random := t.random(16)
		_ = persist(ctx, 30*time.Second, func(ctx context.Context) error { // If this times out, the checker reports that no gap was met.
			return t.expire(ctx, random, func(partition int32) bool { return partition%2 == 0 })
		})
	}
	for _, c := range t.children {
		if err := c.start(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// awaitUnread returns when partition 0 has records to lose that no worker has seen, however slow the producers are.
func (t *trial) awaitUnread(ctx context.Context) {
	goal := int64(0)
	_ = persist(ctx, 30*time.Second, func(ctx context.Context) error { // If this times out, the checker reports that no gap was met.
		if goal == 0 {
			ends, err := t.admin.ListEndOffsets(ctx, worker.Topic)
			if err := errors.Join(err, ends.Error()); err != nil {
				return err
			}
			goal = ends[worker.Topic][0].Offset + 3*spared
		}
		if t.witness.reached(0) < goal {
			return errors.New("not yet")
		}
		return nil
	})
}

func (t *trial) retentionFaults(random *rand.Rand) []fault {
	return mayMiss([]fault{{"log starts moved", func(ctx context.Context) error {
		return t.expire(ctx, random, func(int32) bool { return random.IntN(3) == 0 })
	}}})
}

// begun says which partitions every group has a commit for. In the others a group would begin at the log's start, with no gap to show.
func (t *trial) begun(ctx context.Context) (map[int32]bool, error) {
	builders, err := t.committed(ctx, history.Builders, worker.Topic)
	leases, leasesErr := t.committed(ctx, history.Leases, worker.Topic)
	begun := map[int32]bool{}
	for partition, at := range builders {
		begun[partition] = at > 0 && leases[partition] > 0
	}
	return begun, errors.Join(err, leasesErr)
}

// expire moves the log's start as retention does, but to any offset, and never past what the harness's own reader has seen.
func (t *trial) expire(ctx context.Context, random *rand.Rand, chosen func(partition int32) bool) error {
	begun, err := t.begun(ctx)
	if err != nil {
		return err
	}
	var starts kadm.Offsets
	for partition := range t.source.partitions.Load() {
		if at := t.witness.reached(partition) - random.Int64N(spared); begun[partition] && at > 0 && chosen(partition) {
			t.log.Add(history.Event{Kind: history.LogStart, Partition: partition, Start: at})
			starts.AddOffset(worker.Topic, partition, at, -1)
		}
	}
	if len(starts) == 0 {
		return errMissed
	}
	moved, err := t.admin.DeleteRecords(ctx, starts)
	return errors.Join(err, moved.Error())
}
