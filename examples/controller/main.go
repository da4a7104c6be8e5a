// Command controller hands ranges of the topic "events" to two `klease worker` processes, and keeps a
// catalog of the segments. Partition 0 is read by both, as replicas, and the others move between them.
// Any of the three processes may be killed: each record is still stored, and listed, once.
//
//	go install ./cmd/klease
//	go run ./examples/controller -partitions 3 localhost:9092
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

const (
	topic        = "events"
	rangeOffsets = 1000
	rangesAMove  = 3 // A real controller moves a partition for a reason, such as load.

	// patience is for a worker that hangs. Giving up on one is safe, because the store fences it.
	patience = 30 * time.Second
)

type controller struct {
	workers [2]*worker
	period  time.Duration
	ids     atomic.Int64
}

func main() {
	klease := flag.String("klease", "klease", "the command's `path`")
	dir := flag.String("dir", "controller-data", "the `folder` for the segments and the catalog")
	partitions := flag.Int("partitions", 0, "how many the topic has")
	period := flag.Duration("period", 5*time.Second, "how long a range may stay open")
	if flag.Parse(); flag.NArg() != 1 || *partitions < 1 {
		log.Fatal("usage: controller -partitions N [flags] BROKERS")
	}
	if err := os.MkdirAll(*dir, 0o750); err != nil {
		log.Fatal(err)
	}
	c := &controller{period: *period}
	for i := range c.workers {
		c.workers[i] = &worker{name: fmt.Sprint("worker ", i), command: []string{*klease, "worker", "-b", flag.Arg(0), "--out", filepath.Join(*dir, "segments")}}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var loops sync.WaitGroup
	for partition := range int32(*partitions) {
		listed, err := openCatalog(filepath.Join(*dir, fmt.Sprintf("catalog-%d.json", partition)))
		if err != nil {
			log.Fatal(err)
		}
		loops.Go(func() { c.follow(ctx, partition, listed) })
	}
	loops.Wait()
}

// follow hands out a partition's ranges, one at a time. The cure for every failure, this process's
// death included, is to ask again from where the catalog ends: the result lists what was already stored.
func (c *controller) follow(ctx context.Context, partition int32, listed *catalog) {
	for n := 0; ctx.Err() == nil; n++ {
		step, cancel := context.WithTimeout(ctx, c.period+patience)
		var err error
		if partition == 0 {
			err = c.replicate(step, partition, listed)
		} else {
			owner := c.workers[(int(partition)+n/rangesAMove)%2]
			err = c.storeRange(step, owner, partition, listed)
			if (n+1)%rangesAMove == 0 { // Not needed for safety: it frees the old owner's connections and prefetch.
				_, evictErr := owner.send(request{Evict: &request{Topic: topic, Partitions: []int32{partition}}, Ack: true})(step)
				err = errors.Join(err, evictErr)
			}
		}
		cancel()
		if err != nil && ctx.Err() == nil {
			log.Printf("partition %d: %v; asking again", partition, err)
			wait(ctx, c.period)
		}
	}
}

// assignment always has a time limit, so that it ends even if this process is not there to end it.
func (c *controller) assignment(partition int32, from int64, limit time.Duration) request {
	return request{
		ID: fmt.Sprint("a", c.ids.Add(1)), Topic: topic, Partitions: []int32{partition},
		From: map[int32]int64{partition: from}, MaxDuration: limit.String(),
	}
}

func (c *controller) storeRange(ctx context.Context, w *worker, partition int32, listed *catalog) error {
	a := c.assignment(partition, listed.next(), c.period)
	a.Until = map[int32]int64{partition: listed.next() + rangeOffsets}
	result, err := w.send(a)(ctx)
	if err = errors.Join(err, listed.add(result.Segments)); err == nil && len(result.Segments) > 0 {
		fmt.Printf("partition %d: %s stored up to %d\n", partition, w.name, listed.next())
	}
	return err
}

// replicate has both workers read for a period, and then brings them to the same end:
// it pauses both, and has both stop at the higher position.
func (c *controller) replicate(ctx context.Context, partition int32, listed *catalog) error {
	from := listed.next()
	a := c.assignment(partition, from, c.period+patience)
	results := c.sendAll(a)
	wait(ctx, c.period)

	// If one has died, the other is still given its end.
	positions, pauseErr := c.sendAll(request{Pause: a.ID})(ctx)
	end := max(from, positions[0].At[partition], positions[1].At[partition])
	_, stopErr := c.sendAll(request{StopAt: a.ID, Until: map[int32]int64{partition: end}})(ctx)
	ended, err := results(ctx)
	if err = errors.Join(pauseErr, stopErr, err, listed.add(ended[0].Segments), listed.add(ended[1].Segments)); err == nil && end > from {
		fmt.Printf("partition %d: the replicas ended at %d and %d\n", partition, ended[0].Next[partition], ended[1].Next[partition])
	}
	return err
}

// sendAll writes a line to both workers, and returns a function that waits for both replies.
func (c *controller) sendAll(r request) func(context.Context) ([2]reply, error) {
	first, second := c.workers[0].send(r), c.workers[1].send(r)
	return func(ctx context.Context) ([2]reply, error) {
		a, aErr := first(ctx)
		b, bErr := second(ctx)
		return [2]reply{a, b}, errors.Join(aErr, bErr)
	}
}

func wait(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
