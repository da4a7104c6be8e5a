package consumer

import "context"

// A signal is a context that is made only if someone asks for it, which keeps leases and
// claims cheap. The consumer's mutex guards it.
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
	if s.cancel != nil {
		s.cancel(nil)
		*s = signal{}
	}
}

func (s *signal) fired() bool { return s.cause != nil }
