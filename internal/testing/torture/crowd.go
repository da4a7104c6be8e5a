package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// The crowd is the extra topics that -topics adds. In the evidence their partitions are numbered as if they were one topic's.
const crowdPartitions = 2

func crowdPartition(topic int, partition int32) int32 {
	return int32(topic)*crowdPartitions + partition
}

func (o options) crowdTopics() (names []string) {
	for i := range o.topics {
		names = append(names, worker.CrowdTopic(i))
	}
	return names
}

// feedCrowd writes to some of the crowd ten times a second, and enters what the brokers acknowledge in the ledger.
func (t *trial) feedCrowd(ctx context.Context, random *rand.Rand, faultsOver <-chan struct{}) error {
	client, err := newClient(t.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.AlwaysRetryEOF()) // A broker that is being killed may hang up on a new connection.
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)() // Once a record has been sent, only closing the client stops the wait for its answer.
	for pause(ctx, 100*time.Millisecond) {
		var records []*kgo.Record
		topics := random.Perm(t.topics)[:min(3, t.topics)]
		for i := range 10 * len(topics) {
			records = append(records, newRecord(random, crowdPartitions, 200))
			records[i].Topic = worker.CrowdTopic(topics[i/10])
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return fmt.Errorf("producing to the crowd: %w", err)
		}
		for i, r := range records {
			t.crowd.Add(crowdPartition(topics[i/10], r.Partition), check.Record{Offset: r.Offset, Digest: history.Of(r)})
		}
		select {
		case <-faultsOver:
			return nil
		default:
		}
	}
	return ctx.Err()
}

// crowdBehind describes the crowd's partitions that have not been committed to their end.
func (t *trial) crowdBehind(ctx context.Context) (list []string, err error) {
	for first, group := range worker.CrowdGroups() {
		commits, err := t.admin.FetchOffsets(ctx, group)
		if err := errors.Join(err, commits.Error()); err != nil {
			return nil, err
		}
		for i := first; i < t.topics; i += len(worker.CrowdGroups()) {
			for p := range int32(crowdPartitions) {
				at, end := max(0, commits[worker.CrowdTopic(i)][p].At), int64(len(t.crowd[crowdPartition(i, p)]))
				if at != end {
					list = append(list, fmt.Sprintf("group %s had committed %d of partition %d of %s, which ends at %d", group, at, p, worker.CrowdTopic(i), end))
				}
			}
		}
	}
	return list, nil
}

func (t *trial) crowdSegments() (segments []check.Segment, err error) {
	files := os.DirFS(filepath.Join(t.dir, worker.CrowdDir))
	for i, topic := range t.crowdTopics() {
		names, _ := fs.Glob(files, path.Join(topic, "*", "*.parquet")) // The pattern is well formed.
		for _, name := range names {
			data, err := fs.ReadFile(files, name)
			if err != nil {
				return nil, err
			}
			s, err := check.ReadSegment(name, time.Time{}, data)
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", name, err)
			}
			s.Partition = crowdPartition(i, s.Partition)
			segments = append(segments, s)
		}
	}
	return segments, nil
}
