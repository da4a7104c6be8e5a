package main

import (
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"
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
		c.json, c.live = true, false
		return slog.New(slog.NewJSONHandler(c, options))
	}
	return slog.New(slog.NewTextHandler(c, options))
}

// A console is standard error. On a terminal it keeps a live line below the log.
type console struct {
	file       *os.File
	live, json bool

	mu   sync.Mutex
	line string
}

const clearLine = "\r\x1b[K"

func newConsole(file *os.File) *console {
	return &console{file: file, live: term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == "" {
		return c.file.Write(p)
	}
	_, err := c.file.WriteString(clearLine + string(p) + c.line)
	return len(p), err
}

// show replaces the live line, or with "" removes it.
func (c *console) show(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 && len(line) >= width {
		line = line[:width-1] // A line that wraps cannot be cleared.
	}
	if line != c.line {
		c.line = line
		_, _ = c.file.WriteString(clearLine + line)
	}
}

// fatal reports the error that ends the command, in a form that suits whoever reads the log.
func (c *console) fatal(log *slog.Logger, err error) {
	if c.json {
		log.Error("failed", "error", err)
		return
	}
	_, _ = fmt.Fprintln(c, "klease:", err)
}
