// Command onepartition is a service that owns one partition by its configuration, as the members of a
// StatefulSet do. It joins no group, and catches up before it reports ready.
//
//	go run ./examples/onepartition localhost:9092 3
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: onepartition BROKERS PARTITION")
	}
	partition, err := strconv.ParseInt(os.Args[2], 10, 32)
	if err != nil {
		log.Fatal(err)
	}
	p, err := pool.New(pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)

	// The group only keeps the offsets. Each replica of a partition needs a group of its own.
	key := pool.Key{Cluster: os.Args[1], Topic: "events", Group: "onepartition"}
	err = serve(ctx, p, key, int32(partition), func(handled int) { fmt.Println("ready, after", handled, "records") })
	stop()
	if err := errors.Join(err, p.Close(context.Background())); err != nil {
		log.Fatal(err)
	}
}

// serve handles the partition's records, from its commit on, until ctx is done. It calls ready once
// it is at most ten seconds behind, whatever becomes of the other partitions.
func serve(ctx context.Context, p *pool.Pool, key pool.Key, partition int32, ready func(handled int)) error {
	l, err := p.Acquire(ctx, key, pool.Partitions(partition))
	if err != nil {
		return err
	}
	defer l.Release()

	handled := 0
	handle := func(b lease.Batch) error {
		handled += len(b.Records)
		return b.Mark() // No group can take the partition away.
	}
	if _, err = l.CatchUp(ctx, lease.LagLimits{Target: time.Second, Max: 10 * time.Second}, handle); err == nil {
		ready(handled)
	}
	for err == nil {
		var b lease.Batch
		if b, err = l.Poll(ctx, 0); err == nil {
			err = handle(b)
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
