package testlog_test

import (
	"sync"
	"testing"

	"github.com/klease-io/klease/internal/testing/kafkatest/testlog"
)

// It can fail only under the race detector.
func TestALineMayComeWhileItsTestEnds(t *testing.T) {
	var writing sync.WaitGroup
	defer writing.Wait()
	ended := make(chan struct{})
	defer close(ended)
	t.Run("outer", func(t *testing.T) {
		t.Run("inner", func(*testing.T) {}) // Nothing then orders the outer test's end before a later write.
		w := testlog.Writer(t)
		writing.Go(func() {
			for {
				select {
				case <-ended:
					return
				default:
					_, _ = w.Write(nil)
				}
			}
		})
	})
}
