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
