package fetcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/timers"
)

// traffic is the hook that hears of the client's fetch requests, on franz-go's goroutines.
type traffic struct {
	events *events.Recorder
	sentAt sync.Map              // by broker, the time.Time at which its unanswered fetch was sent
	away   atomic.Pointer[error] // why a broker could not be reached, until one answers
}

func (t *traffic) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) {
		t.away.Store(new(fmt.Errorf("cannot reach the broker at %s: %w", address(broker.Host, broker.Port), err)))
	}
}

// Away returns why the cluster cannot be reached, for as long as no broker answers or has a fetch of ours.
// It may be called at any time.
func (f *Fetcher) Away() error {
	for range f.traffic.sentAt.Range {
		return nil
	}
	if err := f.traffic.away.Load(); err != nil {
		return *err
	}
	return nil
}

func (t *traffic) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.Fetch.Int16() && err == nil {
		t.sentAt.Store(broker.NodeID, time.Now())
	}
}

func (t *traffic) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if e2e.Err() == nil {
		t.away.Store(nil)
	}
	if key != kmsg.Fetch.Int16() {
		return
	}
	t.sentAt.Delete(broker.NodeID)
	switch err := e2e.Err(); {
	case err == nil:
		t.events.Add(events.Fetched, 1)
		t.events.Observe(events.FetchSize, float64(e2e.BytesRead))
		t.events.Observe(events.FetchWait, e2e.DurationE2E().Seconds())
	case !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed):
		t.events.Add(events.FetchFailed, 1)
	}
}

// oldestSent returns when the oldest fetch in flight was sent, or now if there is none.
func (t *traffic) oldestSent(now time.Time) time.Time {
	for _, sentAt := range t.sentAt.Range {
		now = timers.Earlier(now, sentAt.(time.Time))
	}
	return now
}
