package backoff

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleUpToTheLimitAndSpreadOutBelowIt(t *testing.T) {
	p := Policy{First: time.Second, Limit: 5 * time.Second}
	for failures, ceiling := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: p.Limit, 1000: p.Limit} {
		seen := map[time.Duration]bool{}
		for range 100 {
			d := p.Delay(failures)
			if seen[d] = true; d > ceiling || d < ceiling*3/4 {
				t.Fatalf("after %d failures: %v, want just below %v", failures, d, ceiling)
			}
		}
		if len(seen) < 50 {
			t.Errorf("after %d failures: only %d different delays in 100", failures, len(seen))
		}
	}
	if d := (Policy{First: time.Hour, Limit: math.MaxInt64}).Ceiling(100); d != math.MaxInt64 {
		t.Errorf("the doubling overflowed to %v", d)
	}
}

func TestRetryEndsWithSuccessARefusalOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, failure := Policy{First: time.Second, Limit: time.Second}, errors.New("away")
		always := func(error, int) bool { return true }
		tries := 0
		thirdTime := func() error {
			if tries++; tries%3 != 0 {
				return failure
			}
			return nil
		}
		if err := p.Retry(t.Context(), thirdTime, always); err != nil || tries != 3 {
			t.Errorf("got %v after %d tries", err, tries)
		}
		if err := p.Retry(t.Context(), thirdTime, func(_ error, failures int) bool { return failures < 2 }); !errors.Is(err, failure) || tries != 5 {
			t.Errorf("got %v after %d tries", err, tries)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := p.Retry(ctx, func() error { return failure }, always)
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, failure) || err.Error() != "context deadline exceeded (last error: away)" {
			t.Errorf("got %v", err)
		}
	})
}
