package s3_test

import (
	"context"
	"fmt"
	"log"

	"github.com/klease-io/klease/segment/s3"
)

// Give the store to a builder as its Config.Store, or look into it yourself.
func ExampleOpen() {
	ctx := context.Background()
	store, err := s3.Open(ctx, "s3://my-bucket/kafka")
	if err != nil {
		log.Fatal(err)
	}
	for name, err := range store.List(ctx, "orders/partition=0/", "") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name)
	}
}
