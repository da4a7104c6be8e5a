package fetcher_test

// Each test here shows a behaviour of franz-go that this package works round or rests on.
// When one fails after an upgrade, the code that it names can go, or has to change.

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// direct returns a client that reads partitions from 0, with a fetch wait that no test could sit out.
func direct(topic *kt.Topic, wire *kt.Wire, partitions int32, opts ...kgo.Opt) *kgo.Client {
	offsets := map[int32]kgo.Offset{}
	for id := range partitions {
		offsets[id] = kgo.NewOffset().At(0)
	}
	return topic.Client(append(opts, wire.Dialer(), kgo.FetchMaxWait(2*kt.Patience),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic.Key.Topic: offsets}))...)
}

func oneBroker(t *testing.T, partitions int, configs ...string) *kt.Topic {
	return kt.StartFake(t, kfake.NumBrokers(1)).NewTopic(partitions, configs...)
}

func awaitFetches(t *testing.T, wire *kt.Wire, n int) {
	t.Helper()
	kt.Await(t, func() error { return kt.Want("enough fetches", wire.Count(kmsg.Fetch) >= n, true) })
}

// pollBriefly is for showing that nothing comes.
func pollBriefly(t *testing.T, client *kgo.Client) int {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	return client.PollFetches(ctx).NumRecords()
}

// See cursor.go.
func TestFranzGoLeavesAResumedPartitionOutOfALongPollUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	topic, wire := oneBroker(t, 2), &kt.Wire{}
	client, second := direct(topic, wire, 2), map[string][]int32{topic.Key.Topic: {1}}
	interrupt := func() { client.SetOffsets(map[string]map[int32]kgo.EpochOffset{topic.Key.Topic: {-1: {}}}) }
	awaitFetches(t, wire, 1)
	client.PauseFetchPartitions(second)
	sent := wire.Count(kmsg.Fetch)
	interrupt()
	awaitFetches(t, wire, sent+1)

	topic.Produce(1, 1)
	client.ResumeFetchPartitions(second)
	kt.Equal(t, "records before the interruption", pollBriefly(t, client), 0)
	interrupt()
	kt.Equal(t, "records after it", client.PollFetches(kt.Context(t)).NumRecords(), 1)
}

// See interrupt, in cursor.go.
func TestFranzGoIgnoresASeekBeforeItsMetadataButNotANewOffsetToAdd(t *testing.T) {
	t.Parallel()
	for want, add := range map[int64]bool{0: false, 5: true} {
		topic, letGo := oneBroker(t, 1), make(chan struct{})
		topic.Produce(10, 0)
		topic.Fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			topic.Fake.SleepControl(func() { <-letGo })
			return nil, nil, false
		})
		client := direct(topic, &kt.Wire{}, 1)
		if add {
			client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic.Key.Topic: {0: kgo.NewOffset().At(5)}})
		}
		client.SetOffsets(map[string]map[int32]kgo.EpochOffset{topic.Key.Topic: {0: {Offset: 5, Epoch: -1}}})
		close(letGo)
		kt.Equal(t, "the first offset", client.PollFetches(kt.Context(t)).Records()[0].Offset, want)
	}
}

// See probe.go.
func TestFranzGoDoesNotSayThatItHasPassedAbortedRecords(t *testing.T) {
	t.Parallel()
	topic, wire := oneBroker(t, 1), &kt.Wire{}
	abort := topic.Begin(5, 0)
	topic.Begin(1, 0) // It keeps the marker of the first out of sight.
	abort(false)
	client := direct(topic, wire, 1, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	awaitFetches(t, wire, 2)
	kt.Equal(t, "fetches", len(client.PollFetches(nil)), 0) //nolint:staticcheck // Nil tells it not to wait.
}

// See timestamp.go.
func TestFranzGoGarblesATimestampInMicroseconds(t *testing.T) {
	t.Parallel()
	topic, micros := oneBroker(t, 1, "message.timestamp.after.max.ms", "9223372036854775807"), time.Now().UnixMicro()
	topic.SendAt(0, micros)
	r := direct(topic, &kt.Wire{}, 1).PollFetches(kt.Context(t)).Records()[0]
	kt.Equal(t, "it is kept", r.Timestamp.UnixMilli() == micros, false)
}

type throttles struct{ atomic.Int32 }

func (h *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { h.Add(1) }

// This is why the Log does not ask on the Fetcher's client.
func TestFranzGoHoldsOtherRequestsBackBehindAThrottledFetch(t *testing.T) {
	t.Parallel()
	topic := oneBroker(t, 1)
	topic.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ThrottleMillis = int32(2 * kt.Patience / time.Millisecond)
		return resp, nil, true
	})
	var throttled throttles
	running, stop := context.WithCancel(t.Context())
	defer stop()
	client := direct(topic, &kt.Wire{}, 1, kgo.WithHooks(&throttled), kgo.WithContext(running))
	kt.Await(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client.Broker(0))
		return kt.Want("a request timed out after the throttle", throttled.Load() > 0 && err != nil, true)
	})
}
