package lease_test

import (
	"context"
	"fmt"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

// Batches may finish in any order. The mark waits for the earliest.
func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	brokers, stop := kafkatest.ExampleBroker("a", "b", "c") // In your own code, drop this and its import for "localhost:9092".
	defer stop()
	ctx := context.Background()
	p, err := pool.New(pool.Config{})
	check(err)
	defer func() { check(p.Close(ctx)) }()
	l, err := p.Acquire(ctx, pool.Key{Topic: "events", Group: "tasks", Cluster: brokers})
	check(err)
	defer l.Release()

	first, err := l.Poll(ctx, 1)
	check(err)
	second, err := l.Poll(ctx, 1)
	check(err)
	for _, mark := range []func() error{second.Mark, first.Mark} {
		check(mark())
		lag, err := l.Lag(ctx)
		check(err)
		fmt.Printf("%+v\n", lag[0])
	}
	check(l.Commit(ctx))
	// Output:
	// {Partition:0 Marked:0 Position:2 End:3}
	// {Partition:0 Marked:2 Position:2 End:3}
}
