package disktest

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
)

// A Story is a program that remembers what it was promised. It runs on one goroutine, does the
// same each time, and carries on past errors.
type Story interface {
	// Work is the first process.
	Work(*FS)
	// Recover is the process that comes after a crash.
	Recover(*FS)
	// Check says whether the promises were kept. Nothing fails while it runs.
	Check(*FS) error
}

// A Fault fails operations. It is told how many have come since the chosen one, 0 for that one.
type Fault func(since int, op Op) error

// Crash is the Fault of a process that gets no further.
func Crash(int, Op) error { return ErrCrashed }

// Glitch fails the chosen operation alone, be it a sync or any other.
func Glitch(since int, _ Op) error {
	if since == 0 {
		return ErrIO
	}
	return nil
}

// FillUp leaves no space from the chosen operation on.
func FillUp(_ int, op Op) error { return Full(op, "") }

// An ending is what becomes of the cache when a process stops.
type ending string

const (
	kill       ending = "a kill"
	cut        ending = "a power cut"
	partialCut ending = "a partial power cut"
)

// An Exploration tries a Story with a fault at every operation.
type Exploration struct {
	Story func() Story
	Fault Fault // strikes Work
	// Twice also crashes Recover at each of its operations. Otherwise it runs to its end.
	Twice bool
	// Plant, if set, sees each operation that is not failed, to plant a bug.
	Plant Hook
}

// Coverage is how much an Exploration tried.
type Coverage struct {
	Work     int // places in Work, its end included
	Recovery int // places in Recover, its end included, summed over every way of getting there
	Runs     int // checks made
}

func (c Coverage) String() string {
	return fmt.Sprintf("%d points in the work, %d in the recoveries, %d runs checked", c.Work, c.Recovery, c.Runs)
}

// Run follows every fault, and every recovery, with each of a kill, a power cut that loses all
// that was not synced, and one that loses a part. It stops at the first broken promise.
// Seeds follow from the place, so every call tries the same.
func (e Exploration) Run() (Coverage, error) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // On so small a heap, collecting would take half the time.
	var c Coverage
	for at, more := 0, true; more; at++ {
		c.Work++
		for _, end := range []ending{kill, cut, partialCut} {
			var err error
			if more, err = e.recoveries(crash{at, end}, &c); err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

type crash struct {
	at  int // the operation; never is past them all
	end ending
}

const never = 1 << 30

// recoveries tries all that can follow first. It reports whether Work got as far as first.
func (e Exploration) recoveries(first crash, c *Coverage) (struck bool, err error) {
	at := never
	if e.Twice {
		at = 0
	}
	for more := true; more; at++ {
		c.Recovery++
		for _, end := range []ending{kill, cut, partialCut} {
			c.Runs++
			m, story := New(), e.Story()
			luck := rand.New(rand.NewPCG(uint64(first.at), uint64(at)))
			struck = e.live(m, story.Work, e.Fault, first, luck)
			more = e.live(m, story.Recover, Crash, crash{at, end}, luck)
			if err := story.Check(m); err != nil {
				where := "its end"
				if more {
					where = fmt.Sprint("operation ", at)
				}
				return struck, fmt.Errorf("fault at operation %d and %s, then recovery to %s and %s: %w",
					first.at, first.end, where, end, err)
			}
		}
	}
	return struck, nil
}

// live runs one process to its death, and reports whether it got as far as the fault.
func (e Exploration) live(m *FS, process func(*FS), fault Fault, c crash, luck *rand.Rand) bool {
	ops := 0
	m.Intercept(func(op Op, path string) (err error) {
		if ops >= c.at {
			err = fault(ops-c.at, op)
		}
		ops++
		if err == nil && e.Plant != nil {
			err = e.Plant(op, path)
		}
		return err
	})
	process(m)
	switch c.end {
	case kill:
		m.Kill()
	case cut:
		m.PowerCut(nil)
	case partialCut:
		m.PowerCut(luck)
	}
	return ops > c.at
}
