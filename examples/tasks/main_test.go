package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klease-io/klease/pool/pooltest"
)

// This is how to test task code of your own.
func TestATaskOutlivesAFailedCommit(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, make([]string, 200)...)

	rig.FailCommits()
	if err := task(t.Context(), rig.Pool, rig.Key); err != nil || rig.Committed(0) != -1 {
		t.Fatalf("commit %d: %v", rig.Committed(0), err)
	}
	rig.RestoreCommits()
	if err := task(t.Context(), rig.Pool, rig.Key); err != nil || rig.Committed(0) != 200 {
		t.Fatalf("commit %d: %v", rig.Committed(0), err)
	}
	if rig.Rebalances() != 1 {
		t.Fatalf("%d rebalances, want only the first join", rig.Rebalances())
	}
	if rig.Advance(time.Minute); rig.Members() != 0 {
		t.Fatal("the consumer was not reaped")
	}
}

func TestTheProgramRunsAndIsTheOneInTheReadme(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, make([]string, 400)...)
	os.Args = []string{"tasks", rig.Key.Cluster}
	if main(); rig.Committed(0) != 300 {
		t.Fatalf("commit %d, want 300", rig.Committed(0))
	}
	readme, readmeErr := os.ReadFile("../../README.md")
	program, err := os.ReadFile("main.go")
	if readmeErr != nil || err != nil || !strings.Contains(string(readme), string(program)) {
		t.Fatalf("the README does not hold this program: %v, %v", readmeErr, err)
	}
}
