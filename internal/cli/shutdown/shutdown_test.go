package shutdown

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestAStuckCommandGivesUpLeavesAndEndsWithinKubernetesGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, signals, exits := New(), make(chan os.Signal), make(chan error)
		go s.Watch(signals, func(err error) { exits <- err })
		signals <- os.Interrupt
		began := time.Now()
		<-s.Stopping.Done()
		kt.Equal(t, "the time until it stops", time.Since(began), 0)
		<-s.GivenUp.Done()
		kt.Equal(t, "the time until it gives up", time.Since(began), 18*time.Second)
		kt.Must(t, s.Leave(func(ctx context.Context) error { <-ctx.Done(); return nil }))
		kt.Equal(t, "the time until it stops leaving", time.Since(began), 20*time.Second)
		kt.Is(t, <-exits, errGaveUp, "will be read again")
		kt.Equal(t, "the time until it exits", time.Since(began), 21500*time.Millisecond)

		signals <- os.Interrupt
		kt.Must(t, <-exits)
	})
}
