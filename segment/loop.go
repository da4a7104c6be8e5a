package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment/internal/turns"
)

// A loop decides when one assignment reads and when it ends. Its goroutine owns the drafts, and waits
// for neither Kafka nor the store: helpers do, and post what they learn to its mailbox.
//
//	Poll ──batch──► loop ──► drafts ──sealed──► publish ──► Store.Create, Mark
//	 └─ resume ──► lookups (where does the chain end?)
type loop struct {
	scope
	builder *Builder
	drafts  *drafts
	lookups *lookups

	// One Poll at a time, and the next only when its batch is in the drafts.
	polling   bool
	interrupt context.CancelFunc
	delivered bool // the last Poll gave ErrDone, and segments are still being published

	slow     *time.Timer // runs while a Poll does and partitions are held
	idleness turns.Idleness

	paused  bool
	version int     // of the orders that have been taken in
	pauses  []pause // that wait for the Poll to return

	watching bool  // an endWatch has been started
	failure  error // of one partition's folder; it is the outcome once the others are stored

	// Set when run ends.
	next      map[int32]int64
	lastError error
}

func newLoop(b *Builder, t *Task, l *lease.Lease) *loop {
	job, format := t.job, b.cfg.Format
	lp := &loop{builder: b, interrupt: func() {}, scope: scope{
		job: job, orders: t.orders, trouble: t.trouble, output: b.output.Load(), startAtCommit: b.cfg.StartAtCommit,
		lease: l, inner: seam.OfLease(l), mail: newMailbox(), results: newResults(job),
		source: layout.Manifest{ClusterID: l.ClusterID(), Topic: job.Key.Topic, TopicID: l.TopicID(), Extension: format.Extension(), Typed: layout.IsTyped(format)},
	}}
	lp.trouble.attach(lp.inner)
	lp.archive = b.archive.observedBy(lp.trouble.note)
	lp.adoption = sync.OnceValue(lp.beginAdoption)
	lp.drafts = newDrafts(&lp.scope, b)
	lp.lookups = newLookups(&lp.scope)
	return lp
}

// run reads until a limit or an error, and publishes what it has read. Its error is a finished if nothing went wrong.
func (l *loop) run(ctx context.Context) error {
	l.publishing, l.fail = context.WithCancelCause(ctx)
	l.reading, l.finish = context.WithCancelCause(l.publishing)
	defer l.close()
	defer l.builder.events.Track(l.drafts)()
	if clock := l.builder.clock; l.job.MaxDuration > 0 {
		timer := clock.NewTimer(func() { l.finish(finished(EndedMaxDuration)) })
		timer.Set(clock.Now().Add(l.job.MaxDuration))
		defer timer.Stop()
	}
	l.slow = time.NewTimer(l.builder.slowPoll)
	defer l.slow.Stop()
	l.prepare()

	stop, readingDone := l.job.Stop, l.reading.Done()
	for {
		ending := l.reading.Err() != nil // Before advance, which then seals what is open.
		spaceChanged, spillErr := l.builder.spools.Full()
		l.takeOrders()
		if l.advance(spillErr); ending && !l.polling && l.drafts.sealed == 0 {
			l.next, l.lastError = l.drafts.next(), l.trouble.current()
			return l.verdict()
		}
		select {
		case work := <-l.mail.work:
			work()
		case <-l.slow.C:
			l.pollIsSlow()
		case <-spaceChanged:
		case <-l.orders.changed:
		case <-readingDone:
			l.orders.close()
			readingDone = nil
		case <-stop:
			stop = nil
			l.finish(finished(EndedStop))
		}
	}
}

// prepare does what must come before the first Poll, in its place.
func (l *loop) prepare() {
	l.polling = true
	l.helpers.Go(func() {
		var err error
		if !l.lease.Reused() || !l.archive.chains.isChecked(l.source) {
			err = l.awaitAdoption(l.reading)
		}
		if err == nil {
			err = l.lookups.checkFrom(l.reading)
		}
		l.mail.post(func() {
			if l.polling = false; err != nil {
				l.finish(err)
			} else if l.job.StopAtEnd {
				l.watchEnd()
			}
		})
	})
}

func (l *loop) takeOrders() {
	until, paused, version := l.orders.current()
	if l.paused = paused; version != l.version {
		l.version, l.drafts.until = version, until
		l.drafts.setGoals()
	}
	if paused {
		l.interrupt()
	}
	if !paused || !l.polling {
		for _, p := range l.pauses {
			l.helpers.Go(func() { l.answer(p, paused) })
		}
		l.pauses = nil
	}
}

// advance does whatever the state allows. It follows every event.
func (l *loop) advance(spillErr error) {
	d := l.drafts
	// A few segments' worth at most, or one batch could seal far more than the store can be behind.
	room := min(l.builder.cfg.MaxRows, 1<<20) * 4
	if l.job.MaxRecords > 0 {
		room = min(room, l.job.MaxRecords-d.rows)
	}
	switch {
	case spillErr != nil && l.reading.Err() == nil:
		l.builder.warnOfSpill(spillErr)
		d.sealAll()
	case l.polling:
	case l.reading.Err() != nil:
		d.sealAll() // Even after an error from Poll: if retention has overtaken us, the drafts are the last copy.
	case room == 0:
		// Not done until they are published: a revoke or a rival may yet take some of these rows away.
		if d.sealAll(); d.sealed == 0 && d.rows == l.job.MaxRecords {
			l.finish(finished(EndedMaxRecords))
		}
	case !l.paused && !d.storeIsBehind() && (!l.delivered || d.sealed == 0):
		l.poll(int(room))
	}
}

func (l *loop) poll(limit int) {
	ctx, cancel := context.WithCancel(l.reading)
	l.polling, l.interrupt, l.delivered = true, cancel, false
	if l.drafts.rota.Holding() {
		l.slow.Reset(l.builder.slowPoll)
	}
	// ErrDone is the end only if nothing can have overtaken it: neither new orders nor a rival's segment.
	version, quiet := l.version, l.drafts.sealed == 0 && l.drafts.opened == 0
	l.helpers.Go(func() {
		defer cancel()
		batch, err := l.lease.Poll(ctx, limit)
		interrupted := errors.Is(err, context.Canceled) && ctx.Err() != nil
		l.mail.post(func() {
			l.takeOrders()
			switch l.polling = false; {
			case err == nil:
				l.builder.events.Add(events.RowRead, int64(len(batch.Records)))
				l.drafts.add(batch)
			case errors.Is(err, lease.ErrDone) && quiet && l.orders.closeIf(version):
				l.finish(finished(EndedUntil))
			case errors.Is(err, lease.ErrDone):
				if l.delivered = version == l.version; l.delivered {
					l.drafts.sealAll()
				}
			case !interrupted:
				l.pollFailed(err)
			}
		})
	})
}

func (l *loop) pollFailed(err error) {
	outside, _ := errors.AsType[*lease.OutOfRangeError](err)
	switch {
	case outside != nil && l.drafts.starts[outside.Partition].warm:
		l.drafts.lookAgain(outside.Claim) // A rival may have stored those offsets before retention took them.
	case errors.As(err, new(*kgo.ErrDataLoss)):
		l.finish(fmt.Errorf("segment: the log was truncated; if the stored segments reach past that point, %s: %w", startAnew, err))
	case !l.passing(err):
		l.finish(err)
	}
}

// resume has every claim begin where its chain ends. The lease calls it, on a helper's goroutine.
func (l *loop) resume(ctx context.Context, partitions []int32) []pool.Resumption {
	answers := slices.Repeat([]pool.Resumption{{Err: context.Canceled}}, len(partitions)) // if the loop has ended
	ends := l.chainEnds(ctx, partitions)
	l.addOrigins(ctx, partitions, ends)
	l.mail.call(func() {
		for i, end := range ends {
			answers[i] = l.drafts.begin(partitions[i], end)
		}
	})
	return answers
}

// chainEnds looks the ends up, and has the assignment wind down if one can never be found.
func (l *loop) chainEnds(ctx context.Context, partitions []int32) []chainEnd {
	ends := l.lookups.find(ctx, partitions)
	for _, end := range ends {
		if unknown, ok := errors.AsType[unknownEnd](end.err); ok && unknown.final {
			l.mail.post(func() { l.windDown(unknown.err) })
		}
	}
	return ends
}

// windDown ends the assignment with err, but first stores what the other partitions have by now.
// If it ended at once, one bad folder would keep them from being stored by any assignment.
func (l *loop) windDown(err error) {
	if cannotBeDone(err) {
		l.fail(err)
	} else if l.failure == nil {
		l.failure = err
		l.watchEnd()
	}
}

func (l *loop) watchEnd() {
	if !l.watching {
		l.watching = true
		w := &endWatch{scope: &l.scope, drafts: l.drafts, lookups: l.lookups, chainEnds: l.chainEnds}
		l.helpers.Go(func() { l.finish(w.await(l.reading)) })
	}
}

// verdict says why the assignment ended.
func (l *loop) verdict() error {
	if l.publishing.Err() != nil {
		return context.Cause(l.publishing)
	}
	err := context.Cause(l.reading)
	reason, limit := errors.AsType[finished](err)
	switch failing, away := l.trouble.failure(), l.inner.Trouble(); {
	case !limit:
		return err
	case l.failure != nil:
		return l.failure
	case failing != nil && (Reason(reason) == EndedMaxDuration || Reason(reason) == EndedStop):
		return failing // Or assignments that are shorter than our patience would never hear that the store is broken.
	case away != nil && Reason(reason) == EndedMaxDuration && l.drafts.rows == 0:
		return fmt.Errorf("segment: nothing could be read in %v: %w", l.job.MaxDuration, away) // It would pass for a quiet topic.
	}
	return err
}

// close drops whatever is left, and waits for the helpers.
func (l *loop) close() {
	l.fail(nil)
	l.drafts.dropAll()
	l.mail.close()
	l.helpers.Wait()
}
