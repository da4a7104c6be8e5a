// Package timers is a pool's clock, with every deadline on it in one heap. That lets a test on a
// fake clock wait until all that fell due has happened.
package timers

import (
	"context"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/klease-io/klease/reaper"
)

// A Clock belongs to one pool.
type Clock struct {
	source    clockwork.Clock
	began     time.Time
	real      bool
	deadlines *reaper.Reaper[*Timer]

	// mu guards the fields below. It is never held across a call out of this package.
	mu      sync.Mutex
	running int           // timers whose function has not returned
	fired   int           // timers ever started
	quiet   chan struct{} // closed when running falls to zero
}

// New starts a Clock. Nil means real time.
func New(source clockwork.Clock) *Clock {
	c := &Clock{source: source, real: source == nil}
	if c.real {
		c.source = clockwork.NewRealClock()
	}
	c.began = c.source.Now()
	c.deadlines = reaper.New(c.source, c.start)
	return c
}

// Now returns the time on the clock.
func (c *Clock) Now() time.Time { return c.source.Now() }

// Since returns the time on the clock that has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.source.Since(t) }

// Uptime is the time on the clock since New. It is for Acquire and Release, where it costs half of Now:
// on a real clock it reads only the monotonic time.
func (c *Clock) Uptime() time.Duration {
	if c.real {
		return time.Since(c.began)
	}
	return c.source.Since(c.began)
}

// TimeAt turns an uptime into a time. It counts back from now, since the wall clock may have been set.
func (c *Clock) TimeAt(uptime time.Duration) time.Time {
	now := c.Now()
	return now.Add(uptime - now.Sub(c.began))
}

// Close stops the timers, and waits until ctx is done for those that are running.
func (c *Clock) Close(ctx context.Context) {
	c.deadlines.Close()
	_ = c.waitQuiet(ctx) // Past its deadline the caller has nothing left to do but return.
}

// Earlier returns the earlier of two times, where zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
