package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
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

// A child is one worker or command, across its restarts. Each process that it runs as is a life.
type child struct {
	arguments, env []string
	proxy          *proxy.Proxy // nil for the klease command
	desk           *desk        // nil unless it is `klease worker`
	log            *history.Log

	mu      sync.Mutex // held during a fault, unless the fault has write-locked trial.calm
	program string
	spec    worker.Spec
	life    *life     // nil before the first
	woke    time.Time // when it last started, or resumed after a freeze
}

type life struct {
	process *os.Process
	doomed  atomic.Bool // the harness has signalled it to end
	alone   atomic.Bool // it was a command that found no broker as it started, and so ended
	gone    chan struct{}
}

func (c *child) logPath() string {
	return filepath.Join(c.spec.Dir, fmt.Sprintf("worker-%d.log", c.spec.Worker))
}

func (c *child) start() error {
	c.spec.Life++
	output, err := os.OpenFile(c.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close() //nolint:errcheck // The child has its own copy.
	earlier, err := output.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), c.program, c.arguments...)
	cmd.Stderr, cmd.SysProcAttr, cmd.Env = output, ownGroup(), c.env
	input, inputErr := cmd.StdinPipe()
	answers, err := cmd.StdoutPipe()
	if err := errors.Join(inputErr, err); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	l, spec := &life{process: cmd.Process, gone: make(chan struct{})}, c.spec
	c.life, c.woke = l, time.Now()
	go func() {
		defer close(l.gone)
		if c.desk != nil {
			c.desk.listen(spec.Life, answers)
		}
		_, _ = io.Copy(io.Discard, answers)
		err := cmd.Wait()
		switch code := cmd.ProcessState.ExitCode(); {
		case code == 1 && c.proxy == nil && foundNoBroker(output.Name(), earlier):
			l.alone.Store(true)
			c.log.Add(history.Event{Kind: history.Noted, Worker: spec.Worker, Text: "command found no broker as it started"})
		case code == 1 && l.doomed.Load() && foundNoCatalog(output.Name(), earlier):
			c.log.Add(history.Event{Kind: history.Noted, Worker: spec.Worker, Text: "command was stopped while it waited for the catalog to start"})
		case !l.doomed.Load() || code > 0: // It is -1 after a signal, which a worker may get before it is ready to catch it.
			c.broke(fmt.Sprintf("it ended by itself (%v); see %s", err, filepath.Base(output.Name())))
		case err == nil:
			c.log.Add(history.Event{Kind: history.Stopped, Worker: spec.Worker, Life: spec.Life})
		}
	}()
	if c.desk != nil {
		c.desk.attach(input)
		return nil
	}
	return json.NewEncoder(input).Encode(spec)
}

func (c *child) broke(how string) {
	c.log.Add(history.Event{Kind: history.Broke, Worker: c.spec.Worker, Text: how})
}

// signal does nothing to a process that has ended. The goroutine in start reports that.
func (c *child) signal(s os.Signal) { _ = c.life.process.Signal(s) }

func (c *child) freeze(ctx context.Context, d time.Duration) error {
	err := suspend(ctx, c.life.process, d)
	if c.woke = time.Now(); errors.Is(err, os.ErrProcessDone) { // The goroutine in start reports that.
		return nil
	}
	return err
}

func (c *child) kill() {
	if c.life != nil {
		c.life.doomed.Store(true)
		c.signal(os.Kill)
		<-c.life.gone
	}
}

// stop asks the worker to finish. One that does not is made to dump its goroutines into its log.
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
