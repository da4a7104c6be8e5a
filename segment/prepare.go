package segment

import (
	"context"
	"sync"
)

// prepareOnce returns a function that waits until prepare has run, and gives its error. The first call starts it, on
// a helper's goroutine, so that it goes on for the later callers if that one gives up.
func prepareOnce(helpers *sync.WaitGroup, prepare func() error) func(context.Context) error {
	var err error
	done := make(chan struct{})
	start := sync.OnceFunc(func() {
		helpers.Go(func() {
			defer close(done)
			err = prepare()
		})
	})
	return func(ctx context.Context) error {
		start()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-done:
			return err
		}
	}
}
