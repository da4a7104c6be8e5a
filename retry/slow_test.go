package retry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/retry"
)

func TestAHandlerThatHangsIsNamedInTheLogAndTheStatsUntilItReturns(t *testing.T) {
	s := newSource(t, 2)
	s.Produce(2, 1)
	release := make(chan struct{})
	m := s.run(retry.Config{SlowAfter: 20 * time.Millisecond}, func(_ context.Context, r *kgo.Record) error {
		if r.Offset == 1 {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return nil
	})
	warnings := func() int { return strings.Count(m.logged(), "partition=1 offset=1 attempt=1") }
	kt.Await(t, func() error { return kt.Want("a warning", warnings() > 0, true) })
	kt.Await(t, func() error {
		var errs []error
		for _, c := range m.Stats().Consumers {
			errs = append(errs, c.LastError)
		}
		last := fmt.Sprint(errors.Join(errs...))
		return kt.Want("the record is in "+last, strings.Contains(last, "offset 1 of partition 1"), true)
	})

	m.cancel() // Run waits for the handler, and goes on saying so.
	before := warnings()
	kt.Await(t, func() error { return kt.Want("another warning", warnings() > before, true) })
	close(release)
	kt.Must(t, m.wait())
	kt.Says(t, errors.New(m.logged()), "the handler has not returned", "the handler has returned")
	kt.Equal(t, "the commit", s.Committed(1), 2)
}
