package fetcher

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// A reread only saves a seek. So at any of these limits, and at any error, it gives up and leaves the rest to one.
const (
	rereadTimeout    = time.Second
	rereadPartitions = 64
	rereadBytes      = 16 << 20 // in all, or the Budget's share

	firstRereadBytes = 32 << 10 // asked of each partition; a broker sends the first its batch whatever the limit
)

type rereads struct {
	mu     sync.Mutex  // held through a Reread
	client *kgo.Client // nil until one is needed
}

func (r *rereads) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnectLocked()
}

func (r *rereads) disconnectLocked() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}

// Reread fetches again what was delivered, and moves no cursor. It answers every question, and may run beside Poll.
func (f *Fetcher) Reread(topicID [16]byte, questions []partition.Question) map[int32]*partition.Reread {
	r := reread{topic: f.cfg.Topic, topicID: topicID, runs: map[int32]*partition.Reread{}, to: map[int32]int64{}}
	byLeader := map[int32]map[int32]int64{}
	for _, q := range questions {
		r.runs[q.Partition], r.to[q.Partition] = &partition.Reread{Ticket: q.Ticket, From: q.From}, q.To
		leader, _, _ := f.client.PartitionLeader(f.cfg.Topic, q.Partition) // If it is not known, the request fails.
		if byLeader[leader] == nil {
			byLeader[leader] = map[int32]int64{}
		}
		byLeader[leader][q.Partition] = q.From
	}
	if len(questions) <= rereadPartitions && !f.hooksSeeRecords() {
		if err := f.reread(r, byLeader); err != nil {
			f.cfg.Log.Debug("cannot fetch only what was unmarked; seeking to it", "error", err)
		}
	}
	return r.runs
}

// hooksSeeRecords reports whether the user's hooks may change records, as for tracing. Only a poll runs them.
func (f *Fetcher) hooksSeeRecords() bool {
	hooks, _ := f.client.OptValue(kgo.WithHooks).([]kgo.Hook)
	return slices.ContainsFunc(hooks, func(h kgo.Hook) bool {
		_, buffered := h.(kgo.HookFetchRecordBuffered)
		_, unbuffered := h.(kgo.HookFetchRecordUnbuffered)
		return buffered || unbuffered
	})
}

func (f *Fetcher) reread(r reread, byLeader map[int32]map[int32]int64) (err error) {
	ctx, cancel := context.WithTimeout(f.client.Context(), rereadTimeout)
	defer cancel()
	f.rereads.mu.Lock()
	defer f.rereads.mu.Unlock()
	done, ok := f.cfg.Budget.tryDirect()
	if !ok {
		return nil
	}
	defer done()
	if f.rereads.client == nil {
		if f.rereads.client, err = f.newDirectClient(f.client.Context()); err != nil {
			return err
		}
	}
	r.client, r.room = f.rereads.client, newCapped(f.rereads.client, int(min(rereadBytes, f.cfg.Budget.share())))
	for leader, from := range byLeader {
		if err := r.fetch(ctx, leader, from); err != nil {
			f.rereads.disconnectLocked() // The next client learns afresh where the brokers are.
			return err
		}
	}
	return nil
}

// A reread is one call of Reread.
type reread struct {
	client  *kgo.Client
	topic   string
	topicID [16]byte
	room    *capped
	runs    map[int32]*partition.Reread
	to      map[int32]int64
}

// fetch completes the runs of one leader's partitions. It uses from up.
func (r reread) fetch(ctx context.Context, leader int32, from map[int32]int64) error {
	for each := firstRereadBytes; len(from) > 0 && r.room.left > 0; each = min(4*each, directBytes) {
		req := directRequest(r.client, r.topic, r.topicID, from)
		req.MaxBytes = math.MaxInt32
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].PartitionMaxBytes = int32(min(each, r.room.left/len(from)))
		}
		answers, err := sendDirect(ctx, r.client, leader, req)
		if err != nil {
			return err
		}
		stuck := true
		for i := range answers {
			p := &answers[i]
			at, asked := from[p.Partition]
			if !asked {
				continue
			}
			p.RecordBatches = batchesBelow(p.RecordBatches, r.to[p.Partition])
			r.room.left -= len(p.RecordBatches)
			opts := unpackOptions(r.client, r.topic, p.Partition, at)
			opts.KeepControlRecords = true
			found := unpack(opts, p, r.room)
			r.extend(p.Partition, found.Records)
			if from[p.Partition] = found.Next; found.Err != nil || found.Next >= r.to[p.Partition] {
				delete(from, p.Partition)
			}
			stuck = stuck && found.Err == nil && found.Next <= at
		}
		if stuck {
			break
		}
	}
	return nil
}

func (r reread) extend(id int32, records []*kgo.Record) {
	run := r.runs[id]
	for _, record := range records {
		if record.Offset >= r.to[id] {
			return
		}
		if run.Next = (kafka.Position{Offset: record.Offset + 1, Epoch: record.LeaderEpoch}); record.Attrs.IsControl() {
			run.Markers = append(run.Markers, run.Next)
		} else {
			run.Records = append(run.Records, record)
		}
	}
}

// batchesBelow leaves out the batches that begin at offset or later, which there is no need to unpack.
func batchesBelow(log []byte, offset int64) []byte {
	size := 0
	for batch, rest := cutMessage(log); batch != nil && int64(binary.BigEndian.Uint64(batch)) < offset; batch, rest = cutMessage(rest) {
		size += len(batch)
	}
	return log[:size]
}
