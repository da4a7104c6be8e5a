package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// contend takes short leases on the key that the worker's other contenders want too.
func (w *worker) contend(ctx context.Context, random *rand.Rand) {
	key := w.key(history.Leases)
	for ctx.Err() == nil {
		acquire := w.pool.Acquire
		if random.IntN(4) == 0 {
			acquire = w.pool.TryAcquire
		}
		l, err := acquire(ctx, key, pool.Grace(w.Grace))
		if err != nil {
			if ctx.Err() == nil && !errors.Is(err, pool.ErrInUse) {
				w.note(err)
			}
			pause(ctx, 20*time.Millisecond)
			continue
		}
		id := w.ids.Add(1)
		w.log.Add(history.Event{Kind: history.Acquired, ID: id})
		t := task{worker: w, lease: l, random: random, claims: map[*lease.Claim]int64{}}
		t.run(ctx)
		w.log.Add(history.Event{Kind: history.Releasing, ID: id})
		if random.IntN(150) == 0 && !w.Steady {
			w.note(w.pool.Evict(context.WithoutCancel(ctx), key))
		}
		l.Release()
		if random.IntN(4) == 0 {
			pause(ctx, upTo(random, 20*time.Millisecond))
			l.Release() // By now the key has another holder, who must not notice.
		}
	}
}

// takeTurn leases one chosen partition, with nothing but the group's commit to say where it begins.
func (w *worker) takeTurn(ctx context.Context, partition int32, random *rand.Rand) {
	lock, _ := w.turns.LoadOrStore(partition, new(sync.Mutex))
	if !lock.(*sync.Mutex).TryLock() {
		return
	}
	defer lock.(*sync.Mutex).Unlock()
	note := func(kind history.Kind, id int64) { w.log.Add(history.Event{Kind: kind, ID: id, Partition: partition}) }
	note(history.TurnBegins, 0)
	l, err := w.pool.Acquire(ctx, w.key(history.Leases), pool.Partitions(partition))
	if err != nil {
		if ctx.Err() == nil {
			w.note(err)
		}
		return
	}
	defer l.Release()
	id := w.ids.Add(1)
	w.log.Add(history.Event{Kind: history.Acquired, ID: id, Partition: partition, Reused: l.Reused()})
	defer note(history.Releasing, id)
	task{worker: w, lease: l, random: random, claims: map[*lease.Claim]int64{}}.run(ctx)
}

// A task is what is done under one lease.
type task struct {
	*worker
	lease  *lease.Lease
	random *rand.Rand
	claims map[*lease.Claim]int64
}

// A piece is a range of offsets that is marked as one.
type piece struct {
	claim       *lease.Claim
	start, next int64
}

func (t task) run(ctx context.Context) {
	polling, cancel := context.WithTimeout(ctx, 50*time.Millisecond+upTo(t.random, 400*time.Millisecond))
	defer cancel()
	var pieces []piece
	for range 1 + t.random.IntN(20) {
		b, err := t.lease.Poll(polling, t.random.IntN(500))
		if err != nil {
			if polling.Err() == nil || !errors.Is(err, polling.Err()) {
				t.note(err)
			}
			break
		}
		pieces = append(pieces, t.receive(b)...)
		if b.Last && t.random.IntN(5) == 0 {
			pause(ctx, upTo(t.random, 2*t.Grace)) // It may miss the grace.
		}
		if b.Last || t.random.IntN(3) == 0 {
			t.mark(pieces)
			pieces = nil
		}
		if t.random.IntN(200) == 0 {
			t.note(t.lease.Rewind())
		}
	}
	// One lease in four leaves some records unmarked, and the commit must not pass them.
	if t.random.IntN(4) == 0 {
		t.random.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
		pieces = pieces[:len(pieces)/2]
	}
	t.mark(pieces)
	if t.random.IntN(3) == 0 {
		t.note(t.lease.Commit(context.WithoutCancel(ctx)))
	}
}

// receive puts a batch in the history, and splits it at a record.
func (t task) receive(b lease.Batch) []piece {
	if t.claims[b.Claim] == 0 {
		t.claims[b.Claim] = t.ids.Add(1)
		t.log.Add(history.Event{Kind: history.Claimed, ID: t.claims[b.Claim], Partition: b.Claim.Partition(), Start: b.Claim.Start()})
	}
	if b.Last {
		t.log.Add(history.Event{Kind: history.Revoking, ID: t.claims[b.Claim], Start: b.Start, Next: b.Next, Rows: len(b.Records)})
		return nil
	}
	var digest history.Digest
	var offsets []int64
	if t.Compacted {
		offsets = make([]int64, 0, len(b.Records))
	}
	for _, r := range b.Records {
		if digest = digest.Then(history.Of(r)); t.Compacted {
			offsets = append(offsets, r.Offset)
		}
	}
	t.log.Add(history.Event{
		Kind: history.Polled, ID: t.claims[b.Claim], Partition: b.Claim.Partition(),
		Start: b.Start, Next: b.Next, Rows: len(b.Records), Digest: digest, Skipped: b.Skipped, Offsets: offsets,
	})
	if len(b.Records) < 2 {
		return []piece{{b.Claim, b.Start, b.Next}}
	}
	middle := b.Records[1+t.random.IntN(len(b.Records)-1)].Offset
	return []piece{{b.Claim, b.Start, middle}, {b.Claim, middle, b.Next}}
}

// mark marks the pieces side by side, so in no order.
func (t task) mark(pieces []piece) {
	var markers sync.WaitGroup
	for _, p := range pieces {
		markers.Go(func() {
			t.log.Add(history.Event{Kind: history.Marking, ID: t.claims[p.claim], Partition: p.claim.Partition(), Start: p.start, Next: p.next})
			if err := p.claim.Mark(p.start, p.next); err != nil && !errors.Is(err, lease.ErrClaimEnded) {
				t.log.Add(history.Event{Kind: history.Broke, Text: err.Error()})
			}
		})
	}
	markers.Wait()
}
