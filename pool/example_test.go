package pool_test

import (
	"context"
	"fmt"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	brokers, stop := kafkatest.ExampleBroker("a", "b") // In your own code, drop this and its import for "localhost:9092".
	defer stop()

	ctx := context.Background()
	p, err := pool.New(pool.Config{})
	check(err)
	for range 2 {
		l, err := p.Acquire(ctx, pool.Key{Topic: "events", Group: "tasks", Cluster: brokers})
		check(err)
		batch, err := l.Poll(ctx, 1)
		check(err)
		fmt.Printf("%s, reused: %v\n", batch.Records[0].Value, l.Reused())
		check(batch.Mark())
		l.Release()
	}
	check(p.Close(ctx)) // It commits what is still pending.
	// Output:
	// a, reused: false
	// b, reused: true
}
