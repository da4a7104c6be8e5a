package pooltest_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/klease-io/klease/pool/pooltest"
)

func Example() {
	t := &exampleT{} // In a test, this is its *testing.T.
	defer t.cleanUp()

	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b")
	rig.FailCommits()
	l := rig.Acquire()
	batch, err := l.Poll(context.Background(), 0)
	if err != nil || batch.Mark() != nil {
		t.Fatalf("polling and marking: %v", err)
	}
	l.Release()

	rig.Advance(time.Second)
	fmt.Println("while commits fail:", rig.Committed(0))
	rig.RestoreCommits()
	rig.Advance(time.Second)
	fmt.Println("after:", rig.Committed(0))
	// Output:
	// while commits fail: -1
	// after: 2
}

type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Output() io.Writer                 { return io.Discard }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) cleanUp() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
