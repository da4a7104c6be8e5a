package main

import (
	"testing"
	"time"

	"github.com/klease-io/klease/pool/pooltest"
)

func TestTheDatabaseDecidesWhereReadingBegins(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b", "c", "d", "e")

	// An earlier process counted three records and died before any commit.
	db := &database{total: 3, next: map[int32]int64{0: 3}}
	if err := count(t.Context(), rig.Pool, rig.Key, db); err != nil || db.total != 5 {
		t.Fatalf("counted %d: %v", db.total, err)
	}
	if rig.Advance(time.Second); rig.Committed(0) != 5 {
		t.Fatalf("commit %d, want 5", rig.Committed(0))
	}
}
