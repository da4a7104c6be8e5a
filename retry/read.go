package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
)

// read deals one stage's batches out to a worker for each claim, until ctx ends or the topic cannot
// be read. It never waits for a worker, so that no partition holds up another.
func (r *runner) read(ctx context.Context, s *stage) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	log := seam.LogOf(s.lease)
	workers := map[int32]*worker{}
	for {
		b, err := poll(ctx, s.lease, log)
		if ctx.Err() != nil {
			return context.Cause(s.lease.Context()) // nil while the lease lasts
		}
		if err != nil {
			r.stop() // The other stages need not wait for this one's handlers.
			return fmt.Errorf("retry: reading topic %q: %w", s.topic, err)
		}
		w := workers[b.Claim.Partition()]
		if w == nil || w.claim != b.Claim {
			w = &worker{runner: r, stage: s, claim: b.Claim, inbox: newInbox(b.Claim)}
			workers[b.Claim.Partition()] = w
			wg.Go(func() { w.run(ctx) })
		}
		w.inbox.put(b)
	}
}

// quickly spaces out the attempts at what the brokers mostly get over in a moment.
var quickly = backoff.Policy{First: 10 * time.Millisecond, Limit: time.Second}

// poll returns the next batch. It logs and waits out the errors that pass by themselves.
func poll(ctx context.Context, l *lease.Lease, log *slog.Logger) (b lease.Batch, err error) {
	err = quickly.Retry(ctx, func() (err error) {
		b, err = l.Poll(ctx, 0)
		return err
	}, func(err error, _ int) bool {
		if ctx.Err() != nil || needsAPerson(err) {
			return false
		}
		log.Error("poll failed; going on", "error", err)
		return true
	})
	return b, err
}

// needsAPerson reports whether an error of Poll needs a person to mend it.
func needsAPerson(err error) bool {
	_, outside := errors.AsType[*lease.OutOfRangeError](err)
	_, unreadable := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	return outside || unreadable || kafka.Refused(err) || errors.Is(err, lease.ErrEnded) || errors.Is(err, lease.ErrTopicRecreated)
}

// inboxSize bounds a partition's memory. A batch pins the fetch that it came in, so batches are
// what counts. Stopping a partition's fetches is costly, so there is room for a short burst.
const inboxSize = 4

// An inbox is the batches that wait for a claim's worker. The claim is paused while it is full.
type inbox struct {
	claim   *lease.Claim
	batches chan lease.Batch

	mu     sync.Mutex // makes looking at batches and pausing one step
	paused bool
}

func newInbox(claim *lease.Claim) *inbox {
	return &inbox{claim: claim, batches: make(chan lease.Batch, inboxSize)}
}

// put never waits, because Poll gives nothing for a paused claim.
func (in *inbox) put(b lease.Batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batches <- b
	if len(in.batches) == inboxSize {
		in.paused = true
		in.claim.Pause()
	}
}

func (in *inbox) take(ctx context.Context) (lease.Batch, error) {
	select {
	case <-ctx.Done():
		return lease.Batch{}, ctx.Err()
	case b := <-in.batches:
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.paused && len(in.batches) <= inboxSize/2 {
			in.paused = false
			in.claim.Unpause()
		}
		return b, nil
	}
}

// drop lets go of the batches of a claim that has ended.
func (in *inbox) drop() {
	for len(in.batches) > 0 {
		<-in.batches
	}
}
