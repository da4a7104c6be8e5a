package reaper_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"go.uber.org/goleak"

	"github.com/klease-io/klease/reaper"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	clock := clockwork.NewFakeClock()
	sessions := reaper.New(clock, func(user string) { fmt.Println(user, "has timed out") })
	defer sessions.Close()

	sessions.Set("ada", clock.Now().Add(time.Minute))
	sessions.Set("bob", clock.Now().Add(time.Hour))
	clock.Advance(time.Minute)
	sessions.Reap()
	// Output: ada has timed out
}

func TestKeysFireOnceInOrderExactlyAtTheirDeadlines(t *testing.T) {
	clock := clockwork.NewFakeClock()
	var fired []string
	r := reaper.New(clock, func(key string) { fired = append(fired, key) })
	defer r.Close()
	after := func(d time.Duration, want ...string) {
		t.Helper()
		clock.Advance(d)
		r.Reap()
		if !slices.Equal(fired, want) {
			t.Fatalf("fired %q, want %q", fired, want)
		}
	}
	for key, seconds := range map[string]time.Duration{"c": 3, "a": 1, "b": 2, "moved": 1, "cancelled": 1} {
		r.Set(key, clock.Now().Add(seconds*time.Second))
	}
	r.Set("moved", clock.Now().Add(time.Minute))
	if !r.Cancel("cancelled") || r.Cancel("cancelled") {
		t.Fatal("Cancel must report true once")
	}
	after(time.Second - time.Nanosecond)
	after(time.Nanosecond, "a")
	after(10*time.Second, "a", "b", "c")
	after(time.Hour, "a", "b", "c", "moved")
	after(time.Hour, "a", "b", "c", "moved")
}

// jumpyClock moves just as the timer is first armed, which makes a relative timer late.
type jumpyClock struct {
	*clockwork.FakeClock
	jumped chan struct{}
}

func (c jumpyClock) NewTimer(d time.Duration) clockwork.Timer {
	c.Advance(d / 2)
	defer close(c.jumped)
	return c.FakeClock.NewTimer(d)
}

func TestTheTimerFiresOnTimeThoughTheClockJumpsWhileItIsArmed(t *testing.T) {
	clock := jumpyClock{clockwork.NewFakeClock(), make(chan struct{})}
	fired := make(chan int)
	r := reaper.New(clock, func(key int) { fired <- key })
	defer r.Close()
	r.Set(7, clock.Now().Add(time.Minute))
	<-clock.jumped
	clock.Advance(30 * time.Second)
	select {
	case <-fired:
	case <-time.After(10 * time.Second):
		t.Fatal("the deadline has come, and nothing fired")
	}
}

type countingClock struct {
	*clockwork.FakeClock
	timers *atomic.Int32
}

func (c countingClock) NewTimer(d time.Duration) clockwork.Timer {
	c.timers.Add(1)
	return c.FakeClock.NewTimer(d)
}

func TestTenThousandDeadlinesCostOneGoroutineAndOneTimer(t *testing.T) {
	const n = 10_000
	clock := countingClock{clockwork.NewFakeClock(), new(atomic.Int32)}
	fired := make(chan int, n)
	before := runtime.NumGoroutine()
	r := reaper.New(clock, func(key int) { fired <- key })
	defer r.Close()
	for key := range n {
		r.Set(key, clock.Now().Add(time.Duration(n-key)*time.Second))
	}
	if err := clock.BlockUntilContext(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	goroutines := runtime.NumGoroutine() - before
	clock.Advance(n * time.Second)
	for want := n - 1; want >= 0; want-- {
		if got := <-fired; got != want {
			t.Fatalf("key %d fired, want %d", got, want)
		}
	}
	if goroutines > 1 || clock.timers.Load() != 1 {
		t.Fatalf("%d goroutines and %d timers", goroutines, clock.timers.Load())
	}
}
