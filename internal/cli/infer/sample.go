package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience is for each request, and for each next record. A compacted partition's last offsets may hold none.
const patience = 10 * time.Second

// sample passes each about n of a topic's newest records, from all its partitions.
// It returns the partitions that fell silent before their ends.
// The client must have ClientOptions.
func sample(ctx context.Context, client *kgo.Client, topic string, n int64, each func(*kgo.Record)) (unfinished []int32, _ error) {
	logs, err := bounds(ctx, client, topic)
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", topic, err)
	}
	// The shortest first, so that the others make up for them.
	slices.SortFunc(logs, func(a, b log) int { return cmp.Compare(a.end-a.start, b.end-b.start) })
	starts, ends := map[int32]kgo.Offset{}, map[int32]int64{}
	for i, l := range logs {
		if share := min(l.end-l.start, n/int64(len(logs)-i)); share > 0 {
			starts[l.partition], ends[l.partition] = kgo.NewOffset().At(l.end-share), l.end
			n -= share
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})

	for fetched := false; len(ends) > 0; fetched = true {
		polling, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(polling)
		cancel()
		switch err := fetches.Err(); {
		case errors.Is(err, context.DeadlineExceeded) && fetched:
			return slices.Sorted(maps.Keys(ends)), nil
		case err != nil:
			return nil, fmt.Errorf("reading topic %q: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			end, reading := ends[r.Partition]
			if r.Offset < end && !r.Attrs.IsControl() {
				each(r)
			}
			if reading && r.Offset >= end-1 {
				delete(ends, r.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {r.Partition}}) // Its new records would renew the patience for ever.
			}
		}
	}
	return nil, nil
}

type log struct {
	partition  int32
	start, end int64
}

func bounds(ctx context.Context, client *kgo.Client, topic string) (logs []log, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := client.Ping(ctx); err != nil { // It fails with the cause, where a request would retry.
		return nil, err
	}
	admin := kadm.NewClient(client)
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err := cmp.Or(err, starts.Error()); err != nil {
		return nil, err
	}
	ends, err := admin.ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(err, ends.Error()); err != nil {
		return nil, err
	}
	for partition, end := range ends[topic] {
		logs = append(logs, log{partition, starts[topic][partition].Offset, end.Offset})
	}
	return logs, nil
}
