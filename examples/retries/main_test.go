package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/klease-io/klease/pool/pooltest"
)

func TestAFailedChargeHoldsUpNoOtherAndComesBackAMinuteLater(t *testing.T) {
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "10", "not a number", "30")
	declinedUntil := rig.Clock.Now().Add(time.Minute)

	ctx, stop := context.WithCancel(t.Context())
	charged, done := make(chan int), make(chan error)
	go func() {
		done <- bill(ctx, rig.Pool, rig.Key, func(cents int) error {
			if cents == 10 && rig.Clock.Now().Before(declinedUntil) {
				return errors.New("the bank is down")
			}
			charged <- cents
			return nil
		})
	}()
	first := <-charged
	rig.Advance(time.Minute)
	second := <-charged
	stop()
	if err := <-done; err != nil || first != 30 || second != 10 {
		t.Fatalf("charged %d, then %d: %v", first, second, err)
	}
}
