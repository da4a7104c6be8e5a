// Command ownbuilder is a segment builder of your own, which saves its open work when a task ends or a partition is revoked.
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
	"time"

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

func (s *segment) index(b lease.Batch) {
	for _, r := range b.Records {
		s.values = append(s.values, string(r.Value))
	}
	s.next = b.Next
}

// build is one task. It indexes rows records, into a segment for each partition, and flushes them all.
// What a task leaves unmarked is read again, so it leaves nothing open.
func build(ctx context.Context, p *pool.Pool, key pool.Key, rows int, flush func(*segment) error) error {
	l, err := p.Acquire(ctx, key, pool.Grace(10*time.Second))
	if err != nil {
		return err
	}
	defer l.Release()

	// By claim, not by partition: one that leaves and comes back has a new claim, and starts again at its mark.
	open := map[*lease.Claim]*segment{}
	seal := func(claim *lease.Claim) error {
		s := open[claim]
		delete(open, claim)
		if s == nil || claim.Context().Err() != nil {
			return nil // A partition that was lost had no grace, and its next owner reads these records.
		}
		if err := flush(s); err != nil {
			return err
		}
		if err := claim.Mark(s.start, s.next); !errors.Is(err, lease.ErrClaimEnded) {
			return err
		}
		return nil
	}

	for rows > 0 {
		batch, err := l.Poll(ctx, rows)
		if err != nil {
			return err
		}
		if batch.Last { // The group waits for this partition until its work is marked, or the grace is over.
			if err := seal(batch.Claim); err != nil {
				return err
			}
			continue
		}
		if open[batch.Claim] == nil {
			open[batch.Claim] = &segment{partition: batch.Claim.Partition(), start: batch.Start}
		}
		open[batch.Claim].index(batch)
		rows -= len(batch.Records)
	}
	for claim := range open {
		if err := seal(claim); err != nil {
			return err
		}
	}
	if err := l.Commit(ctx); !errors.Is(err, lease.ErrCommitPending) && !errors.Is(err, lease.ErrClaimEnded) {
		return err
	}
	return nil
}
