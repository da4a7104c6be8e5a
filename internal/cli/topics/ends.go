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
	Unknown []int32 // whose leaders gave no answer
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
	latest, latestErr := log.Ends(ctx, led)
	firsts, firstsErr := log.OffsetsAt(ctx, led, millis)
	ends = Ends{Until: map[int32]int64{}, Why: cmp.Or(latestErr, firstsErr, leaderless)}

	var scans errgroup.Group
	scans.SetLimit(maxScans)
	var mu sync.Mutex // guards ends
	for partition, first := range firsts {
		if end, ok := latest[partition]; ok {
			scans.Go(func() error {
				until, err := scan{client, name, topic, partition}.laterFrom(ctx, first, end, millis)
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
}

// laterFrom looks between two offsets for the first of the records that go on being from millis on, or else returns end.
func (s scan) laterFrom(ctx context.Context, from, end, millis int64) (int64, error) {
	runStart, run := end, 0
	for from < end {
		found, err := s.fetch(ctx, from)
		if err != nil {
			return 0, err
		}
		for _, r := range found.Records {
			switch {
			case r.Offset >= end:
			case kafka.Millis(r.Timestamp) < millis:
				runStart, run = end, 0
			default:
				if runStart, run = min(runStart, r.Offset), run+1; run == laterRun {
					return runStart, nil
				}
			}
		}
		from = found.Next
	}
	return runStart, nil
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
