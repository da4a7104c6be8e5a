package main

import (
	"context"
	"testing"

	"github.com/klease-io/klease/pool/pooltest"
)

func TestItIsReadyOnlyWhenItHasTheBacklog(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 3})
	rig.Produce(0, make([]string, 500)...)
	rig.Produce(2, make([]string, 300)...)

	ctx, stop := context.WithCancel(t.Context())
	atReady := -1
	err := serve(ctx, rig.Pool, rig.Key, func(indexed int) {
		atReady = indexed
		stop()
	})
	if err != nil || atReady != 800 {
		t.Fatalf("ready with %d records: %v", atReady, err)
	}
}
