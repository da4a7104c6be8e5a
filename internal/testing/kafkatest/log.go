package kafkatest

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// A Log keeps what is written to it, from any goroutine.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Await returns when words have been written.
func (l *Log) Await(t testing.TB, words string) {
	t.Helper()
	Await(t, func() error {
		text := l.String()
		return Want("the log has "+words+":\n"+text, strings.Contains(text, words), true)
	})
}
