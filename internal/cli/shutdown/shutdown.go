// Package shutdown says how long a command may take to end after a signal.
package shutdown

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/events"
)

// Kubernetes kills a process 30 seconds after it has asked it to stop. These add up to 25, with half a second for the last message.
const (
	// After a signal, publishing has this long, and more for as long as one segment follows another within stillPublishing.
	stopPatience    = 18 * time.Second
	stillPublishing = 3 * time.Second

	// Once that is given up, the consumers have leavePatience to leave their groups. The process ends after lastPatience whatever it is doing.
	leavePatience = 2 * time.Second
	lastPatience  = 3500 * time.Millisecond
)

var errGaveUp = errors.New("gave up waiting after the signal; nothing is lost")

// A Shutdown has the stages of a command's end. Each is as safe as a crash: the next run goes on from the last segment.
type Shutdown struct {
	Stopping context.Context // done at the first signal: publish what is open
	GivenUp  context.Context // done when that has taken too long

	stop    context.CancelFunc
	giveUp  context.CancelCauseFunc
	figures atomic.Pointer[events.Recorder]
}

// New returns a Shutdown that has not begun.
func New() *Shutdown {
	s := &Shutdown{}
	s.Stopping, s.stop = context.WithCancel(context.Background())
	s.GivenUp, s.giveUp = context.WithCancelCause(context.Background())
	return s
}

// Follow gives the figures that show whether segments are still being published.
func (s *Shutdown) Follow(figures *events.Recorder) { s.figures.Store(figures) }

// Watch goes through the stages from the first signal on. It calls exit, which ends the process,
// with nil at a second signal, and with an error when the last deadline has passed.
func (s *Shutdown) Watch(signals <-chan os.Signal, exit func(error)) {
	<-signals
	s.stop()
	go func() {
		s.awaitStandstill()
		s.giveUp(errGaveUp)
		time.Sleep(lastPatience) // Only a call that cannot be cancelled, as on a disk that hangs, lasts this long.
		exit(fmt.Errorf("%w, and all that is not in a segment will be read again", errGaveUp))
	}()
	<-signals
	exit(nil)
}

// Leave calls leave, which takes the consumers out of their groups, with a context that ends a little after GivenUp.
func (s *Shutdown) Leave(leave func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(s.GivenUp, func() { time.AfterFunc(leavePatience, cancel) })()
	return leave(ctx)
}

func (s *Shutdown) awaitStandstill() {
	deadline, published := time.Now().Add(stopPatience), int64(0)
	for time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
		if figures := s.figures.Load(); figures != nil && figures.Count(events.SegmentPublished) > published {
			published = figures.Count(events.SegmentPublished)
			if more := time.Now().Add(stillPublishing); more.After(deadline) {
				deadline = more
			}
		}
	}
}
