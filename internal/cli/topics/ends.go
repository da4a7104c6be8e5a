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
	"golang.org/x/sync/errgroup"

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

// EndsAt finds, for the partitions or with nil for all, where the records go on being from a time on:
// for laterRun in a row, or up to the present end. A partition that has no such place ends at its present end.
func (c Cluster) EndsAt(ctx context.Context, name string, partitions []int32, at time.Time) (ends Ends, err error) {
	client, err := c.connect(ctx)
	if err != nil {
		return ends, err
	}
	defer client.Close()
	log := fetcher.Log{Client: client, Topic: name}
	topic, err := log.Describe(ctx)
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

	uncommitted, err := c.connect(ctx, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	if err != nil {
		return ends, err
	}
	defer uncommitted.Close()
	var scans errgroup.Group
	scans.SetLimit(maxScans)
	var mu sync.Mutex // guards ends
	for partition, first := range firsts {
		if bounds, ok := latest[partition]; ok {
			scans.Go(func() error {
				until, err := scan{client, name, topic, partition, millis}.end(ctx, uncommitted, first, bounds)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					ends.Until[partition] = until
				} else if !kafka.Refused(ends.Why) {
					ends.Why = fmt.Errorf("reading partition %d: %w", partition, err)
				}
				return nil
			})
		}
	}
	_ = scans.Wait() // The errors are in ends.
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
	topic     fetcher.Topic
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
	all, err := fetcher.FetchOnce(ctx, s.client, s.topic.Leaders[s.partition], s.name, s.topic.ID, map[int32]int64{s.partition: from})
	found := all[s.partition]
	if err = cmp.Or(err, found.Err); err == nil && found.Next <= from {
		err = errors.New("the broker sent nothing, though the log goes on")
	}
	return found, err
}
