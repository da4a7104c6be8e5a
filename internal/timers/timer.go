package timers

import (
	"context"
	"time"
)

// A Timer runs a function, on a goroutine of its own, at a time on the Clock.
// It may still run just after Stop or Set, so the function checks whether there is work.
type Timer struct {
	clock *Clock
	run   func()
}

// NewTimer returns a Timer that is not yet set.
func (c *Clock) NewTimer(run func()) *Timer { return &Timer{c, run} }

// Set makes the timer run once at the given time, in place of any earlier setting.
func (t *Timer) Set(at time.Time) { t.clock.deadlines.Set(t, at) }

// Stop unsets the timer.
func (t *Timer) Stop() { t.clock.deadlines.Cancel(t) }

// WithDeadline is context.WithDeadlineCause on the Clock.
func (c *Clock) WithDeadline(ctx context.Context, at time.Time, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := c.NewTimer(func() { cancel(cause) })
	timer.Set(at)
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// Flush returns when every timer that is due has run to its end, those that they set included.
func (c *Clock) Flush(ctx context.Context) error {
	for {
		before, _ := c.activity()
		if err := c.waitQuiet(ctx); err != nil {
			return err
		}
		c.deadlines.Reap()
		if fired, _ := c.activity(); fired == before {
			return nil
		}
	}
}

func (c *Clock) start(t *Timer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fired++
	if c.running++; c.running == 1 {
		c.quiet = make(chan struct{})
	}
	go func() {
		defer c.finish()
		t.run()
	}()
}

func (c *Clock) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running--; c.running == 0 {
		close(c.quiet)
		c.quiet = nil
	}
}

// activity returns how many timers have started, and a channel to wait on if any is running.
func (c *Clock) activity() (fired int, quiet <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fired, c.quiet
}

func (c *Clock) waitQuiet(ctx context.Context) error {
	_, quiet := c.activity()
	if quiet == nil {
		return nil
	}
	select {
	case <-quiet:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
