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

	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// A Task is an assignment under way. Its methods may be called from any goroutine, and at any time.
//
// To bring replicas to one end, Pause them all, take the highest position of each partition, and give
// it to all with StopAt.
type Task struct {
	job     Assignment
	orders  *orders
	trouble *trouble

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

// Progress does not wait. It is nil while the task waits for its consumer, and lacks a partition
// until the end of its chain is known.
func (t *Task) Progress() map[int32]Progress {
	if !isClosed(t.started) {
		return nil
	}
	progress := t.loop.progress()
	if last := t.last.Load(); last != nil { // The offsets go with the lease.
		return maps.Clone(*last)
	}
	return progress
}

func (s *scope) progress() map[int32]Progress {
	progress := map[int32]Progress{}
	for partition, offsets := range s.inner.Offsets() {
		progress[partition] = Progress{Stored: offsets.Mark, Read: offsets.Position, End: offsets.End}
	}
	return progress
}

// Trouble returns an error while Kafka, the store or a schema registry fails, or the store is slow, and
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
	t.orders.setPaused(true)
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
func (t *Task) Unpause() { t.orders.setPaused(false) }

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
		return t.orders.stopAt(until)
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
	l, err := t.acquire(ctx, b)
	if err != nil {
		reason, err := outcome(err)
		return Result{Ended: reason, Trouble: t.trouble.current()}, err
	}
	defer l.Release()
	if err := t.orders.attach(l); err != nil {
		return Result{}, err
	}

	t.loop = newLoop(b, t, l)
	close(t.started)
	reason, err := outcome(t.loop.inner.During(ctx, t.loop.run))
	t.loop.mail.close() // It may never have run.
	result := t.loop.results.result()
	result.Next, result.Reused, result.Trouble = t.loop.next, l.Reused(), t.loop.lastError
	progress := t.loop.progress()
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
		b.archive.chains.doubt(t.loop.source)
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

func (t *Task) options(cfg Config, out *output.Output) []pool.Option {
	options := []pool.Option{
		pool.Option(seam.Mirror(out)),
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

// acquire gives up with a finished if the assignment is stopped first.
func (t *Task) acquire(ctx context.Context, b *Builder) (l *lease.Lease, err error) {
	if isClosed(t.job.Stop) {
		return nil, finished(EndedStop)
	}
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-t.job.Stop:
			cancel(finished(EndedStop))
		case <-waiting.Done():
		}
	}()
	var out *output.Output
	if t.job.Key.Group != "" {
		// MaxDuration begins with the lease, but a store that is away must not hold an assignment up for longer either.
		limit := b.clock.NewTimer(func() { cancel(finished(EndedMaxDuration)) })
		if t.job.MaxDuration > 0 && b.output.Load() == nil {
			limit.Set(b.clock.Now().Add(t.job.MaxDuration))
		}
		out, err = b.identify(waiting, t.trouble)
		limit.Stop()
	}
	if err == nil {
		l, err = b.pool.Acquire(waiting, t.job.Key, t.options(b.cfg, out)...)
	}
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		err = cmp.Or(t.trouble.failure(), context.Cause(waiting))
	}
	return l, err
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
