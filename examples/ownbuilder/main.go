// Command ownbuilder is a segment builder of your own, which survives a rebalance in the middle of a segment.
// It is at-least-once: a crash between a flush and its commit repeats that segment's records.
//
//	go run ./examples/ownbuilder localhost:9092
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
	key := pool.Key{Cluster: os.Args[1], Topic: "events", Group: "ownbuilder"}
	err = build(ctx, p, key, 100, func(s *segment) error {
		_, err := fmt.Println("partition", s.partition, "offsets", s.start, "to", s.next-1)
		return err
	})
	if err := errors.Join(err, p.Close(ctx)); err != nil {
		log.Fatal(err)
	}
}

type segment struct {
	partition   int32
	start, next int64
	values      []string
}

// build reads until one partition has filled a segment of at least rows records, and flushes that.
func build(ctx context.Context, p *pool.Pool, key pool.Key, rows int, flush func(*segment) error) error {
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release() // The other partitions' open segments are not marked, so the next task reads them again.

	// By claim, not by partition: one that leaves and comes back has a new claim, and starts again at its mark.
	open := map[*lease.Claim]*segment{}
	for {
		batch, err := l.Poll(ctx, rows)
		if err != nil {
			return err
		}
		for claim := range open {
			if claim.Context().Err() != nil {
				delete(open, claim)
			}
		}
		s := open[batch.Claim]
		if s == nil {
			s = &segment{partition: batch.Claim.Partition(), start: batch.Start}
			open[batch.Claim] = s
		}
		for _, r := range batch.Records {
			s.values = append(s.values, string(r.Value))
		}
		if s.next = batch.Next; len(s.values) < rows {
			continue
		}

		if err := flush(s); err != nil {
			return err
		}
		err = errors.Join(batch.Claim.Mark(s.start, s.next), l.Commit(ctx))
		if errors.Is(err, lease.ErrCommitPending) || errors.Is(err, lease.ErrClaimEnded) {
			return nil
		}
		return err
	}
}
