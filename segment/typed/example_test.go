package typed_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed"
)

func Example() {
	broker, stop := kafkatest.ExampleBroker(`{"id":1,"total":9.5}`, `{"id":2,"total":12}`)
	defer stop()
	dir, err := os.MkdirTemp("", "lake")
	check(err)
	defer os.RemoveAll(dir) //nolint:errcheck // It is in the temporary folder.

	// For records with schema IDs, set Config.Registry to a client from franz-go's package sr.
	schema, err := typed.LoadSchema("testdata/order.json", "")
	check(err)
	format, err := typed.New(typed.Config{Schema: schema, StopOnUndecodable: true})
	check(err)

	ctx := context.Background()
	store, err := segment.OpenDir(dir)
	check(err)
	p, err := pool.New(pool.Config{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: format})
	check(err)
	result, err := builder.Run(ctx, segment.Assignment{Key: pool.Key{Cluster: broker, Topic: "events", Group: "lake"}, StopAtEnd: true})
	check(err)
	check(p.Close(ctx))
	fmt.Println(result.Rows, "rows in", result.Segments[0].Name)
	// Output: 2 rows in events/partition=0/events+0+00000000000000000000.parquet
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
