package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// A Task is an assignment under way. Its methods may be called from any goroutine, and at any time.
//
// To bring replicas to one end, Pause them all, take the highest position of each partition, and give
// it to all with StopAt.
type Task struct {
	job      Assignment
	controls *controls
	trouble  *trouble

	// Both are children of the caller's context. Aborting also stops.
	stopped, aborted context.Context
	stop, abort      context.CancelCauseFunc

	started chan struct{}
	loop    *loop // once started

	last atomic.Pointer[map[int32]Progress] // once the loop has ended

	done   chan struct{}
	result Result // once done
	err    error
}

// Progress says how far one partition has come. Each field is an end: the offset after the last.
type Progress struct {
	Stored, Read int64
	End          int64 // of the log, as last heard, or -1
}

// Wait returns what [Builder.Run] would. It may be called again.
func (t *Task) Wait() (Result, error) {
	<-t.done
	return t.result, t.err
}

// Done is closed when the task has ended, so that Wait returns at once.
func (t *Task) Done() <-chan struct{} { return t.done }

// Stop seals and publishes what is open, and ends the task, as closing [Assignment.Stop] does. It does not wait.
func (t *Task) Stop() { t.stop(finished(EndedStop)) }

// Abort ends the task without publishing what is open, which the next assignment reads again. What is
// published stays, and is in the Result. Its Ended is [EndedAbort], with no error. Abort does not wait.
//
// It also cuts a Stop short, and leaves behind a call to the sink or a watcher that has not returned after three
// seconds; the Result's Trouble then says so. A task that has already failed keeps its error.
func (t *Task) Abort() { t.abort(finished(EndedAbort)) }

// Progress does not wait. It is nil while the task waits for its consumer, and lacks a partition
// until the end of its chain is known.
func (t *Task) Progress() map[int32]Progress {
	if !isClosed(t.started) {
		return nil
	}
	progress := progressOf(t.loop.lease)
	if last := t.last.Load(); last != nil { // The offsets go with the lease.
		return maps.Clone(*last)
	}
	return progress
}

func progressOf(l *lease.Lease) map[int32]Progress {
	progress := map[int32]Progress{}
	for partition, state := range l.Claimed() {
		progress[partition] = Progress{Stored: state.Marked, Read: state.Position, End: state.End}
	}
	return progress
}

// Trouble returns an error while Kafka, the sink or a schema registry fails, or the sink or a watcher is slow, and
// the task keeps trying. Unlike a consumer's LastError, it is nil once the trouble is over.
func (t *Task) Trouble() error {
	if isClosed(t.done) {
		return t.result.Trouble
	}
	return t.trouble.current()
}

// Pause stops the reading, and returns each partition's position. Open segments still come of age, and
// MaxDuration and Stop still end the task. If ctx ends first, the task is paused all the same.
// For a task that has ended it gives the Result's Next, or its error.
func (t *Task) Pause(ctx context.Context) (map[int32]int64, error) {
	t.controls.setPaused(true)
	p := pause{ctx, make(chan pausedAt, 1)}
	for started := t.started; ; {
		select {
		case <-started:
			started = nil
			t.loop.mail.post(func() { t.loop.pauses = append(t.loop.pauses, p) })
		case at := <-p.answer:
			return at.positions, at.err
		case <-t.done:
			return maps.Clone(t.result.Next), t.err
		case <-ctx.Done():
			return nil, fmt.Errorf("segment: waiting for the assignment to pause: %w", ctx.Err())
		}
	}
}

// Unpause reads on.
func (t *Task) Unpause() { t.controls.setPaused(false) }

// StopAt sets or changes Until for the partitions that it names, and reads on. An offset below what
// has been read is an error, which changes nothing. So is any but its own end, for a task that has ended.
// It needs an assignment that chooses its partitions.
func (t *Task) StopAt(until map[int32]int64) error {
	if len(until) == 0 {
		return errors.New(`segment: "until" names no partition`)
	}
	if err := t.job.checkOffsets("until", until); err != nil {
		return err
	}
	if !isClosed(t.done) {
		return t.controls.stopAt(until)
	}
	for partition, offset := range until {
		if next, ok := t.result.Next[partition]; !ok || next != offset {
			return errOver
		}
	}
	return nil
}

// carryOut acquires the consumer, has a loop read and publish, commits and releases.
func (t *Task) carryOut(ctx context.Context, b *Builder) (Result, error) {
	if err := t.job.Check(); err != nil {
		return Result{}, err
	}
	if isClosed(t.job.Stop) {
		t.Stop()
	}
	go func() {
		select {
		case <-t.job.Stop:
			t.Stop()
		case <-t.stopped.Done():
		}
	}()
	l, err := t.acquire(ctx, b)
	if err != nil {
		reason, err := outcome(err)
		return Result{Ended: reason, Trouble: t.trouble.current()}, err
	}
	defer l.Release()
	if err := t.controls.attach(l); err != nil {
		return Result{}, err
	}

	var verdict error
	reason, err := outcome(l.During(t.aborted, func(ctx context.Context) error {
		t.loop = newLoop(ctx, b, t, l)
		close(t.started)
		verdict = t.loop.run()
		return verdict
	}))
	if errors.Is(verdict, finished(EndedAbort)) { // It stands, even if the lease has ended since.
		reason, err = EndedAbort, nil
	}
	if t.loop == nil { // The lease has ended already.
		return Result{}, err
	}
	result := t.loop.results.result()
	result.Next, result.Reused, result.Trouble = t.loop.next, l.Reused(), t.loop.lastTrouble
	progress := progressOf(l)
	t.last.Store(&progress)
	if err != nil && ctx.Err() != nil {
		err = describeCancelling(err, result.Trouble, progress)
	}

	// Also after an error: what was published is marked, and deserves its commit.
	commitErr := l.Commit(ctx)
	result.CommitPending = commitErr != nil
	if err == nil && (errors.Is(commitErr, lease.ErrTopicRecreated) || errors.As(commitErr, new(*lease.OutOfRangeError))) {
		err = commitErr
	}
	if err != nil {
		b.history.forget(t.loop.chains.source)
		return result, err
	}
	result.Ended = reason
	return result, nil
}

// describeCancelling adds what an assignment was waiting for when it was cancelled, and what it had read and not stored.
func describeCancelling(err, trouble error, progress map[int32]Progress) error {
	const most = 10
	var dropped []string
	for _, partition := range slices.Sorted(maps.Keys(progress)) {
		if p := progress[partition]; p.Stored < p.Read {
			dropped = append(dropped, fmt.Sprintf("offsets %d to %d of partition %d", p.Stored, p.Read, partition))
		}
	}
	if len(dropped) > most {
		dropped = append(dropped[:most], fmt.Sprintf("those of %d more partitions", len(dropped)-most))
	}
	if len(dropped) > 0 {
		err = fmt.Errorf("%w: %s will be read again", err, strings.Join(dropped, ", "))
	}
	if trouble != nil {
		err = fmt.Errorf("%w (last error: %w)", err, trouble)
	}
	return err
}

func (t *Task) options(cfg Config, out pool.Output) []pool.Option {
	options := []pool.Option{
		pool.Mirror(out),
		pool.ResumeAll(func(ctx context.Context, partitions []int32) []pool.Resumption { return t.loop.resume(ctx, partitions) }),
	}
	switch {
	case t.job.AllPartitions:
		return append(options, pool.AllPartitions())
	case t.job.Partitions != nil:
		return append(options, pool.Partitions(t.job.Partitions...))
	}
	return append(options, pool.Grace(cfg.Grace))
}

// identify asks the sink for its ID, once for the Builder.
func (b *Builder) identify(ctx context.Context, trouble *trouble) (pool.Output, error) {
	if b.output.Load() == nil {
		out, err := b.calls.notingTo(trouble.note).identify(ctx)
		if err != nil {
			return out, err
		}
		b.output.CompareAndSwap(nil, &out)
	}
	return *b.output.Load(), nil
}

// acquire gives up with a finished if the assignment is stopped first.
func (t *Task) acquire(ctx context.Context, b *Builder) (l *lease.Lease, err error) {
	waiting, cancel := context.WithCancelCause(t.stopped)
	defer cancel(nil)
	var out pool.Output
	if t.job.Key.Group != "" {
		// MaxDuration begins with the lease, but a sink that is away must not hold an assignment up for longer either.
		limit := b.clock.NewTimer(func() { cancel(finished(EndedMaxDuration)) })
		if t.job.MaxDuration > 0 && b.output.Load() == nil {
			limit.Set(b.clock.Now().Add(t.job.MaxDuration))
		}
		unwatch := context.AfterFunc(seam.Of(b.pool).Life, func() { cancel(pool.ErrClosed) })
		out, err = b.identify(waiting, t.trouble)
		unwatch()
		limit.Stop()
	}
	if err == nil {
		l, err = b.pool.Acquire(waiting, t.job.Key, t.options(b.cfg, out)...)
	}
	switch {
	case err == nil || ctx.Err() != nil || waiting.Err() == nil:
		return l, err
	case t.aborted.Err() != nil:
		return nil, context.Cause(t.aborted)
	}
	return nil, cmp.Or(t.trouble.failure(), context.Cause(waiting))
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// finished is the cause with which a limit stops the reading.
type finished Reason

func (f finished) Error() string { return "the assignment has ended: " + string(f) }

// outcome tells a limit that was reached from an error.
func outcome(err error) (Reason, error) {
	if reason, ok := errors.AsType[finished](err); ok {
		return Reason(reason), nil
	}
	return "", err
}
