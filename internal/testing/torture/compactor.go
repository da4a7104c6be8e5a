package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// A compactor runs `klease compact` beside the writers, one run after another.
type compactor struct {
	*trial
	took time.Duration // by the last run that was left alone
}

// A harm comes to a compaction at a moment within its usual length, unless it has ended by then.
type harm struct {
	name   string
	moment float64
	apply  func(*os.Process) error
}

// compactOften goes on until the faults are over. In turn it leaves a run alone, kills one and freezes one.
func (t *trial) compactOften(ctx context.Context, stream uint64, over <-chan struct{}) error {
	c, random := &compactor{trial: t}, t.random(stream)
	harms := []*harm{nil, {name: check.CompactionKilled, apply: (*os.Process).Kill}, {name: check.CompactionFrozen, apply: func(p *os.Process) error {
		return suspend(ctx, p, worker.SessionTimeout+scale(worker.SessionTimeout, random.Float64()))
	}}}
	if t.noFaults {
		harms = harms[:1]
	}
	for n := 0; pause(ctx, scale(2*time.Second, random.Float64())); n++ {
		select {
		case <-over:
			return nil
		default:
		}
		if !t.tableExists(ctx) {
			continue
		}
		h := harms[n%len(harms)]
		if h != nil {
			h.moment = random.Float64()
		}
		if err := c.once(ctx, h); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// tableExists waits for a builder's commit, since compact rightly refuses a table that klease has not written to.
func (t *trial) tableExists(ctx context.Context) bool {
	if !t.written.Load() {
		offsets, _ := t.committed(ctx, history.Builders, worker.Topic) // The coordinator may be away.
		for _, offset := range offsets {
			t.written.CompareAndSwap(false, offset > 0)
		}
	}
	return t.written.Load()
}

// once takes a run that fails or hangs for a violation, unless the store or the catalog was restarted meanwhile.
func (c *compactor) once(ctx context.Context, h *harm) error {
	patient, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(patient, c.klease, slices.Concat([]string{"compact"}, c.stored())...)
	cmd.Env, cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = c.environment(), ownGroup(), &out, &out
	storeTurns, catalogTurns, began := c.storeTurns.Load(), c.catalogTurns.Load(), time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	if h != nil && pause(ctx, scale(c.took, h.moment)) && h.apply(cmd.Process) == nil {
		c.log.Add(history.Event{Kind: history.Fault, Text: h.name})
	}
	err := <-ended
	killed := h != nil && h.name == check.CompactionKilled && cmd.ProcessState.ExitCode() < 0
	steady := storeTurns%2 == 0 && catalogTurns%2 == 0 && storeTurns == c.storeTurns.Load() && catalogTurns == c.catalogTurns.Load()
	switch {
	case err == nil:
		if c.log.Add(history.Event{Kind: history.Noted, Text: check.CompactionFinished}); h == nil {
			c.took = time.Since(began)
		}
	case ctx.Err() != nil:
		return ctx.Err()
	case !killed && steady:
		c.log.Add(history.Event{Kind: history.Broke, Text: fmt.Sprintf("klease compact: %v: %.2000s", err, &out)})
	}
	log, openErr := os.OpenFile(filepath.Join(c.dir, "compact.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if openErr != nil {
		return openErr
	}
	_, err = fmt.Fprintf(log, "from %s to %s, %s\n%s", began.Format(time.StampMilli), time.Now().Format(time.StampMilli), cmd.ProcessState, &out)
	return errors.Join(err, log.Close())
}
