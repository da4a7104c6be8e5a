package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// A run is one assignment under way. Its goroutine reads batches into drafts (draft.go), and a
// goroutine for each partition with sealed drafts publishes them (publish.go).
type run struct {
	*Builder
	job Assignment

	// Set once the consumer is acquired.
	lease  *lease.Lease
	inner  *consumer.Lease
	source layout.Manifest
	ends   map[int32]consumer.Bounds // under StopAtEnd

	// Failing stops everything. Finishing stops only the reading, and its cause is a finished.
	publishing context.Context
	fail       context.CancelCauseFunc
	finish     context.CancelCauseFunc
	helpers    sync.WaitGroup

	settled   chan struct{} // a sealed draft was published or dropped; for the reader
	published chan struct{} // a chain has grown; for StopAtEnd

	storeErr atomic.Pointer[error] // a failure that a limit cut short

	lateStart sync.Once  // it has been logged that a chain begins above 0
	reporting sync.Mutex // guards result, and is held across OnSegment
	result    Result

	// mu guards the rest and every track and open draft. It is held across a spill, and never
	// across the store or Kafka.
	mu          sync.Mutex
	tracks      map[*lease.Claim]*track
	rows        int64 // published, or in drafts
	sealed      int   // drafts waiting for the store
	sealedBytes int64
}

// finished is the cause with which a limit stops the reading.
type finished Reason

func (f finished) Error() string { return "the assignment has ended: " + string(f) }

func newRun(b *Builder, job Assignment) *run {
	return &run{
		Builder:   b,
		job:       job,
		settled:   make(chan struct{}, 1),
		published: make(chan struct{}, 1),
		tracks:    map[*lease.Claim]*track{},
	}
}

func (r *run) run(ctx context.Context) (Result, error) {
	reading, finish := context.WithCancelCause(ctx)
	r.finish = finish
	defer r.helpers.Wait()
	defer finish(nil)
	r.watchStop(reading)

	l, err := r.pool.Acquire(reading, r.job.Key, pool.Option(consumer.WithResumer(r.chainEnds)))
	if err != nil {
		reason, err := outcome(reading, err)
		return Result{Ended: reason}, err
	}
	defer l.Release()
	r.lease, r.inner, r.result.Reused = l, (*consumer.Lease)(l), l.Reused()
	r.source = layout.Manifest{ClusterID: l.ClusterID(), Topic: r.job.Key.Topic, TopicID: l.TopicID(), Extension: r.cfg.Format.Extension()}

	var reason Reason
	err = r.inner.During(ctx, func(ctx context.Context) (err error) {
		reason, err = r.build(ctx, reading)
		return err
	})

	// Also after an error: what was published is marked, and deserves its commit.
	commitErr := l.Commit(ctx)
	r.result.CommitPending = commitErr != nil
	if err == nil && errors.Is(commitErr, lease.ErrTopicRecreated) {
		err = commitErr
	}
	if err == nil {
		r.result.Ended = reason
	}
	return r.result, err
}

func (r *run) watchStop(reading context.Context) {
	select {
	case <-r.job.Stop:
		r.finish(finished(EndedStop))
		return
	default:
	}
	if r.job.Stop != nil {
		r.helpers.Go(func() {
			select {
			case <-r.job.Stop:
				r.finish(finished(EndedStop))
			case <-reading.Done():
			}
		})
	}
}

// build reads until a limit or an error, and publishes what it has read.
func (r *run) build(ctx, reading context.Context) (Reason, error) {
	r.publishing, r.fail = context.WithCancelCause(ctx)
	defer r.env.Track(r)()
	defer r.dropAll()
	defer context.AfterFunc(r.publishing, func() { r.finish(context.Cause(r.publishing)) })()
	if r.job.MaxDuration > 0 {
		timer := r.env.NewTimer(func() { r.finish(finished(EndedMaxDuration)) })
		timer.Set(r.env.Clock.Now().Add(r.job.MaxDuration))
		defer timer.Stop()
	}

	reason, readErr := outcome(reading, r.read(reading))
	r.finish(nil)
	// Even after an error from Poll: if retention has overtaken us, the drafts are the last copy.
	if err := r.flush(); err != nil {
		return "", err
	}
	if _, truncated := errors.AsType[*kgo.ErrDataLoss](readErr); truncated {
		readErr = fmt.Errorf("segment: the log was truncated; if the stored segments reach past that point, %s: %w", startAnew, readErr)
	}
	// Otherwise assignments that are shorter than our patience would never hear that the store is broken.
	if failure := r.storeErr.Load(); failure != nil && (reason == EndedMaxDuration || reason == EndedStop) {
		return "", *failure
	}
	return reason, readErr
}

func (r *run) noteUnresolved(err error) {
	if u, ok := errors.AsType[unresolved](err); ok {
		r.storeErr.Store(&u.last)
	}
}

// outcome tells a limit that was reached from an error.
func outcome(reading context.Context, err error) (Reason, error) {
	if errors.Is(err, context.Canceled) && reading.Err() != nil {
		if cause := context.Cause(reading); !errors.Is(cause, context.Canceled) {
			err = cause
		}
	}
	if reason, ok := errors.AsType[finished](err); ok {
		return Reason(reason), nil
	}
	return "", err
}

// read always returns an error, which is a finished if nothing went wrong.
func (r *run) read(ctx context.Context) error {
	if err := r.archive.adopt(ctx, r.source); err != nil {
		r.noteUnresolved(err)
		return err
	}
	if r.job.StopAtEnd {
		var err error
		if r.ends, err = r.inner.Bounds(ctx); err != nil {
			return fmt.Errorf("segment: finding the end of topic %q: %w", r.source.Topic, err)
		}
		r.helpers.Go(func() { r.finish(r.awaitEnd(ctx)) })
	}
	for {
		limit, err := r.awaitRoom(ctx)
		if err != nil {
			return err
		}
		batch, err := r.lease.Poll(ctx, limit)
		if r.passing(err) {
			continue
		}
		if err != nil {
			return err
		}
		if err := r.absorb(batch); err != nil {
			r.fail(err)
			return err
		}
	}
}

// passing logs an error that only says that a start could not be committed yet.
func (r *run) passing(err error) bool {
	if !errors.Is(err, lease.ErrCommitPending) || errors.Is(err, lease.ErrTopicRecreated) || consumer.Refused(err) {
		return false
	}
	r.inner.Log().Warn("cannot read until the start is committed; will try again", "error", err)
	return true
}

// awaitRoom holds the reader back while the store is behind, and returns how many records it may take.
func (r *run) awaitRoom(ctx context.Context) (limit int, err error) {
	for {
		r.mu.Lock()
		left := r.job.MaxRecords - r.rows
		full := r.job.MaxRecords > 0 && left == 0
		if full {
			// Not done until they are published: a revoke or a rival may yet take some of these rows away.
			r.sealAllLocked()
		}
		done := full && r.sealed == 0
		behind := r.sealed > 2*r.archive.maxEncoders || r.sealed > 1 && r.sealedBytes > r.cfg.MaxMemory/2
		r.mu.Unlock()
		switch {
		case done:
			return 0, finished(EndedMaxRecords)
		case !full && !behind:
			// A few segments' worth at most, or one batch could seal far more than back-pressure allows.
			most := min(r.cfg.MaxRows, 1<<20) * 4
			return int(min(most, cmp.Or(max(left, 0), most))), nil
		}
		select {
		case <-r.settled:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// flush seals what is open, and waits until all is published or dropped.
func (r *run) flush() error {
	for {
		if r.publishing.Err() != nil {
			return context.Cause(r.publishing)
		}
		r.mu.Lock()
		r.sealAllLocked()
		done := r.sealed == 0
		r.mu.Unlock()
		if done {
			return context.Cause(r.publishing)
		}
		select {
		case <-r.settled:
		case <-r.publishing.Done():
		}
	}
}

// dropAll gives up whatever is left, and waits for the publishers.
func (r *run) dropAll() {
	r.fail(nil)
	r.finish(nil)
	r.mu.Lock()
	for _, t := range r.tracks {
		r.dropLocked(t)
	}
	r.mu.Unlock()
	r.helpers.Wait()
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
