package segment

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	job    Assignment
	orders *orders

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
	switch {
	case isClosed(t.done):
		return t.result.Trouble
	case isClosed(t.started):
		return t.loop.trouble.current()
	}
	return nil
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
	l, err := b.acquire(ctx, t.job, t.options(b.cfg)...)
	if err != nil {
		reason, err := outcome(err)
		return Result{Ended: reason}, err
	}
	defer l.Release()
	if err := t.orders.attach(l); err != nil {
		return Result{}, err
	}

	t.loop = newLoop(b, t.job, t.orders, l)
	close(t.started)
	reason, err := outcome(t.loop.inner.During(ctx, t.loop.run))
	t.loop.mail.close() // It may never have run.
	result := t.loop.results.result()
	result.Next, result.Reused, result.Trouble = t.loop.next, l.Reused(), t.loop.lastError
	t.last.Store(new(t.loop.progress()))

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

func (t *Task) options(cfg Config) []pool.Option {
	options := []pool.Option{
		pool.Option(seam.Mirror()),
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
func (b *Builder) acquire(ctx context.Context, a Assignment, opts ...pool.Option) (*lease.Lease, error) {
	if isClosed(a.Stop) {
		return nil, finished(EndedStop)
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-a.Stop:
			cancel()
		case <-waiting.Done():
		}
	}()
	l, err := b.pool.Acquire(waiting, a.Key, opts...)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil && isClosed(a.Stop) {
		err = finished(EndedStop)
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
