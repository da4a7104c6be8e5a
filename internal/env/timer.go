package env

import (
	"context"
	"time"
)

// A Timer runs a function, on a goroutine of its own, at a time on the Env's clock.
// It may still run just after Stop or Set, so the function checks whether there is work.
type Timer struct {
	env *Env
	run func()
}

// NewTimer returns a Timer that is not yet set.
func (e *Env) NewTimer(run func()) *Timer { return &Timer{e, run} }

// Set makes the timer run once at the given time, in place of any earlier setting.
func (t *Timer) Set(at time.Time) { t.env.deadlines.Set(t, at) }

// Stop unsets the timer.
func (t *Timer) Stop() { t.env.deadlines.Cancel(t) }

// WithDeadline is context.WithDeadlineCause on the Env's clock.
func (e *Env) WithDeadline(ctx context.Context, at time.Time, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := e.NewTimer(func() { cancel(cause) })
	timer.Set(at)
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// Flush returns when every timer that is due has run to its end, those that they set included.
func (e *Env) Flush(ctx context.Context) error {
	for {
		before, _ := e.activity()
		if err := e.waitQuiet(ctx); err != nil {
			return err
		}
		e.deadlines.Reap()
		if fired, _ := e.activity(); fired == before {
			return nil
		}
	}
}

func (e *Env) start(t *Timer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fired++
	if e.running++; e.running == 1 {
		e.quiet = make(chan struct{})
	}
	go func() {
		defer e.finish()
		t.run()
	}()
}

func (e *Env) finish() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running--; e.running == 0 {
		close(e.quiet)
		e.quiet = nil
	}
}

// activity returns how many timers have started, and a channel to wait on if any is running.
func (e *Env) activity() (fired int, quiet <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.fired, e.quiet
}

func (e *Env) waitQuiet(ctx context.Context) error {
	_, quiet := e.activity()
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
