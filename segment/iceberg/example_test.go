package iceberg_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
	"github.com/klease-io/klease/segment/typed"
)

func Example() {
	broker, stop := kafkatest.ExampleBroker(`{"id":1,"total":9.5}`, `{"id":2,"total":12}`, `{"id":3,"total":1}`)
	defer stop()
	dir, err := os.MkdirTemp("", "warehouse")
	check(err)
	defer os.RemoveAll(dir) //nolint:errcheck // It is in the temporary folder.

	// For a REST catalog, give Catalog and Namespace in place of Store.
	store, err := segment.OpenDir(dir)
	check(err)
	schema, err := typed.LoadSchema("../typed/testdata/order.json", "")
	check(err)
	sink, err := iceberg.New(iceberg.Config{Store: store, Typed: typed.Config{Schema: schema}})
	check(err)

	ctx := context.Background()
	p, err := pool.New(pool.Config{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	builder, err := segment.NewBuilder(p, segment.Config{Sink: sink, MaxRows: 1})
	check(err)
	result, err := builder.Run(ctx, segment.Assignment{Key: pool.Key{Cluster: broker, Topic: "events", Group: "lake"}, StopAtEnd: true})
	check(err)
	check(p.Close(ctx))

	done, err := sink.Compact(ctx, "events")
	check(err)
	fmt.Println(result.Rows, "rows;", done.Merged, "files merged into", done.Written)
	// Output: 3 rows; 3 files merged into 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
