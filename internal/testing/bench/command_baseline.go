package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// commandBeside sets this command against the one in the folder baseline: what it costs before it does anything, and a raw run.
func (b *bench) commandBeside(ctx context.Context, baseline string) error {
	empty, emptyErr := b.topic(ctx, 200, 0)
	t, err := b.topic(ctx, 200, topicRecords)
	if err := errors.Join(emptyErr, err); err != nil {
		return err
	}
	return withCommand(ctx, func(current command) error {
		return withCommandOf(ctx, baseline, func(old command) error {
			starting := func(name string, c command) contender {
				return contender{name, func(ctx context.Context) (figures, error) { return b.startCost(ctx, c, empty) }}
			}
			if _, err := b.race(ctx, "The command's start", starting(thisKlease, current), starting(theBaseline, old)); err != nil {
				return err
			}
			const title = "A raw run of the command"
			r, err := b.race(ctx, title, b.storing(thisKlease, current, t), b.storing(theBaseline, old, t))
			for _, unit := range []string{seconds, cpuSeconds, peakRSS} {
				b.report.add(title+": the baseline's "+unit, r.median(theBaseline, unit), r.median(thisKlease, unit), baselineFloor)
			}
			return err
		})
	})
}

// startCost times `klease --help`, which is little but the start of all its packages. That ends too soon
// for its memory to be read, so the memory is that of a raw run on an empty topic, a second after its start.
func (b *bench) startCost(ctx context.Context, c command, empty *topic) (figures, error) {
	const starts = 20
	program, err := os.Stat(c.program())
	if err != nil {
		return nil, err
	}
	f := figures{"program, MB": float64(program.Size()) / 1e6}
	for range starts {
		took, err := runChild(exec.CommandContext(ctx, c.program(), "--help"))
		if err != nil {
			return nil, err
		}
		f["--help, CPU ms"] += 1000 * took[cpuSeconds] / starts
		f["--help, ms"] += 1000 * took[seconds] / starts
	}
	key := b.key(empty)
	idle := exec.CommandContext(ctx, c.program(), "run", "-b", key.Cluster, "-t", key.Topic, "-G", key.Group, "--out", c.out(), "--log-level", "error")
	idle.Stderr = os.Stderr
	if err := idle.Start(); err != nil {
		return nil, err
	}
	time.Sleep(time.Second)
	f["idle RSS, MiB"] = peakRSSOf(idle.Process.Pid)
	return f, errors.Join(idle.Process.Signal(syscall.SIGTERM), idle.Wait())
}
