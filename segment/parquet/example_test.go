package parquet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// A builder calls Write for you. Read is for getting the records back.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "segments")
	check(err)
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := segment.OpenDir(dir)
	check(err)

	format := parquet.Format{Compression: parquet.Zstd}
	name := "orders" + format.Extension()
	check(store.Create(ctx, name, func(w io.Writer) error {
		info := segment.Info{Name: name, Topic: "orders", Start: 41, End: 42, Rows: 1}
		return format.Write(ctx, w, info, func(yield func(*kgo.Record, error) bool) {
			yield(&kgo.Record{Offset: 41, Timestamp: time.Now(), Value: []byte("two teas")}, nil)
		})
	}))

	file, err := store.Open(ctx, name)
	check(err)
	defer func() { _ = file.Close() }()
	info, records, err := format.Read(ctx, file)
	check(err)
	fmt.Println(info.Name, "ends at", info.End)
	for r, err := range records {
		check(err)
		fmt.Printf("%s %d: %s\n", r.Topic, r.Offset, r.Value)
	}
	// Output:
	// orders.parquet ends at 42
	// orders 41: two teas
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
