package consumer

import "context"

// A slot is a mutex that a context can give up waiting for.
type slot chan struct{}

func newSlot() slot { return make(slot, 1) }

func (s slot) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s slot) give() { <-s }

// A signal is a context that is made only if someone asks for it, which keeps leases and
// claims cheap. Its owner's mutex guards it.
type signal struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	cause  error
}

func (s *signal) context() context.Context {
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancelCause(context.Background())
		if s.fired() {
			s.cancel(s.cause)
		}
	}
	return s.ctx
}

func (s *signal) fire(cause error) {
	s.cause = cause
	if s.cancel != nil {
		s.cancel(cause)
	}
}

// pulse fires the signal for those who wait now, and readies it for the next time.
func (s *signal) pulse() {
	s.fire(context.Canceled)
	*s = signal{}
}

func (s *signal) fired() bool { return s.cause != nil }

// await waits until event is done, or returns ctx's error.
func await(ctx, event context.Context) error {
	select {
	case <-event.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Until returns a child of ctx that is also done when other is.
func Until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
