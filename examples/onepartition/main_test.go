package main

import (
	"context"
	"testing"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

// untilReady runs the service on partition 1, shuts it down, and returns what it had handled when it was ready.
func untilReady(t *testing.T, rig *pooltest.Rig) (atReady int) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := serve(ctx, rig.Pool, rig.Key, 1, func(handled int) {
		atReady = handled
		stop()
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := rig.Pool.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	return atReady
}

func TestItIsReadyWithItsOwnBacklogThoughNobodyReadsTheOthers(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	rig.Produce(0, make([]string, 500)...)
	rig.Produce(1, make([]string, 300)...)
	if n := untilReady(t, rig); n != 300 || rig.Rebalances() != 0 {
		t.Fatalf("ready after %d records and %d rebalances", n, rig.Rebalances())
	}
}

func TestAfterARestartItGoesOnFromItsCommit(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	rig.Produce(1, make([]string, 300)...)
	untilReady(t, rig)
	rig.Produce(1, make([]string, 20)...)
	if n := untilReady(t, rig.AddPool(pool.Config{})); n != 20 {
		t.Fatalf("ready after %d records", n)
	}
}
