// Package env holds what a pool shares with all that is built on it: the clock and its
// timers, the log, and the figures that metrics report.
package env

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/klease-io/klease/reaper"
)

// An Env belongs to one pool.
type Env struct {
	Clock clockwork.Clock
	Log   *slog.Logger

	// RefreshEnds asks the brokers where every open consumer's partitions end. The pool sets it.
	RefreshEnds func(context.Context)

	began     time.Time
	realClock bool
	deadlines *reaper.Reaper[*Timer]
	counts    [numEvents]atomic.Int64
	observer  atomic.Pointer[Observer]

	// mu guards the fields below. It is never held across a call out of this package.
	mu       sync.Mutex
	running  int           // timers whose function has not returned
	fired    int           // timers ever started
	quiet    chan struct{} // closed when running falls to zero
	backlogs map[Backlog]struct{}
}

// New starts an Env. Nil means real time, and the default logger.
func New(clock clockwork.Clock, log *slog.Logger) *Env {
	realClock := clock == nil
	if realClock {
		clock = clockwork.NewRealClock()
	}
	if log == nil {
		log = slog.Default()
	}
	e := &Env{Clock: clock, Log: log, began: clock.Now(), realClock: realClock, backlogs: map[Backlog]struct{}{}}
	e.deadlines = reaper.New(clock, e.start)
	return e
}

// Uptime is the time on the clock since New. It is for Acquire and Release, where it costs half of Now:
// on a real clock it reads only the monotonic time.
func (e *Env) Uptime() time.Duration {
	if e.realClock {
		return time.Since(e.began)
	}
	return e.Clock.Since(e.began)
}

// TimeAt turns an uptime into a time. It counts back from now, since the wall clock may have been set.
func (e *Env) TimeAt(uptime time.Duration) time.Time {
	now := e.Clock.Now()
	return now.Add(uptime - now.Sub(e.began))
}

// Close stops the timers, and waits until ctx is done for those that are running.
func (e *Env) Close(ctx context.Context) {
	e.deadlines.Close()
	_ = e.waitQuiet(ctx) // Past its deadline the caller has nothing left to do but return.
}

// A Carrier, embedded in a public type, lets [Of] find that type's Env and adds nothing to its API.
type Carrier struct{ env *Env }

// Carry returns a Carrier of e.
func Carry(e *Env) Carrier { return Carrier{e} }

func (c Carrier) carried() *Env { return c.env }

// Of returns the Env of a value that embeds a Carrier.
func Of(v interface{ carried() *Env }) *Env { return v.carried() }
