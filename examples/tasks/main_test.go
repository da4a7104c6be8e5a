package main

import (
	"os"
	"regexp"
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

func TestTheProgramRunsAndIsTheOneInTheManual(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, make([]string, 400)...)
	os.Args = []string{"tasks", rig.Key.Cluster}
	if main(); rig.Committed(0) != 300 {
		t.Fatalf("commit %d, want 300", rig.Committed(0))
	}
	program := read(t, "main.go")
	for page, function := range map[string]string{"README.md": "task", "docs/library.md": "main"} {
		code := regexp.MustCompile(`(?ms)^func ` + function + `\(.*?^}`).FindString(program)
		if code == "" || !strings.Contains(read(t, "../../"+page), code) {
			t.Errorf("%s does not show this program's %s", page, function)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
