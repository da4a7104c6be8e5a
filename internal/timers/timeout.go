package timers

import (
	"context"
	"errors"
	"sync"
	"time"
)

// WithTimeout is context.WithTimeout on the Clock. Unlike WithDeadline, its Err is
// context.DeadlineExceeded, and it still expires after the Clock has been closed.
func (c *Clock) WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if c.real {
		return context.WithTimeout(parent, d)
	}
	t := newTimeout(parent)
	if d <= 0 {
		t.expire()
		return t, t.cancel
	}
	// Flush waits for the first of these timers. The second is the one that still runs after Close.
	timer := c.NewTimer(t.expire)
	timer.Set(c.Now().Add(d))
	backup := c.source.AfterFunc(d, t.expire)
	// The timers are stopped only when the children have ended. Until then, Flush needs one to wait for.
	stop := func() {
		t.notify()
		timer.Stop()
		backup.Stop()
	}
	context.AfterFunc(t.state, stop)
	return t, func() {
		t.cancel()
		stop()
	}
}

var errExpired = errors.New("the timeout has passed")

// A timeout is a context that can be made to end with context.DeadlineExceeded.
//
// Package context can only cancel with context.Canceled, and it hands that error straight to the
// children of any context whose Done and Value lead to the same context of its own. So a timeout takes
// those two methods from different contexts. Children then register through AfterFunc, and ask Err.
type timeout struct {
	context.Context // gives Deadline and Value, and with that the result of context.Cause
	setCause        context.CancelCauseFunc

	state    context.Context // a child of the above that gives Done. Its cause is errExpired if the time ran out first
	setState context.CancelCauseFunc

	notifying sync.Once
	mu        sync.Mutex
	callbacks map[*func()]struct{} // nil once they have been taken to be run
}

func newTimeout(parent context.Context) *timeout {
	t := &timeout{callbacks: map[*func()]struct{}{}}
	t.Context, t.setCause = context.WithCancelCause(parent)
	t.state, t.setState = context.WithCancelCause(t.Context)
	return t
}

func (t *timeout) Done() <-chan struct{} { return t.state.Done() }

func (t *timeout) Err() error {
	err := t.state.Err()
	if err != nil && errors.Is(context.Cause(t.state), errExpired) {
		return context.DeadlineExceeded
	}
	return err
}

func (t *timeout) expire() { t.end(errExpired, context.DeadlineExceeded) }

func (t *timeout) cancel() { t.end(context.Canceled, context.Canceled) }

// end returns when the children have ended too. Only the first call has an effect.
func (t *timeout) end(state, cause error) {
	t.mu.Lock() // Without the lock, a cancel and an expiry at once could leave Err and the cause at odds.
	t.setState(state)
	t.setCause(cause)
	t.mu.Unlock()
	t.notify()
}

// notify cancels the children. If another goroutine is doing so, it waits for that one.
func (t *timeout) notify() {
	t.notifying.Do(func() {
		t.mu.Lock()
		callbacks := t.callbacks
		t.callbacks = nil
		t.mu.Unlock()
		for f := range callbacks {
			(*f)()
		}
	})
}

// AfterFunc is how package context has a child cancelled when the timeout ends.
func (t *timeout) AfterFunc(f func()) (stop func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.callbacks == nil {
		go f() // The caller may hold a lock that f needs.
	} else {
		t.callbacks[&f] = struct{}{}
	}
	return func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		_, waiting := t.callbacks[&f]
		delete(t.callbacks, &f)
		return waiting
	}
}
