package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const (
	lanes        = 5 // jobs under way at a time
	longestRange = 1500

	// jobPatience is shorter than a freeze or a black hole, so that a job is often repeated while its first run goes on.
	jobPatience = 2 * time.Second
)

// A controller hands out ranges of the partitions, each partition's one at a time. It is careless on
// purpose: it gives a job to two workers at once, loses results, and gives up on a worker without stopping it.
type controller struct {
	*trial
	asking sync.WaitGroup

	mu   sync.Mutex
	next map[int32]int64 // where each partition's next range begins
	ends map[int32]int64 // high watermarks, as last seen
	busy map[int32]bool
}

func newController(t *trial) *controller {
	return &controller{trial: t, next: map[int32]int64{}, ends: map[int32]int64{}, busy: map[int32]bool{}}
}

// run returns when ctx is done.
func (c *controller) run(ctx context.Context) {
	for lane := range lanes {
		c.asking.Go(func() { c.lane(ctx, lane, c.random(uint64(200+lane))) })
	}
	for pause(ctx, 300*time.Millisecond) {
		listed, _ := c.admin.ListEndOffsets(ctx, worker.Topic) // After an error the old end offsets stay, which only makes ranges shorter.
		c.mu.Lock()
		listed.Each(func(end kadm.ListedOffset) {
			if end.Err == nil {
				c.ends[end.Partition] = end.Offset
			}
		})
		c.mu.Unlock()
	}
	c.asking.Wait()
}

func (c *controller) lane(ctx context.Context, lane int, random *rand.Rand) {
	for pause(ctx, 50*time.Millisecond) {
		job := c.plan(random)
		if len(job.From) == 0 {
			continue
		}
		var next map[int32]int64
		for try := 0; next == nil && pause(ctx, time.Duration(min(try, 1))*50*time.Millisecond); try++ {
			// A partition mostly stays with one worker, so that its consumer is reused and its cached end of the chain is often stale.
			all := len(c.children)
			n := 1 + int(job.Partitions()[0])%all
			if try > 0 || random.IntN(4) == 0 {
				n = 1 + random.IntN(all)
			}
			takers := []int{n}
			if !c.noFaults && random.IntN(4) == 0 {
				takers = append(takers, 1+(n+lane%(all-1))%all)
				c.log.Add(history.Event{Kind: history.Fault, Text: "range given to two workers at once"})
			}
			if next = c.firstResult(ctx, job, takers); next != nil && !c.noFaults && random.IntN(8) == 0 {
				next = nil
				c.log.Add(history.Event{Kind: history.Fault, Text: "result of a range lost"})
			}
		}
		c.mu.Lock()
		for partition := range job.From {
			c.next[partition], c.busy[partition] = max(c.next[partition], next[partition]), false
		}
		c.mu.Unlock()
	}
}

// plan takes one partition that has work, or now and then up to three. A range ends at any offset, also inside a transaction.
func (c *controller) plan(random *rand.Rand) worker.Job {
	job := worker.Job{From: map[int32]int64{}, Until: map[int32]int64{}}
	wanted := max(1, random.IntN(6)-2)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range random.Perm(len(c.ends)) {
		if p := int32(i); len(job.From) < wanted && !c.busy[p] && c.next[p] < c.ends[p] {
			c.busy[p], job.From[p], job.Until[p] = true, c.next[p], min(c.ends[p], c.next[p]+1+random.Int64N(longestRange))
			c.log.Add(history.Event{Kind: history.Assigned, Partition: p, Start: job.From[p], Next: job.Until[p]})
		}
	}
	return job
}

// firstResult gives job to the workers, and returns the chains' ends as the first to finish reports them. It returns nil if none finishes in time.
func (c *controller) firstResult(ctx context.Context, job worker.Job, takers []int) map[int32]int64 {
	results := make(chan map[int32]int64, len(takers))
	for _, n := range takers {
		c.asking.Go(func() {
			next, _ := c.ask(ctx, n, job) // The worker has put any error of its own in the history.
			results <- next
		})
	}
	for range takers {
		if next := <-results; next != nil {
			return next
		}
	}
	return nil
}

// ask gives a job to the nth child, and waits for its answer no longer than jobPatience.
func (t *trial) ask(ctx context.Context, n int, job worker.Job) (next map[int32]int64, err error) {
	if d := t.children[n-1].desk; d != nil {
		return d.ask(ctx, job), nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", t.spec(n).Socket())
	if err != nil {
		return nil, err
	}
	defer conn.Close() //nolint:errcheck // Nothing is left to send.
	if err := errors.Join(conn.SetDeadline(time.Now().Add(jobPatience)), json.NewEncoder(conn).Encode(job)); err != nil {
		return nil, err
	}
	err = json.NewDecoder(conn).Decode(&next)
	return next, err
}

// behind describes the partitions whose ranges have not reached ends.
func (c *controller) behind(ends kadm.ListedOffsets) (list []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ends.Each(func(end kadm.ListedOffset) {
		if next := c.next[end.Partition]; next != end.Offset {
			list = append(list, fmt.Sprintf("the ranges of partition %d had reached %d of %d", end.Partition, next, end.Offset))
		}
	})
	return list
}
