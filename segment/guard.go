package segment

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/klease-io/klease/internal/chain"
)

// These are in real time.
const (
	// slowAfter is how long a call with little to do may take before it counts as trouble.
	slowAfter = 3 * time.Second

	// abandonAfter is how long a call is still waited for once it is no longer wanted.
	abandonAfter = 3 * time.Second
)

var (
	errSlow      = errors.New("has not answered")
	errPanicked  = errors.New("panicked")
	errAbandoned = errors.New("was left running")
)

// A guard calls a user's code, a sink or a watcher, so that neither a panic nor a hang in it takes the task along.
type guard struct {
	callee string // such as "the sink"
	log    *slog.Logger
	note   func(doing string, err error) // hears of a call that is slow, or has panicked
}

// apart returns a guard whose notes no other can clear. A call that hangs under
// an earlier claim must stay in Trouble when the next claim has done the same thing.
func (g guard) apart() guard {
	note, suffix := g.note, " "+rand.Text()
	g.note = func(doing string, err error) { note(doing+suffix, err) }
	return g
}

// guarded runs call on a goroutine of its own. A panic becomes a permanent error.
//
// A call that is slow is only reported, since a large segment may rightly take any time. But one that is still
// running abandonAfter after wanted is done is left behind, so it must change nothing that the caller goes on to use.
func guarded[T any](wanted context.Context, g guard, doing string, slow time.Duration, call func() (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		var a answer
		returned := false
		defer func() {
			if !returned { // It panicked, or called runtime.Goexit.
				cause := recover()
				g.log.Error(g.callee+" panicked", "doing", doing, "panic", cause, "stack", string(debug.Stack()))
				a.err = chain.Permanentf("%s %w: %v", g.callee, errPanicked, cause)
				g.note(doing, fmt.Errorf("segment: %s: %w", doing, a.err))
			}
			answered <- a
		}()
		a.value, a.err = call()
		returned = true
	}()

	late := time.NewTimer(slow)
	defer late.Stop()
	var abandon <-chan time.Time
	for unwanted := wanted.Done(); ; {
		select {
		case a := <-answered:
			return a.value, a.err
		case <-late.C:
			g.log.Warn("waiting for "+g.callee, "doing", doing)
			g.note(doing, fmt.Errorf("segment: %s: %s %w for %v", doing, g.callee, errSlow, slow))
		case <-unwanted:
			unwanted, abandon = nil, time.After(abandonAfter)
		case <-abandon:
			err := fmt.Errorf("%s %w, and its call %w", g.callee, errSlow, errAbandoned)
			g.log.Warn("gave up waiting for "+g.callee, "doing", doing)
			g.note(doing, fmt.Errorf("segment: %s: %w", doing, err))
			var none T
			return none, err
		}
	}
}

// run is guarded for a call that returns no value.
func (g guard) run(wanted context.Context, doing string, slow time.Duration, call func() error) error {
	_, err := guarded(wanted, g, doing, slow, func() (struct{}, error) { return struct{}{}, call() })
	return err
}
