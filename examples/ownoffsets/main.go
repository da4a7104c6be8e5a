// Command ownoffsets keeps its offsets in its own store, in the same write as its data, so that each record counts once.
//
//	go run ./examples/ownoffsets localhost:9092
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
	db := &database{next: map[int32]int64{}}
	err = count(ctx, p, pool.Key{Cluster: os.Args[1], Topic: "events", Group: "ownoffsets"}, db)
	if err := errors.Join(err, p.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("counted", db.total)
}

// A database stands for one with transactions. A real one would also keep the lease's ClusterID
// and TopicID, and refuse others: offsets mean nothing in a topic that was recreated.
type database struct {
	total int
	next  map[int32]int64
}

var errOvertaken = errors.New("another writer has gone further")

// add is one transaction. Comparing the offset shuts out a former owner that wakes from a pause.
func (db *database) add(b lease.Batch) error {
	partition := b.Claim.Partition()
	if next, ok := db.next[partition]; ok && next != b.Start {
		return errOvertaken
	}
	db.total, db.next[partition] = db.total+len(b.Records), b.Next
	return nil
}

// count adds one batch to the total.
func count(ctx context.Context, p *pool.Pool, key pool.Key, db *database) error {
	l, err := p.Acquire(ctx, key, pool.Resume(func(_ context.Context, partition int32) (int64, bool, error) {
		next, ok := db.next[partition]
		return next, ok, nil
	}))
	if err != nil {
		return err
	}
	defer l.Release()
	batch, err := l.Poll(ctx, 100)
	if err != nil {
		return err
	}
	if err := db.add(batch); err != nil {
		return err
	}
	// The commit, which follows in the background, only keeps lag tools informed.
	if err := batch.Mark(); !errors.Is(err, lease.ErrClaimEnded) {
		return err
	}
	return nil
}
