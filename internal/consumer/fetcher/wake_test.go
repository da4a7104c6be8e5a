package fetcher_test

import (
	"log/slog"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// loseLoop leaves a partition ready to be fetched, with no loop running for its broker. No hook of franz-go's
// is inside the race that does this, so the partition is paused, and then resumed behind franz-go's back.
func loseLoop(t *testing.T, client *kgo.Client, topic string, id int32) {
	field := reflect.ValueOf(client).Elem().FieldByName("consumer").FieldByName("paused")
	kt.Equal(t, "the type of franz-go's field", field.Type(), reflect.TypeFor[atomic.Value]())
	paused := (*atomic.Value)(field.Addr().UnsafePointer())
	none := paused.Load()
	client.PauseFetchPartitions(map[string][]int32{topic: {id}})
	client.SetOffsets(map[string]map[int32]kgo.EpochOffset{topic: {-1: {}}})
	kt.Equal(t, "records while the loop ends", pollBriefly(t, client), 0)
	paused.Store(none)
}

func TestABrokerThatFranzGoHasStoppedFetchingFromIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"while nothing else comes": false, "while another broker keeps every poll short": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.StartFake(t, kfake.NumBrokers(2)).NewTopic(2)
			var wanted []partition.Fetch
			for id := range int32(2) {
				kt.Must(t, topic.Fake.MoveTopicPartition(topic.Key.Topic, id, id))
				wanted = append(wanted, partition.Fetch{Ticket: partition.Ticket{Partition: id, Period: 1}, From: kafka.Position{Epoch: -1}})
			}
			f, err := fetcher.New(fetcher.Config{
				Topic: topic.Key.Topic, Options: []kgo.Opt{kgo.SeedBrokers(topic.Fake.ListenAddrs()...)},
				Events: &events.Recorder{}, Log: slog.New(slog.DiscardHandler),
			})
			kt.Must(t, err)
			defer f.Close()
			f.Pair(topic.Client())

			var next [2]int64
			poll := func() {
				out := f.Poll(t.Context(), fetcher.Request{Fetches: wanted, Until: time.Now().Add(200 * time.Millisecond)})
				for _, a := range out.Answers {
					if fetched, ok := a.(partition.Fetched); ok {
						next[fetched.Partition] = fetched.Next.Offset
					}
				}
			}
			topic.Produce(1, 0, 1)
			kt.Await(t, func() error {
				poll()
				return kt.Want("the next offsets", next, [2]int64{1, 1})
			})

			loseLoop(t, f.Client(), topic.Key.Topic, 0)
			topic.Produce(1, 0)
			kt.Await(t, func() error {
				if busy {
					topic.Produce(1, 1)
				}
				poll()
				return kt.Want("the next offset of the forgotten partition", next[0], 2)
			})
		})
	}
}
