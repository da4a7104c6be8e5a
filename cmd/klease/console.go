package main

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/klease-io/klease/internal/cli/printable"
)

type logFlags struct{ level, format choice }

func (f *logFlags) register(root *cobra.Command) {
	f.level.register(root, root.PersistentFlags(), "log-level", "the least that is logged", "info", "debug", "warn", "error")
	f.format.register(root, root.PersistentFlags(), "log-format", "the form of log lines", "text", "json")
}

func (f *logFlags) logger(c *console) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[f.level.value]}
	if f.format.value == "json" {
		c.json.Store(true)
		c.live = false
		return slog.New(slog.NewJSONHandler(c, options))
	}
	return slog.New(slog.NewTextHandler(c, options))
}

// A console is standard error. On a terminal it keeps a live line below the log.
type console struct {
	file     *os.File
	live     bool
	json     atomic.Bool
	stopping <-chan struct{}
	stuck    atomic.Bool // a write was given up on, and has not ended yet

	mu   sync.Mutex // guards line and the file, and may be held for ever by a write
	line string
}

const (
	clearLine = "\r\x1b[K"
	// writeGrace is how long a process that was told to stop waits for standard error to be read.
	writeGrace = 500 * time.Millisecond
)

func newConsole(file *os.File, stopping <-chan struct{}) *console {
	return &console{file: file, stopping: stopping, live: term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

// locked runs write under mu. After the first signal it does not wait long for that, and drops
// what follows until the reader is back: to publish and leave the group matters more than to say so.
func (c *console) locked(write func()) {
	if c.stuck.Load() {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.mu.Lock()
		defer c.mu.Unlock()
		write()
	}()
	select {
	case <-done:
		return
	case <-c.stopping:
	}
	select {
	case <-done:
	case <-time.After(writeGrace):
		c.stuck.Store(true)
		go func() {
			<-done
			c.stuck.Store(false)
		}()
	}
}

// Write never fails, since there is nowhere to say so.
func (c *console) Write(p []byte) (int, error) {
	text := string(printable.Append(nil, p))
	c.locked(func() {
		if c.line != "" {
			text = clearLine + text + c.line
		}
		_, _ = c.file.WriteString(text)
	})
	return len(p), nil
}

// show replaces the live line, or with "" removes it.
func (c *console) show(line string) {
	c.locked(func() {
		if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 && len(line) >= width {
			line = line[:width-1] // A line that wraps cannot be cleared.
		}
		if line != c.line {
			c.line = line
			_, _ = c.file.WriteString(clearLine + line)
		}
	})
}

// fatal reports the error that ends the command, in a form that suits whoever reads the log.
func (c *console) fatal(err error) {
	if c.json.Load() {
		slog.New(slog.NewJSONHandler(c, nil)).Error("failed", "error", err)
		return
	}
	_, _ = fmt.Fprintln(c, "klease:", err)
}
