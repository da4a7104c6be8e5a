// Command readiness is a service that does not report ready while it is behind.
//
//	go run ./examples/readiness localhost:9092
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func main() {
	p, err := pool.New(pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	key := pool.Key{Cluster: os.Args[1], Topic: "events", Group: "readiness"}
	err = serve(ctx, p, key, func(indexed int) { fmt.Println("ready, with", indexed, "records") })
	stop()
	if err := errors.Join(err, p.Close(context.Background())); err != nil {
		log.Fatal(err)
	}
}

// serve indexes records until ctx is done. It calls ready once it is at most ten seconds behind.
func serve(ctx context.Context, p *pool.Pool, key pool.Key, ready func(indexed int)) error {
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release()

	indexed := 0
	index := func(b lease.Batch) error {
		indexed += len(b.Records)
		if err := b.Mark(); !errors.Is(err, lease.ErrClaimEnded) {
			return err
		}
		return nil
	}
	if _, err = l.CatchUp(ctx, lease.LagLimits{Target: time.Second, Max: 10 * time.Second}, index); err == nil {
		ready(indexed)
	}
	for err == nil {
		var b lease.Batch
		if b, err = l.Poll(ctx, 0); err == nil {
			err = index(b)
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
