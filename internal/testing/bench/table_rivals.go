package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A shift tells a process to commit one partition to a table as fast as it can, between two times.
type shift struct {
	Place       place
	Table       string
	Partition   int32
	From, Until time.Time
}

// An outcome is what a process did in its shift. Its last commit ended after the shift, when its rivals were
// leaving, so that one is no sign of progress.
type outcome struct {
	Commits, Conflicts int64
	Longest            time.Duration // of one commit, with all its tries
}

// tableRivals has eight processes commit to one table without a pause, each for a partition of its own.
func (b *bench) tableRivals(ctx context.Context) error {
	const title, fewest, most = "Eight processes on one table", "fewest commits of a process", "most commits of a process"
	length, r := time.Duration(b.scale*float64(10*time.Second)), results{}
	defer r.print(fmt.Sprint(title, ", for ", length))
	in := func(p place) error {
		fmt.Fprintln(os.Stderr, title+",", p)
		for round := range b.rounds {
			outcomes, err := compete(ctx, p, fmt.Sprint("rivals", round), length)
			if err != nil {
				return err
			}
			var commits []float64
			var conflicts, all int64
			var longest time.Duration
			for _, o := range outcomes {
				commits = append(commits, float64(max(0, o.Commits-1)))
				all, conflicts, longest = all+o.Commits, conflicts+o.Conflicts, max(longest, o.Longest)
			}
			fmt.Fprintln(os.Stderr, "Their commits:", commits)
			r.add(p.String(), figures{
				fewest: slices.Min(commits), most: slices.Max(commits), "commits of all": sum(commits),
				"conflicts for each commit": float64(conflicts) / float64(all), "longest commit, s": longest.Seconds(),
			})
		}
		return nil
	}
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	if err := errors.Join(in(place{Folder: dir}), os.RemoveAll(dir)); err != nil {
		return err
	}
	return ifCatalog(ctx, func(n namespace) error { return in(n.place()) })
}

// compete runs the processes on a new table. It fails unless the table then has every commit that they claim.
func compete(ctx context.Context, p place, table string, length time.Duration) ([]outcome, error) {
	witness, err := p.writer(ctx, table, 0)
	if err != nil {
		return nil, err
	}
	outcomes, from := make([]outcome, 8), time.Now().Add(time.Second) // By then all have started.
	all, running := errgroup.WithContext(ctx)
	for i := range outcomes {
		all.Go(func() error {
			text, err := json.Marshal(shift{p, table, int32(i), from, from.Add(length)})
			if err != nil {
				return err
			}
			cmd := exec.CommandContext(running, os.Args[0], "-shift", string(text))
			cmd.Stderr = os.Stderr
			if text, err = cmd.Output(); err != nil {
				return err
			}
			return json.Unmarshal(text, &outcomes[i])
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	for i, o := range outcomes {
		last, _, err := witness.sink.Last(ctx, witness.last.Source(), int32(i))
		if err != nil {
			return nil, err
		}
		if last.End != o.Commits {
			return nil, fmt.Errorf("partition %d ends at %d after %d commits", i, last.End, o.Commits)
		}
	}
	return outcomes, nil
}

// workShift is one process's side. It is given a shift, and prints an outcome, both as JSON.
func workShift(ctx context.Context, text string) error {
	var s shift
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	w, err := s.Place.writer(ctx, s.Table, s.Partition)
	if err != nil {
		return err
	}
	var o outcome
	for time.Sleep(time.Until(s.From)); time.Now().Before(s.Until); o.Commits++ {
		took, err := w.commit(ctx)
		if err != nil {
			return err
		}
		o.Longest = max(o.Longest, took)
	}
	o.Conflicts = w.lost.Load()
	return json.NewEncoder(os.Stdout).Encode(o)
}
