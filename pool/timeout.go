package pool

import (
	"context"
	"time"
)

// WithTimeout is [context.WithTimeout] on the pool's clock, so that a test with a fake clock can
// make a task's own timeouts pass. After d, the context and those derived from it give
// [context.DeadlineExceeded]. If d is zero or negative, it has already ended.
//
// With a [Config.Clock], Deadline reports only ctx's deadline, because callers compare that with real time.
// Closing the pool changes nothing: the context still ends when the clock reaches its time.
func (p *Pool) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return p.clock.WithTimeout(ctx, d)
}
