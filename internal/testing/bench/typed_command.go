package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	seconds    = "s"
	cpuSeconds = "CPU s"
	peakRSS    = "peak RSS, MiB"
)

// A command is the klease program, in a temporary folder that has room for its files.
type command struct{ dir string }

func withCommand(ctx context.Context, work func(command) error) (err error) {
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	c := command{dir}
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "../../..", "-o", c.program(), "./cmd/klease").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, out)
	}
	return work(c)
}

func (c command) program() string { return filepath.Join(c.dir, "klease") }

// out holds the segments of the latest run.
func (c command) out() string { return filepath.Join(c.dir, "segments") }

// store has a new group store all of t, with the command's defaults but for these flags.
func (b *bench) store(ctx context.Context, c command, t *topic, flags ...string) (figures, error) {
	if err := os.RemoveAll(c.out()); err != nil {
		return nil, err
	}
	return b.runToEnd(ctx, c, t, append([]string{"--out", c.out()}, flags...)...)
}

// runToEnd is store for flags that say where the records go.
func (b *bench) runToEnd(ctx context.Context, c command, t *topic, flags ...string) (figures, error) {
	key := b.key(t)
	args := []string{"run", "-b", key.Cluster, "-t", key.Topic, "-G", strings.TrimPrefix(key.Group, "^"), "--exit-at-end", "--log-level", "error"}
	return runChild(exec.CommandContext(ctx, c.program(), append(args, flags...)...))
}

// typedFlags are for columns without the values' bytes. A record that does not fit would be cheap, so it is a failure.
func typedFlags(schemaFlag, schema string) []string {
	return []string{"--format", "typed", "--drop-raw", "--on-undecodable", "stop", schemaFlag, schema}
}

// runChild returns what cmd took.
func runChild(cmd *exec.Cmd) (figures, error) {
	cmd.Stderr = os.Stderr
	return watchChild(cmd, 20*time.Millisecond)
}

// watchChild returns what cmd took, even if it fails. It asks Linux for the high-water mark of memory
// at each interval, since the figure that wait gives would include this process's.
func watchChild(cmd *exec.Cmd, interval time.Duration) (figures, error) {
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var peak float64
	stop := every(interval, func() { peak = max(peak, peakRSSOf(cmd.Process.Pid)) })
	err := cmd.Wait()
	took := time.Since(began)
	stop()
	used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return figures{seconds: took.Seconds(), cpuSeconds: used.Seconds(), peakRSS: peak}, err
}

// peakRSSOf returns the most MiB that a running process has held so far.
func peakRSSOf(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kiB float64
	if _, mark, ok := strings.Cut(string(status), "VmHWM:"); ok {
		_, _ = fmt.Sscan(mark, &kiB)
	}
	return kiB / 1024
}

// perMillion turns a child's figures into those for each of so many records.
func perMillion(f figures, records int) figures {
	millions := float64(records) / 1e6
	return figures{rate: millions / f[seconds], cpu: f[cpuSeconds] / millions, peakRSS: f[peakRSS]}
}

// storing is a contender that has the command store t.
func (b *bench) storing(name string, c command, t *topic, flags ...string) contender {
	return contender{name, func(ctx context.Context) (figures, error) { return b.store(ctx, c, t, flags...) }}
}
