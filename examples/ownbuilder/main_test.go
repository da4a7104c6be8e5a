package main

import (
	"strings"
	"testing"

	"github.com/klease-io/klease/pool/pooltest"
)

func TestARebalanceInTheMiddleOfASegmentRepeatsNothing(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	var flushed string
	done := make(chan error)
	go func() {
		done <- build(t.Context(), rig.Pool, rig.Key, 4, func(s *segment) error {
			flushed += strings.Join(s.values, "")
			return nil
		})
	}()

	rig.Produce(0, "a", "b")
	rig.AwaitRead()
	rig.TakePartition(0)
	rig.Produce(0, "c", "d")
	rig.ReturnPartition(0)
	if err := <-done; err != nil || flushed != "abcd" || rig.Committed(0) != 4 {
		t.Fatalf("flushed %q and committed %d: %v", flushed, rig.Committed(0), err)
	}
}

func TestARevokedPartitionsOpenSegmentIsFlushedAndCommitted(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 2})
	done := make(chan error)
	go func() { done <- build(t.Context(), rig.Pool, rig.Key, 3, func(*segment) error { return nil }) }()

	rig.Produce(0, "a", "b")
	rig.AwaitRead()
	rig.TakePartition(0)
	handedOver := rig.Committed(0)
	rig.Produce(1, "c")
	if err := <-done; err != nil || handedOver != 2 {
		t.Fatalf("the next owner began at %d: %v", handedOver, err)
	}
}

func TestATaskLeavesNoPartitionsWorkToBeDoneAgain(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	for partition := range int32(3) {
		rig.Produce(partition, "a", "b")
	}
	flushed := 0
	err := build(t.Context(), rig.Pool, rig.Key, 6, func(s *segment) error {
		flushed += len(s.values)
		return nil
	})
	if committed := rig.Committed(0) + rig.Committed(1) + rig.Committed(2); err != nil || flushed != 6 || committed != 6 {
		t.Fatalf("flushed %d and committed %d of 6: %v", flushed, committed, err)
	}
}
