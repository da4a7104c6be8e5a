package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// Between writes that fail, on the pool's clock.
const (
	firstWriteBackoff = 250 * time.Millisecond
	maxWriteBackoff   = 30 * time.Second
)

// A worker takes one claim's records through their attempts, in order. Its methods fail only when
// the claim or Run has ended, which leaves the record unmarked for the next reader.
type worker struct {
	*runner
	stage *stage
	claim *lease.Claim
	inbox *inbox
}

func (w *worker) run(ctx context.Context) {
	defer w.inbox.drop()
	ctx, cancel := timers.Until(ctx, w.claim.Context())
	defer cancel()
	done, err := w.turns.take(ctx, place{w.stage.topic, w.claim.Partition()})
	if err != nil {
		return
	}
	defer done()
	defer func() {
		if err == nil { // Or else the partition would stand still in silence.
			w.fail(errors.New("retry: the handler ended its goroutine, as runtime.Goexit and t.Fatal do"))
		}
	}()
	for err == nil {
		var b lease.Batch
		if b, err = w.inbox.take(ctx); err == nil {
			err = w.work(ctx, b)
		}
	}
}

func (w *worker) work(ctx context.Context, b lease.Batch) error {
	for _, r := range b.Records {
		if err := w.settle(ctx, r); err != nil {
			return err
		}
		// From the batch's start, to cover the offsets with no record. Dying before this repeats r.
		if err := w.claim.Mark(b.Start, r.Offset+1); err != nil {
			return err
		}
	}
	return b.Mark()
}

// settle returns nil once r is handled, or safe in the next topic.
func (w *worker) settle(ctx context.Context, r *kgo.Record) error {
	l, ours := w.letterOf(r)
	if !ours {
		return nil
	}
	for {
		if err := w.waitUntil(ctx, l.due); err != nil {
			return err
		}
		if l.attempt > 1 {
			w.events.Add(events.Retried, 1)
		}
		failure := w.call(ctx, l, r)
		if failure == nil {
			return nil
		}
		if err := w.ended(ctx); err != nil {
			return err
		}

		// The attempt only ever grows, and it alone picks the next step, so there is no loop.
		failed, now := l.attempt, w.clock.Now()
		l.attempt, l.message = failed+1, cut(fmt.Sprint(failure), maxMessageBytes) // Sprint survives a nil pointer in an error.
		log := w.log.With("partition", l.partition, "offset", l.offset, "attempt", failed, "error", l.message)
		switch next := failed - w.cfg.Attempts; {
		case isPermanent(failure) || next >= len(w.cfg.Delays):
			l.due = time.Time{}
			if err := w.forward(ctx, w.cfg.DeadLetterTopic, l); err != nil {
				return err
			}
			w.events.Add(events.DeadLettered, 1)
			log.Error("record failed for good", "to", w.cfg.DeadLetterTopic)
			return nil
		case next >= 0:
			delay := w.cfg.Delays[next]
			l.due = now.Add(delay)
			log.Warn("record failed; will try again through a retry topic", "in", delay)
			return w.forward(ctx, w.owner.retryTopic(delay), l)
		default:
			pause := backoff.Policy{First: w.cfg.Backoff, Limit: math.MaxInt64}.Ceiling(failed)
			l.due = now.Add(pause)
			log.Warn("record failed; will try again in place", "in", pause)
		}
	}
}

// letterOf reads r's history, and believes it only as far as is possible in this stage's topic.
// ours is false if r is another group's, or another program's, whose topic has the same name.
func (w *worker) letterOf(r *kgo.Record) (l letter, ours bool) {
	if w.stage.topic == w.owner.topic {
		return newLetter(w.owner, r), true
	}
	l = readLetter(r)
	if w.owner.isNamesake(l.owner) || w.stage.leftover && l.owner != w.owner {
		return l, false
	}
	l.owner, l.attempt = w.owner, max(l.attempt, w.stage.attempt)
	if l.due.IsZero() {
		l.due = r.Timestamp.Add(w.stage.delay)
	}
	l.due = timers.Earlier(l.due, w.clock.Now().Add(w.stage.delay))
	return l, true
}

func (w *worker) call(ctx context.Context, l letter, r *kgo.Record) (err error) {
	defer w.watch(l)()
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n\n%s", v, debug.Stack())
		}
	}()
	err = w.handle(ctx, l.forHandler(r))
	_ = isPermanent(err) // Unwrapping a nil pointer in an error panics, and had better do so here.
	return err
}

// forward writes l to topic, however long that takes.
func (w *worker) forward(ctx context.Context, topic string, l letter) error {
	var stuck error
	for failures := 1; ; failures++ {
		err := w.writer.write(ctx, topic, l)
		if err == nil {
			return nil
		}
		pause := backoff.Policy{First: firstWriteBackoff, Limit: maxWriteBackoff}.Delay(failures)
		again := w.clock.Now().Add(pause)
		if w.ended(ctx) == nil {
			w.log.Error("write failed; the partition waits", "for", pause, "error", err)
			w.stage.lease.Report(err)
			if stuck = nil; tooLarge(err) {
				stuck = err
			}
		}
		if err := w.waitUntil(ctx, again); err != nil {
			if stuck != nil && w.claim.Context().Err() == nil { // Run is ending, and a restart will not help.
				w.fail(stuck)
			}
			return err
		}
	}
}

func (w *worker) waitUntil(ctx context.Context, at time.Time) error {
	if !at.IsZero() && w.clock.Now().Before(at) {
		waiting, cancel := w.clock.WithDeadline(ctx, at, nil)
		defer cancel()
		<-waiting.Done()
	}
	return w.ended(ctx)
}

// ended asks the claim too, because its end reaches ctx a moment later.
func (w *worker) ended(ctx context.Context) error {
	return cmp.Or(ctx.Err(), w.claim.Context().Err())
}
