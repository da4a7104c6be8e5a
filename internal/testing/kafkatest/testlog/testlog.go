// Package testlog sends a pool's log to a test's.
package testlog

import (
	"io"
	"sync"
	"testing"
)

// Writer is t.Output, but drops what comes after the cleanups that are registered later have run. A dial of
// franz-go's may log after its client has closed, and writing to a test that is ending is a data race.
func Writer(t testing.TB) io.Writer {
	w := &writer{to: t.Output()}
	t.Cleanup(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.to = io.Discard
	})
	return w
}

type writer struct {
	mu sync.Mutex
	to io.Writer
}

func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
