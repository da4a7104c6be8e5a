package kafkatest

import (
	"context"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ExampleBroker starts a broker whose topic "events" holds the values, for Examples, which have no testing.T.
func ExampleBroker(values ...string) (addr string, stop func()) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "events"))
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("events"))
	if err != nil {
		panic(err)
	}
	defer producer.Close()
	for _, v := range values {
		if err := producer.ProduceSync(context.Background(), kgo.StringRecord(v)).FirstErr(); err != nil {
			panic(err)
		}
	}
	return broker.ListenAddrs()[0], broker.Close
}
