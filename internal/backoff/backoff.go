// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"context"
	"time"
)

// Delay returns the wait after the given number of failures: first after one, then doubling up to limit.
func Delay(first, limit time.Duration, failures int) time.Duration {
	d := first
	for ; failures > 1 && d < limit; failures-- {
		if d > limit/2 {
			return limit
		}
		d *= 2
	}
	return min(d, limit)
}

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
