package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// A pruner runs `klease prune` beside the writers. The archive has read each segment before it can go.
type pruner struct {
	*trial
	listing map[string]time.Time // the store's latest listing
	gone    map[string]bool
	took    time.Duration // by the last run that finished
}

// prunesQuickly reports whether even the shortest freeze is longer than the age at which segments are pruned.
func (o options) prunesQuickly() bool {
	return o.prune > 0 && o.prune < worker.SessionTimeout+time.Second
}

// pruneOften runs prunes, and kills every other one at a random moment. The last one runs to its end.
// If nothing has been deleted by then, it goes on for up to a minute more.
func (t *trial) pruneOften(ctx context.Context) error {
	p, random, end := &pruner{trial: t, gone: map[string]bool{}}, t.random(14), time.Now().Add(max(t.duration, t.prune))
	for n := 0; pause(ctx, scale(min(4*time.Second, t.prune/2), random.Float64())); n++ {
		over, patience := time.Now().After(end) && len(p.gone) > 0 || time.Since(end) > time.Minute, 3*time.Minute
		if n%2 == 1 && !over {
			patience = scale(2*p.took, random.Float64())
		}
		if whole, err := p.once(ctx, patience); err != nil || over && (whole || len(p.listing) == 0) {
			return err
		}
	}
	return ctx.Err()
}

func (p *pruner) once(ctx context.Context, patience time.Duration) (whole bool, err error) {
	if err := p.look(ctx); err != nil || len(p.listing) == 0 {
		return false, err
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(running, p.klease, "prune", p.archive.location(), "--older-than", p.prune.String(), "--yes")
	cmd.Env, cmd.Stderr = p.environment(), &out

	turns, began := p.storeTurns.Load(), time.Now()
	p.log.Add(history.Event{Kind: history.Pruning})
	if err := cmd.Start(); err != nil {
		return false, err
	}
	defer time.AfterFunc(patience, cancel).Stop()
	outcome := history.Event{Kind: history.Pruned}
	switch err := cmd.Wait(); {
	case err == nil:
		outcome.Text, p.took = history.Whole, time.Since(began)
	case running.Err() != nil:
		outcome.Text = history.Kill
	case turns%2 == 0 && turns == p.storeTurns.Load(): // The store was up all along.
		return false, fmt.Errorf("klease prune: %w: %s", err, &out)
	}
	whole, hadLate := outcome.Text == history.Whole, p.hasLateFile()
	if err = p.look(ctx); hadLate || p.hasLateFile() {
		outcome.Text = "" // A late file is young, so the prune rightly keeps it and the older files that follow it.
	}
	p.log.Add(outcome)
	return whole, err
}

func (p *pruner) hasLateFile() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(p.listing)), func(name string) bool { return p.gone[name] })
}

// look lists the store, and records in the history the files that have vanished since the last listing.
func (p *pruner) look(ctx context.Context) error {
	listing, _, err := p.archive.update(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.listing)) {
		if _, ok := listing[name]; !ok && p.gone[name] {
			p.log.Add(history.Event{Kind: history.Noted, Text: "pruned segment put back by a late writer, and pruned again"})
		} else if !ok {
			p.gone[name] = true
			p.log.Add(history.Event{Kind: history.Vanished, Text: name})
		}
	}
	p.listing = listing
	return nil
}
