// Package reaper keeps a deadline for each of any number of keys, and says when one is due.
//
// It promises:
//
//   - A key is due when now >= its deadline, on the clock that it was given, and never before.
//   - A deadline fires once. Keys that are due together fire in the order of their deadlines.
//   - After advancing a fake clock, [Reaper.Reap] returns only when all that is due has fired.
//     Without a call to Reap, the timer fires the same keys.
//   - Any number of deadlines cost one goroutine and one timer.
package reaper

import (
	"container/heap"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

// A Reaper calls a function for each key whose deadline has come. It is safe for concurrent use.
type Reaper[K comparable] struct {
	clock clockwork.Clock
	fire  func(K)

	sooner  chan struct{} // the earliest deadline has moved closer
	closing chan struct{}
	closed  chan struct{}
	close   sync.Once

	// firing is held while keys fire, so that Reap waits for those that the timer took.
	firing sync.Mutex

	// mu guards queue and byKey. It is taken after firing, and never held across fire.
	mu    sync.Mutex
	queue queue[K]
	byKey map[K]*deadline[K]
}

// New starts a Reaper on clock, or on real time if clock is nil.
//
// fire is called for one key at a time, so it should hand slow work to a goroutine. It may call
// Set and Cancel, but not Reap or Close.
func New[K comparable](clock clockwork.Clock, fire func(K)) *Reaper[K] {
	if clock == nil {
		clock = clockwork.NewRealClock()
	}
	r := &Reaper[K]{
		clock:   clock,
		fire:    fire,
		sooner:  make(chan struct{}, 1),
		closing: make(chan struct{}),
		closed:  make(chan struct{}),
		byKey:   map[K]*deadline[K]{},
	}
	go r.run()
	return r
}

// Set gives key a deadline, in place of any that it had.
func (r *Reaper[K]) Set(key K, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d, ok := r.byKey[key]
	if ok {
		d.at = at
		heap.Fix(&r.queue, d.index)
	} else {
		d = &deadline[K]{key: key, at: at}
		r.byKey[key] = d
		heap.Push(&r.queue, d)
	}
	if d.index == 0 {
		select {
		case r.sooner <- struct{}{}:
		default:
		}
	}
}

// Cancel removes key's deadline. It reports false if there was none, or it has begun to fire.
func (r *Reaper[K]) Cancel(key K) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	d, ok := r.byKey[key]
	if ok {
		r.removeLocked(d)
	}
	return ok
}

// Reap fires all that is due, and waits for any key that is already firing.
func (r *Reaper[K]) Reap() {
	r.firing.Lock()
	defer r.firing.Unlock()
	for {
		key, ok := r.takeDue()
		if !ok {
			return
		}
		r.fire(key)
	}
}

// Close stops the timer and waits for its goroutine. Deadlines that are left fire only through Reap.
func (r *Reaper[K]) Close() {
	r.close.Do(func() { close(r.closing) })
	<-r.closed
}

func (r *Reaper[K]) takeDue() (key K, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 || r.clock.Now().Before(r.queue[0].at) {
		return key, false
	}
	d := r.queue[0]
	r.removeLocked(d)
	return d.key, true
}

func (r *Reaper[K]) removeLocked(d *deadline[K]) {
	heap.Remove(&r.queue, d.index)
	delete(r.byKey, d.key)
}

func (r *Reaper[K]) earliest() (time.Time, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		return time.Time{}, false
	}
	return r.queue[0].at, true
}

// run treats a tick as a hint only, since a stopped timer may leave one behind.
func (r *Reaper[K]) run() {
	defer close(r.closed)
	var timer clockwork.Timer
	var tick <-chan time.Time
	for {
		select {
		case <-r.sooner:
		case <-tick:
		case <-r.closing:
			if timer != nil {
				timer.Stop()
			}
			return
		}
		r.Reap()
		if at, ok := r.earliest(); ok {
			timer = r.arm(timer, at)
			tick = timer.Chan()
		}
	}
}

// arm sets the timer for at. Timers are relative, so a clock that jumps between reading it and
// arming makes the timer late; then arm tries again. A real clock always moves a little.
func (r *Reaper[K]) arm(timer clockwork.Timer, at time.Time) clockwork.Timer {
	for try := 0; ; try++ {
		now := r.clock.Now()
		if timer == nil {
			timer = r.clock.NewTimer(at.Sub(now))
		} else {
			timer.Reset(at.Sub(now))
		}
		if moved := r.clock.Since(now); moved == 0 || try > 0 && moved < time.Millisecond {
			return timer
		}
	}
}
