package segment_test

import (
	"context"
	"fmt"
	"os"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	brokers, stop := kafkatest.ExampleBroker("a", "b", "c") // In your own code, drop this and its import for "localhost:9092".
	defer stop()
	dir, err := os.MkdirTemp("", "segments")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	ctx := context.Background()
	p, err := pool.New(pool.Config{})
	check(err)
	defer func() { check(p.Close(ctx)) }()
	store, err := segment.OpenDir(dir)
	check(err)
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: parquet.Format{}, MaxRows: 2})
	check(err)

	key := pool.Key{Topic: "events", Group: "archive", Cluster: brokers}
	result, err := builder.Run(ctx, segment.Assignment{Key: key, StopAtEnd: true})
	check(err)
	for _, info := range result.Segments {
		fmt.Println(info.Name, info.Rows)
	}
	// Output:
	// events/partition=0/events+0+00000000000000000000.parquet 2
	// events/partition=0/events+0+00000000000000000002.parquet 1
}
