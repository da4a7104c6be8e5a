// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Policy waits First after one failure, and twice as long after each further one, up to Limit.
type Policy struct{ First, Limit time.Duration }

// Ceiling returns the wait with no jitter, for a schedule that users were promised exactly.
func (p Policy) Ceiling(failures int) time.Duration {
	d := p.First
	for ; failures > 1 && d < p.Limit; failures-- {
		if d > p.Limit/2 {
			return p.Limit
		}
		d *= 2
	}
	return min(d, p.Limit)
}

// Delay returns a wait in the last quarter below the Ceiling, so that clients that failed together do
// not come back together. It is never longer, so advancing a fake clock by the Ceiling always reaches it.
func (p Policy) Delay(failures int) time.Duration {
	d := p.Ceiling(failures)
	return d - rand.N(d/4+1)
}

// Retry calls try, with Delays of real time between, until it returns nil or an error that again
// refuses. If ctx ends during a wait, the error is an [*Interrupted].
func (p Policy) Retry(ctx context.Context, try func() error, again func(err error, failures int) bool) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || !again(err, failures) {
			return err
		}
		if done := Sleep(ctx, p.Delay(failures)); done != nil {
			return &Interrupted{done, err}
		}
	}
}

// Interrupted is a failure that was still being retried when the context ended. It matches the
// context's error alone, since Last was not the final word.
type Interrupted struct{ Done, Last error }

func (e *Interrupted) Error() string { return e.Done.Error() + " (last error: " + e.Last.Error() + ")" }
func (e *Interrupted) Unwrap() error { return e.Done }

// Sleep waits for d of real time, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
