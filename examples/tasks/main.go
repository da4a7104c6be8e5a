// Command tasks runs three tasks, one after another, on one consumer that stays in its group.
//
//	go run ./examples/tasks localhost:9092
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func main() {
	ctx := context.Background()
	p, err := pool.New(pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	key := pool.Key{Cluster: os.Args[1], Topic: "events", Group: "tasks"}
	for n := 0; n < 3 && err == nil; n++ {
		err = task(ctx, p, key) // Three tasks, one group member, no rebalance.
	}
	if err := errors.Join(err, p.Close(ctx)); err != nil {
		log.Fatal(err)
	}
}

func task(ctx context.Context, p *pool.Pool, key pool.Key) error {
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release()

	batch, err := l.Poll(ctx, 100) // It waits for records.
	if err != nil {
		return err
	}
	fmt.Println("flushed", len(batch.Records), "records; reused:", l.Reused())

	err = errors.Join(batch.Mark(), l.Commit(ctx))
	if errors.Is(err, lease.ErrCommitPending) || errors.Is(err, lease.ErrClaimEnded) {
		return nil // The pool keeps trying, or the partition has a new owner.
	}
	return err
}
