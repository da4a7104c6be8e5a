package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/kafka"
)

const (
	// laterRun is how many records in a row must be from the end's time on. Producers' clocks
	// differ, so one such record says nothing of those that follow it.
	laterRun = 1000

	// maxScans bounds memory: each partition that is being scanned holds a fetch.
	maxScans = 4
)

// Ends are where some partitions are to end.
type Ends struct {
	Until   map[int32]int64
	Unknown []int32 // whose leaders gave no answer, or whose ends may lie behind an open transaction
	Why     error
}

// A scanner has the clients that read records for their timestamps.
type scanner struct {
	client, uncommitted *kgo.Client
	logs                *kafka.Logs
	scans               chan struct{} // has an element for each that is under way
}

func (c *Cluster) connect(ctx context.Context) (*scanner, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scanner != nil {
		return c.scanner, nil
	}
	client, err := c.newClient(ctx)
	if err != nil {
		return nil, err
	}
	uncommitted, err := c.newClient(ctx, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	if err != nil {
		client.Close()
		return nil, err
	}
	c.scanner = &scanner{client, uncommitted, kafka.NewLogs(client), make(chan struct{}, maxScans)}
	return c.scanner, nil
}

// EndsAt finds, for the partitions or with nil for all, where the records go on being from a time on:
// for laterRun in a row, or up to the present end. A partition that has no such place ends at its present end.
func (c *Cluster) EndsAt(ctx context.Context, name string, partitions []int32, at time.Time) (ends Ends, err error) {
	reaching, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	shared, err := c.connect(reaching)
	if err != nil {
		return ends, err
	}
	log := shared.logs.Of(name)
	topic, err := log.Reach(reaching)
	if err != nil {
		return ends, err
	}
	if partitions == nil {
		partitions = topic.Partitions()
	}
	if i := slices.IndexFunc(partitions, func(p int32) bool { return int(p) >= len(topic.Leaders) }); i >= 0 {
		return ends, fmt.Errorf("topic %q has no partition %d, only %d partitions: %w", name, partitions[i], len(topic.Leaders), kerr.UnknownTopicOrPartition)
	}

	// The ends come first, so that no record from the time on can lie below them unseen.
	millis := max(0, at.Add(time.Millisecond-1).UnixMilli())
	led, leaderless := topic.Led(partitions)
	latest, latestErr := log.Bounds(ctx, led)
	firsts, firstsErr := log.OffsetsAt(ctx, led, millis)
	ends = Ends{Until: map[int32]int64{}, Why: cmp.Or(latestErr, firstsErr, leaderless)}

	var scans sync.WaitGroup
	var mu sync.Mutex // guards ends
	for partition, first := range firsts {
		if bounds, ok := latest[partition]; ok {
			shared.scans <- struct{}{}
			scans.Go(func() {
				until, err := scan{shared.client, name, topic, partition, millis}.end(ctx, shared.uncommitted, first, bounds)
				<-shared.scans
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					ends.Until[partition] = until
				} else if !kafka.Refused(ends.Why) {
					ends.Why = fmt.Errorf("reading partition %d: %w", partition, err)
				}
			})
		}
	}
	scans.Wait()
	ends.Unknown = slices.DeleteFunc(slices.Clone(partitions), func(p int32) bool {
		_, known := ends.Until[p]
		return known
	})
	if kafka.Refused(ends.Why) {
		return ends, ends.Why
	}
	return ends, nil
}

// A scan reads one partition for its records' timestamps.
type scan struct {
	client    *kgo.Client
	name      string
	topic     kafka.Topic
	partition int32
	millis    int64 // the time at which to end
}

var errOpenTransaction = errors.New("records from before the end lie in or behind a transaction that is still open")

// end looks from an offset on for the first of the records that go on being later, or else returns the log's end.
func (s scan) end(ctx context.Context, uncommitted *kgo.Client, from int64, log kafka.Bounds) (int64, error) {
	runStart, run := log.End, 0
	err := s.each(ctx, from, log.End, func(offset int64, later bool) bool {
		if runStart, run = min(runStart, offset), run+1; !later {
			runStart, run = log.End, 0
		}
		return run < laterRun
	})
	if err != nil || run == laterRun {
		return runStart, err
	}
	earlier := false
	s.client = uncommitted
	err = s.each(ctx, log.End, log.High, func(_ int64, later bool) bool {
		earlier, run = !later, run+1
		return later && run < laterRun
	})
	if earlier {
		err = errOpenTransaction
	}
	return runStart, err
}

// each tells visit of the records between two offsets, until it returns false.
func (s scan) each(ctx context.Context, from, end int64, visit func(offset int64, later bool) bool) error {
	for from < end {
		found, err := s.fetch(ctx, from)
		if err != nil {
			return err
		}
		for _, r := range found.Records {
			if r.Offset >= end || !visit(r.Offset, kafka.Millis(r.Timestamp) >= s.millis) {
				return nil
			}
		}
		from = found.Next
	}
	return nil
}

func (s scan) fetch(ctx context.Context, from int64) (fetcher.Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := fetcher.FetchOnce(ctx, s.client, fetcher.Place{Topic: s.name, TopicID: s.topic.ID, Partition: s.partition, Leader: s.topic.Leaders[s.partition], Offset: from})
	if err == nil && found.Next <= from {
		err = errors.New("the broker sent nothing, though the log goes on")
	}
	return found, err
}
