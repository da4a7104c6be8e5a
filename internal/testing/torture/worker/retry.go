package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/retry"
)

// The names that package retry is documented to use, and the attempts that a record gets: all but one in place.
const (
	RetryTopic      = Topic + "-" + history.Retries + "-retry-300"
	ReplayTopic     = Topic + "-" + history.Retries + "-replay"
	DeadLetterTopic = Topic + "-" + history.Retries + "-dlt"
	Attempts        = 3
)

// HeaderKeys are those that the producers use.
var HeaderKeys = []string{"a", "b"}

// AsProduced takes out the headers that package retry adds.
func AsProduced(r kgo.Record) *kgo.Record {
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return !slices.Contains(HeaderKeys, h.Key) })
	return &r
}

// retry runs package retry, and again whenever a fault has ended it.
func (w *worker) retry(ctx context.Context) {
	cfg := retry.Config{Attempts: Attempts - 1, Backoff: 5 * time.Millisecond, Delays: []time.Duration{300 * time.Millisecond}}
	for ctx.Err() == nil {
		w.note(retry.Run(ctx, w.pool, w.key(history.Retries), cfg, w.handle))
		pause(ctx, 100*time.Millisecond)
	}
}

// handle fails one record in 200 for good, one every time, and four by the toss of a coin.
func (w *worker) handle(_ context.Context, r *kgo.Record) (err error) {
	e := history.Event{Kind: history.Handled, Partition: r.Partition, Start: r.Offset, Digest: history.Of(AsProduced(*r))}
	switch lot := e.Digest % 200; {
	case lot == 0:
		e.Kind, e.Text, err = history.Refused, history.Permanent, retry.Permanent(errInjected)
	case lot == 1, lot < 6 && rand.IntN(2) == 0:
		e.Kind, err = history.Refused, errors.New("not this time")
	}
	w.log.Add(e)
	return err
}
