package env

import (
	"maps"
	"slices"
	"time"
)

// An Event is something that is always counted. None happens once per healthy record.
type Event int

// The events.
const (
	AcquiredNew Event = iota
	AcquiredAgain
	AcquireBusy // ErrInUse or ErrFull
	AcquireCancelled
	AcquireFailed
	LeaseTimedOut

	ClosedReaped
	ClosedEvicted
	ClosedDisplaced
	ClosedBroken
	ClosedShutdown

	Rebalanced
	CommitDone
	CommitFailed
	Fetched
	FetchFailed
	OffsetSkipped

	RowRead
	RowPublished
	SegmentPublished
	PublishConflict
	StoreFailed

	Retried
	DeadLettered

	numEvents
)

// Add counts n of an event.
func (e *Env) Add(event Event, n int64) { e.counts[event].Add(n) }

// Count returns how often an event has happened.
func (e *Env) Count(event Event) int64 { return e.counts[event].Load() }

// A Measure is a quantity whose spread is of interest. It is taken only for an Observer.
type Measure int

// The measures, in seconds or bytes.
const (
	AcquireWait Measure = iota
	DelayCatchingUp
	DelayRunning
	FetchSize
	FetchWait
	PublishTime
)

// An Observer receives measures, from many goroutines.
type Observer func(Measure, float64)

// AddObserver sends all later measures to o, as well as to any earlier Observer.
func (e *Env) AddObserver(o Observer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := o
	if earlier := e.observer.Load(); earlier != nil {
		all = func(m Measure, value float64) {
			(*earlier)(m, value)
			o(m, value)
		}
	}
	e.observer.Store(&all)
}

// Observed reports whether it is worth taking a measure.
func (e *Env) Observed() bool { return e.observer.Load() != nil }

// Observe hands a measure to the Observer, if there is one.
func (e *Env) Observe(m Measure, value float64) {
	if o := e.observer.Load(); o != nil {
		(*o)(m, value)
	}
}

// A Backlog holds records that were read and are not yet published.
type Backlog interface {
	// Oldest returns when the oldest of them was read, or zero if there is none.
	Oldest() time.Time
}

// Track counts b in OldestUnpublished until stop is called.
func (e *Env) Track(b Backlog) (stop func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.backlogs[b] = struct{}{}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.backlogs, b)
	}
}

// OldestUnpublished returns the oldest time of any Backlog, or zero.
func (e *Env) OldestUnpublished() (oldest time.Time) {
	e.mu.Lock()
	backlogs := slices.Collect(maps.Keys(e.backlogs))
	e.mu.Unlock()
	for _, b := range backlogs {
		oldest = Earlier(oldest, b.Oldest())
	}
	return oldest
}

// Earlier returns the earlier of two times, where zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
