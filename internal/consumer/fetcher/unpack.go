package fetcher

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// Where things are in a batch, or in a message of an older format. All begin with an offset.
const (
	sizeAt  = 8
	sizeEnd = 12
	magicAt = 16

	codecBits        = 0b00_0111
	appendTimeBit    = 0b00_1000
	transactionalBit = 0b01_0000
	controlBit       = 0b10_0000
)

// What franz-go allocates beside the bytes themselves.
const (
	recordOverhead = int64(unsafe.Sizeof(kgo.Record{}) + unsafe.Sizeof(&kgo.Record{}))
	headerOverhead = int64(unsafe.Sizeof(kgo.RecordHeader{}))
)

// A run is what was unpacked of one partition's answer.
type run struct {
	partition.Fetched
	packed, largest int64 // bytes of all its batches, and of the largest
	batches         []kgo.FetchBatchMetrics
	err             error // of the first batch only. A later batch's error ends the run, and the next fetch reports it
}

// cutBatch returns nil if there is no whole batch or message. A broker may cut off the last.
func cutBatch(log []byte) (batch, rest []byte) {
	if len(log) < sizeEnd || int64(binary.BigEndian.Uint32(log[sizeAt:])) > int64(len(log)-sizeEnd) {
		return nil, nil
	}
	end := sizeEnd + int(binary.BigEndian.Uint32(log[sizeAt:]))
	return log[:end], log[end:]
}

// unpack decodes batches from offset from, until one reaches offset to or room bytes are used. If apart is set,
// no record points into the answer. franz-go is given one batch at a time, since it would pass over
// a batch that it cannot make sense of, and does not say where batches end.
func (s *Settings) unpack(topic string, p *kmsg.FetchResponseTopicPartition, from, to, room int64, apart bool) run {
	r := run{Fetched: partition.Fetched{From: from, Next: kafka.At(from)}}
	opts := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: p.Partition, KeepControlRecords: true, DisableCRCValidation: s.noCRC, Pools: s.pools}
	one, d := &kmsg.FetchResponseTopicPartition{Partition: p.Partition}, &decompressor{Decompressor: s.decompressor}
	var note func(kgo.FetchBatchMetrics)
	if len(s.hooks.batch) > 0 {
		note = func(m kgo.FetchBatchMetrics) { r.batches = append(r.batches, m) }
	}
	var aborts aborts
	if s.isolation == kafka.ReadCommitted {
		aborts = abortsOf(p.AbortedTransactions)
	}
	for batch, rest := cutBatch(p.RecordBatches); batch != nil && r.Next.Offset < to && r.Bytes < room; batch, rest = cutBatch(rest) {
		head, err := headOf(batch)
		first := r.Next.Offset == from
		if first && head.FirstOffset > from && p.LogStartOffset > from && err == nil {
			err = kerr.OffsetOutOfRange // Kafka says so itself. This is for a broker that would skip ahead to the log start.
		}
		last := head.FirstOffset + int64(head.LastOffsetDelta)
		var got kgo.FetchPartition
		if err == nil {
			if one.RecordBatches, opts.Offset, d.last = batch, r.Next.Offset, nil; apart && head.Attributes&codecBits == 0 {
				one.RecordBatches = bytes.Clone(batch)
			}
			if head.Attributes&controlBit != 0 {
				opts.Offset = 0
			}
			var next int64
			if got, next = kgo.ProcessFetchPartition(opts, one, d, note); got.Err == nil && next <= last {
				got.Err = fmt.Errorf("the batch that ends at offset %d does not have the records that it counts", last)
			}
			err = got.Err
		}
		if err != nil {
			if first {
				r.err = err
			}
			break
		}
		if aborts.covers(head, got.Records) || head.Attributes&controlBit != 0 {
			got.Records = nil
		}
		if last < r.Next.Offset {
			continue
		}
		if r.Next = (kafka.Position{Offset: last + 1, Epoch: head.PartitionLeaderEpoch}); first {
			r.FirstEpoch = r.Next.Epoch
		}
		r.add(batch, head, d.last, got.Records)
	}
	return r
}

// add takes in a batch's records. unpacked is nil if it was not compressed.
func (r *run) add(batch []byte, head kmsg.RecordBatch, unpacked []byte, records []*kgo.Record) {
	r.packed, r.largest = r.packed+int64(len(batch)), max(r.largest, int64(len(batch)))
	if len(records) == 0 || records[len(records)-1].Offset+1 != r.Next.Offset {
		r.Markers = append(r.Markers, r.Next)
	}
	if len(records) == 0 {
		return
	}
	r.Bytes += int64(cmp.Or(cap(unpacked), len(batch))) + recordOverhead*max(int64(len(records)), int64(head.NumRecords))
	garbled := head.Magic == 1 || overflows(head.FirstTimestamp) || overflows(head.MaxTimestamp)
	for _, record := range records {
		garbled = garbled || record.Timestamp.Nanosecond()%1e6 != 0
		for _, h := range record.Headers {
			r.Bytes += headerOverhead + int64(len(h.Key))
		}
	}
	if garbled {
		restamp(batch, head, unpacked, records)
	}
	if r.Records == nil {
		r.Records = records
	} else {
		r.Records = append(r.Records, records...)
	}
}

// headOf reads a batch's header. A message of an older format is treated as a batch that has only its last offset.
func headOf(batch []byte) (head kmsg.RecordBatch, err error) {
	switch {
	case len(batch) <= attributesAt:
		err = fmt.Errorf("a batch has only %d bytes", len(batch))
	case batch[magicAt] == 2:
		err = head.ReadFrom(batch)
	case batch[magicAt] < 2:
		head.FirstOffset, head.PartitionLeaderEpoch = int64(binary.BigEndian.Uint64(batch)), kafka.NoEpoch
		head.Magic, head.Attributes = int8(batch[magicAt]), int16(batch[attributesAt]&(codecBits|appendTimeBit))
	default:
		err = fmt.Errorf("a batch has the unknown format %d", batch[magicAt])
	}
	return head, err
}

type abort = kmsg.FetchResponseTopicPartitionAbortedTransaction

// aborts follows the aborted transactions that an answer lists, batch by batch, as Kafka's own consumer does.
// So it does no harm if one is listed twice, where franz-go would pass over its producer's later records.
type aborts struct {
	coming []abort
	open   map[int64]bool // by producer
}

func abortsOf(listed []abort) aborts {
	if len(listed) == 0 {
		return aborts{}
	}
	return aborts{slices.SortedFunc(slices.Values(listed), func(a, b abort) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) }), map[int64]bool{}}
}

func (a *aborts) covers(head kmsg.RecordBatch, records []*kgo.Record) bool {
	for ; len(a.coming) > 0 && a.coming[0].FirstOffset <= head.FirstOffset+int64(head.LastOffsetDelta); a.coming = a.coming[1:] {
		a.open[a.coming[0].ProducerID] = true
	}
	// A marker's key is a version and a type, of two bytes each. The type of an abort is 0.
	if head.Attributes&controlBit != 0 && len(records) > 0 && len(records[0].Key) >= 4 && binary.BigEndian.Uint16(records[0].Key[2:]) == 0 {
		delete(a.open, head.ProducerID)
	}
	return head.Attributes&transactionalBit != 0 && a.open[head.ProducerID]
}

// A decompressor keeps its last output, so that timestamps can be read from it again.
type decompressor struct {
	kgo.Decompressor
	last []byte
}

func (d *decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) (_ []byte, err error) {
	if codec == kgo.CodecLz4 {
		src = mendLZ4(src)
	}
	d.last, err = d.Decompressor.Decompress(src, codec)
	return d.last, err
}
