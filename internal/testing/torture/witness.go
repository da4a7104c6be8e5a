package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// A witness reads a topic with a plain franz-go client, so that what it sees does not depend on klease.
type witness struct {
	client  *kgo.Client
	reading sync.WaitGroup

	mu      sync.Mutex
	next    map[int32]int64
	records check.Records
}

// startWitness keeps each record as the one that source returns for it.
func startWitness(brokers []string, topic string, source func(*kgo.Record) *kgo.Record) (*witness, error) {
	client, err := newClient(brokers, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.MetadataMaxAge(2*time.Second), kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return nil, err
	}
	w := &witness{client: client, next: map[int32]int64{}, records: check.Records{}}
	w.reading.Go(func() {
		for fetches := (kgo.Fetches{}); !fetches.IsClientClosed(); {
			fetches = client.PollFetches(context.Background())
			w.mu.Lock()
			for r := range fetches.RecordsAll() {
				if w.next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
					r = source(r)
					w.records.Add(r.Partition, check.Record{Offset: r.Offset, Digest: history.Of(r)})
				}
			}
			w.mu.Unlock()
		}
	})
	return w, nil
}

func (w *witness) reached(partition int32) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.next[partition]
}

// stop may be called again.
func (w *witness) stop() {
	w.client.Close()
	w.reading.Wait()
}

// testimony stops w once it has read its topic to the end, and returns the records.
func (t *trial) testimony(ctx context.Context, w *witness, topic string) (check.Records, error) {
	err := persist(ctx, 3*time.Minute, func(ctx context.Context) error {
		w.client.ResumeFetchPartitions(nil) // A leader's move can end franz-go's fetch loop for a broker, and this starts it again.
		ends, err := t.admin.ListEndOffsets(ctx, topic)
		for partition, end := range ends[topic] {
			if at := w.reached(partition); at < end.Offset {
				return fmt.Errorf("reading %s back: partition %d is at %d of %d", topic, partition, at, end.Offset)
			}
		}
		return errors.Join(err, ends.Error())
	})
	w.stop()
	w.records.Sort()
	return w.records, err
}

func asItIs(r *kgo.Record) *kgo.Record { return r }

// beforeItDied rebuilds the original record from a dead letter. If the headers are wrong, the result matches no record that was produced.
func beforeItDied(letter *kgo.Record) *kgo.Record {
	r := worker.AsProduced(*letter)
	r.Offset = -1
	for _, h := range letter.Headers {
		switch {
		case h.Key == "kafka_original-partition" && len(h.Value) == 4:
			r.Partition = int32(binary.BigEndian.Uint32(h.Value))
		case h.Key == "kafka_original-offset" && len(h.Value) == 8:
			r.Offset = int64(binary.BigEndian.Uint64(h.Value))
		case h.Key == "kafka_original-timestamp" && len(h.Value) == 8:
			r.Timestamp = time.UnixMilli(int64(binary.BigEndian.Uint64(h.Value)))
		}
	}
	return r
}
