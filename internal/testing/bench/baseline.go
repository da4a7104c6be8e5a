package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// sideFiles make the program of a side. They are built against the baseline too, so they use only the public API.
var sideFiles = []string{
	"side_main.go", "side.go", "measure.go", "report.go", "broker.go", "cpu_unix.go",
	"handoff.go", "peers.go", "drain.go", "acquire.go", "parquet.go", "plain.go",
}

const thisKlease, theBaseline, baselineFloor = "this klease", "the baseline", 1 / 1.1

// A side is a process that runs this benchmark's code on one version of klease.
type side struct {
	cmd     *exec.Cmd
	errands io.WriteCloser
	answers *json.Decoder
}

// startSide builds against the klease in the folder source. This module must be the working folder.
func startSide(ctx context.Context, source string) (_ *side, err error) {
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if source, err = filepath.Abs(source); err != nil {
		return nil, err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(name)
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600)); err != nil {
			return nil, err
		}
	}
	mod, program := filepath.Join(dir, "go.mod"), filepath.Join(dir, "side")
	for _, args := range [][]string{
		{"mod", "edit", "-replace=github.com/klease-io/klease=" + source, mod},
		append([]string{"build", "-mod=mod", "-modfile", mod, "-o", program}, sideFiles...),
	} {
		if out, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building against %s: %w\n%s", source, err, out)
		}
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	return &side{cmd, in, json.NewDecoder(out)}, errors.Join(inErr, outErr, cmd.Start())
}

func (s *side) stop() { _, _ = s.errands.Close(), s.cmd.Wait() }

func (s *side) ask(e errand) (f figures, err error) {
	if err := json.NewEncoder(s.errands).Encode(e); err != nil {
		return nil, err
	}
	if err = s.answers.Decode(&f); err == nil && f == nil {
		err = errors.New("it gave no figures")
	}
	return f, err
}

// beside returns the measures that set this klease against the one in the folder baseline.
func (b *bench) beside(ctx context.Context, baseline string) (_ []measure, stop func(), err error) {
	old, err := startSide(ctx, baseline)
	if err != nil {
		return nil, nil, err
	}
	current, err := startSide(ctx, "../../..")
	if err != nil {
		old.stop()
		return nil, nil, err
	}
	const ours, theirs, floor = thisKlease, theBaseline, baselineFloor
	compare := func(name string, records int, sizes []int, units ...string) measure {
		return measure{name, func(ctx context.Context) error {
			for _, size := range sizes {
				t, err := b.topic(ctx, size, records)
				if err != nil {
					return err
				}
				on := func(s *side) func(context.Context) (figures, error) {
					return func(context.Context) (figures, error) {
						b.groups += 1000
						return s.ask(errand{name, b.brokers, b.scale, t.name, t.size, t.records, b.groups})
					}
				}
				title := fmt.Sprint(name, ", ", t)
				r, err := b.race(ctx, title, contender{ours, on(current)}, contender{theirs, on(old)})
				if err != nil {
					return err
				}
				for _, unit := range units {
					better, worse := r.median(theirs, unit), r.median(ours, unit)
					if unit == rate {
						better, worse = worse, better
					}
					b.report.add(title+": the baseline's "+unit, better, worse, floor)
				}
			}
			return nil
		}}
	}
	small, both := []int{200}, []int{200, 1024}
	return []measure{
		compare("handoff", topicRecords, small, micros),
		compare("drain", topicRecords, both, rate, cpu),
		compare("acquire", 0, small, nanos),
		compare("parquet", topicRecords, both, rate, cpu, fileBytes),
		{"typed", func(ctx context.Context) error { return b.typedBeside(ctx, baseline) }},
		{"command", func(ctx context.Context) error { return b.commandBeside(ctx, baseline) }},
		compare("idle", int(2*partitions/b.scale), small),
	}, func() { old.stop(); current.stop() }, nil
}
