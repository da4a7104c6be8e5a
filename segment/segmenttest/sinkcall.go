package segmenttest

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"
)

// callTimeout is how long one call to a sink may take.
const callTimeout = 30 * time.Second

// call runs the user's code on a goroutine of its own, so that a panic or a hang becomes an error.
// f may outlive the call, so the caller must not look at what f writes unless the error is nil.
func (c *sinkCheck) call(name string, f func(context.Context) error) error {
	if crash := c.crashed.Load(); crash != nil {
		return *crash
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	crash := func(err error) error {
		c.crashed.CompareAndSwap(nil, &err)
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		returned := false
		defer func() {
			if p := recover(); p != nil {
				done <- crash(fmt.Errorf("%s panicked at %s: %v", name, panicSite(), p))
			} else if !returned {
				done <- crash(fmt.Errorf("%s ended its goroutine, as t.Fatal does", name))
			}
		}()
		err := f(ctx)
		returned = true
		done <- during(name, err)
	}()
	select {
	case err := <-done:
		return err
	case <-c.ctx.Done():
		return fmt.Errorf("%s has not returned: %w", name, c.ctx.Err())
	case <-time.After(callTimeout):
		return crash(fmt.Errorf("%s has not returned after %v", name, callTimeout))
	}
}

// panicSite returns the file and line of the panic, when a deferred function calls it.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime/") {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
