package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/klease-io/klease/internal/events"
)

// Kubernetes kills a process 30 seconds after it has asked it to stop. These add up to 25.
const (
	// After a signal, publishing has this long, and more for as long as one segment follows another within stillPublishing.
	stopPatience    = 18 * time.Second
	stillPublishing = 3 * time.Second

	// Once that is given up, the consumers have leavePatience to leave their groups. The process ends after lastPatience whatever it is doing.
	leavePatience = 2 * time.Second
	lastPatience  = 4 * time.Second
)

var errGaveUp = errors.New("gave up waiting after the signal; nothing is lost")

// watchSignals asks for an orderly end at the first signal. It gives that up if it takes too long, and
// exits at a second signal. Both are as safe as a crash: the next run goes on from the last segment.
func (a *app) watchSignals(signals <-chan os.Signal, stop func(), giveUp context.CancelCauseFunc) {
	<-signals
	stop()
	go func() {
		a.awaitStandstill()
		giveUp(errGaveUp)
		time.Sleep(lastPatience - writeGrace) // Only a call that cannot be cancelled, as on a disk that hangs, lasts this long.
		a.console.fatal(errors.New(errGaveUp.Error() + ", and all that is not in a segment will be read again"))
		os.Exit(exitFailed)
	}()
	<-signals
	a.console.show("")
	os.Exit(exitFailed)
}

func (a *app) awaitStandstill() {
	deadline, published := time.Now().Add(stopPatience), int64(0)
	for time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
		if figures := a.figures.Load(); figures != nil && figures.Count(events.SegmentPublished) > published {
			published = figures.Count(events.SegmentPublished)
			if more := time.Now().Add(stillPublishing); more.After(deadline) {
				deadline = more
			}
		}
	}
}
