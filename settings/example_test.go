package settings_test

import (
	"context"
	"fmt"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/settings"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	brokers, stop := kafkatest.ExampleBroker("a") // In your own code, drop this, its import and Set: the file names the brokers.
	defer stop()

	s, err := settings.Load("testdata/client.properties", settings.Set("bootstrap.servers", brokers))
	check(err)
	p, err := pool.New(pool.Config{Cluster: s.Cluster, Consumer: s.Consumer})
	check(err)

	ctx := context.Background()
	l, err := p.Acquire(ctx, pool.Key{Cluster: s.Brokers, Group: s.Group, Topic: "events"})
	check(err)
	batch, err := l.Poll(ctx, 1)
	check(err)
	fmt.Printf("%s read %s\n", s.Group, batch.Records[0].Value)
	check(batch.Mark())
	l.Release()
	check(p.Close(ctx))
	// Output: billing read a
}
