package main

import (
	"context"
	"errors"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
)

// rollUpgrade replaces the released commands with new ones, one at a time, and then puts the released ones back.
// A stage lasts for its share of the duration, and until each of its versions has stored a segment.
func (t *trial) rollUpgrade(ctx context.Context) error {
	stages := check.Stages(t.commands)
	t.log.Add(history.Event{Kind: history.Stage, Text: stages[0]})
	for i, stage := range stages {
		if i > 0 {
			if err := t.replace(ctx, (i-1)%t.commands, stage); err != nil {
				return err
			}
		}
		began := time.Now()
		pause(ctx, t.duration/time.Duration(len(stages)))
		_ = persist(ctx, check.MaxStall, func(ctx context.Context) error { // The checker names a stage that falls short.
			_, segments, err := t.archive.update(ctx)
			if check.Writers(segments, began, time.Now()) != check.Versions(stage) {
				return errors.New("not yet")
			}
			return err
		})
	}
	return ctx.Err()
}

func (t *trial) replace(ctx context.Context, command int, stage string) error {
	t.calm.RLock()
	defer t.calm.RUnlock()
	c := t.children[t.workers+command]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop(ctx)
	t.log.Add(history.Event{Kind: history.Stage, Text: stage})
	c.program = map[string]string{history.Old: t.released, history.New: t.klease}[stage[command:command+1]]
	return c.start()
}
