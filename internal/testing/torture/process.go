package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const (
	workerArgument = "worker"

	// stopPatience covers an assignment's last commit, an eviction and the pool's Close, with no broker answering.
	stopPatience = time.Minute
)

// runWorker is the child's side. Its Spec comes on standard input, which ends if the harness dies.
func runWorker(ctx context.Context) error {
	var spec worker.Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("reading the worker's spec: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return worker.Run(ctx, spec, logger.With("life", spec.Life))
}

// A child is one worker, through all its lives. One goroutine at a time may use it.
type child struct {
	program string
	spec    worker.Spec
	proxy   *proxy.Proxy
	log     *history.Log
	life    *life // nil before the first
}

type life struct {
	process *os.Process
	doomed  atomic.Bool // the harness has signalled it to end
	gone    chan struct{}
}

func (c *child) start() error {
	c.spec.Life++
	name := fmt.Sprintf("worker-%d.log", c.spec.Worker)
	output, err := os.OpenFile(filepath.Join(c.spec.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close() //nolint:errcheck // The child has its own copy.
	cmd := exec.CommandContext(context.Background(), c.program, workerArgument)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, ownGroup()
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1", "GOTRACEBACK=all")
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	l := &life{process: cmd.Process, gone: make(chan struct{})}
	c.life = l
	go func() {
		defer close(l.gone)
		// The code is -1 after a signal, which a worker may get before it is ready to catch it.
		if err := cmd.Wait(); !l.doomed.Load() || cmd.ProcessState.ExitCode() > 0 {
			c.broke(fmt.Sprintf("it ended by itself (%v); see %s", err, name))
		}
	}()
	return json.NewEncoder(input).Encode(c.spec)
}

func (c *child) broke(how string) {
	c.log.Add(history.Event{Kind: history.Broke, Worker: c.spec.Worker, Text: how})
}

// signal ignores a process that has ended, which start's goroutine reports.
func (c *child) signal(s os.Signal) { _ = c.life.process.Signal(s) }

func (c *child) kill() {
	if c.life != nil {
		c.life.doomed.Store(true)
		c.signal(os.Kill)
		<-c.life.gone
	}
}

// stop asks the worker to finish. One that does not leaves its goroutines in its log.
func (c *child) stop(ctx context.Context) {
	c.life.doomed.Store(true)
	c.signal(syscall.SIGTERM)
	select {
	case <-c.life.gone:
	case <-ctx.Done():
	case <-time.After(stopPatience):
		c.broke(fmt.Sprintf("it did not stop within %v", stopPatience))
		c.signal(syscall.SIGQUIT)
		pause(ctx, time.Second)
	}
	c.kill()
}
