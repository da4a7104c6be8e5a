package topics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klease-io/klease/segment"
)

func TestAFiniteRunTriesAgainWhileOthersGoOnAndCutsNoTryShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took := map[string]time.Duration{"good": 10 * time.Second, "mended": 8 * time.Second, "bad": 7 * time.Second, "worse": 3 * time.Second}
		tries := map[string]*int{"good": new(0), "mended": new(0), "bad": new(0), "worse": new(0)}
		k, err := Find(t.Context(), Config{
			Selection: Selection{Names: []string{"good", "mended", "bad", "worse"}}, Log: slog.New(slog.DiscardHandler), KeepGoing: true, Finite: true,
			Store: func(stop context.Context, topic string, _ func()) error {
				*tries[topic]++
				select {
				case <-stop.Done():
					t.Errorf("%s was stopped", topic)
				case <-time.After(took[topic]):
				}
				if topic == "good" || topic == "mended" && *tries[topic] > 1 {
					return nil
				}
				return errors.New("full")
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		k.Run(t.Context())
		var got string
		for _, s := range k.States() {
			got += fmt.Sprint(s.Name, ":", s.Failures, ":", s.Err, " ")
		}
		if got != "bad:2:full good:0:<nil> mended:1:<nil> worse:3:full " {
			t.Error(got)
		}
	})
}

func TestReadingAloneIsNoSignOfHealth(t *testing.T) {
	for _, c := range []struct {
		progress map[int32]segment.Progress
		since    time.Duration
		want     bool
	}{
		{map[int32]segment.Progress{0: {Stored: 5, Read: 9, End: 9}}, time.Hour, false},
		{map[int32]segment.Progress{0: {Stored: 9, Read: 9, End: 9}}, 0, true},
		{map[int32]segment.Progress{}, time.Second, false},
		{map[int32]segment.Progress{}, time.Hour, true},
		{nil, time.Hour, false},
	} {
		if got := hasNothingToStore(c.progress, c.since); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
