package fetcher

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
)

// franz-go gets two kinds of timestamp wrong: those under a wrapper's LogAppendTime, and those that overflow.
// Only the log's own bytes have the right ones, and no poll shows those. So such records are fetched a second time, directly.

// overflowed reports whether franz-go has garbled a timestamp past the year 2262, such as one
// written in microseconds or nanoseconds. It multiplies the milliseconds by a million in an int64.
func overflowed(r *kgo.Record) bool { return r.Timestamp.Nanosecond()%1e6 != 0 }

// undoOverflow gives back all but the top six bits. A million is 2^6 times an odd number, which has an inverse modulo 2^64.
func undoOverflow(t time.Time) time.Time {
	const inverseOf15625 = 0x790FB65668C26139
	return time.UnixMilli((t.UnixNano() * inverseOf15625) >> 6)
}

// stampFromLog mends the timestamps of records that were read from log.
func stampFromLog(log []byte, records []*kgo.Record, d kgo.Decompressor) error {
	for m, rest := cutMessage(log); len(m) > magicAt && len(records) > 0; m, rest = cutMessage(rest) {
		last := int64(binary.BigEndian.Uint64(m)) // A wrapper has the offset of the last message within it.
		var batch kmsg.RecordBatch
		if m[magicAt] == 2 {
			if err := batch.ReadFrom(m); err != nil {
				return err
			}
			last += int64(batch.LastOffsetDelta)
		}
		appendTime, stamped := appendTimeOf(m)
		var exact map[int64]int64
		for ; len(records) > 0 && records[0].Offset <= last; records = records[1:] {
			switch r := records[0]; {
			case stamped && mayBeWrapped(r):
				r.Timestamp = time.UnixMilli(appendTime)
			case !overflowed(r):
			case batch.Magic != 2 || batch.Attributes&appendTimeBit != 0:
				r.Timestamp = undoOverflow(r.Timestamp)
			default:
				if exact == nil {
					var err error
					if exact, err = timestampsIn(batch, d); err != nil {
						return fmt.Errorf("reading the timestamps of the batch at offset %d: %w", batch.FirstOffset, err)
					}
				}
				r.Timestamp = time.UnixMilli(exact[r.Offset])
			}
		}
	}
	return nil
}

// timestampsIn returns the producer's timestamps by offset.
func timestampsIn(batch kmsg.RecordBatch, d kgo.Decompressor) (map[int64]int64, error) {
	raw, err := d.Decompress(batch.Records, kgo.CompressionCodecType(batch.Attributes&codecBits))
	millis := map[int64]int64{}
	for err == nil && len(millis) < int(batch.NumRecords) {
		var r kmsg.Record
		length, n := binary.Varint(raw)
		if n <= 0 || length < 0 || length > int64(len(raw)-n) {
			return nil, errors.New("a record is cut short")
		}
		err, raw = r.UnsafeReadFrom(raw), raw[n+int(length):]
		millis[batch.FirstOffset+int64(r.OffsetDelta)] = batch.FirstTimestamp + r.TimestampDelta64
	}
	return millis, err
}

// restamp mends the timestamps of polled records. If it cannot, it has them fetched again, and returns false.
func (f *Fetcher) restamp(c *cursor, topicID [16]byte, records []*kgo.Record) bool {
	if len(records) == 0 {
		return true
	}
	id := c.ticket.Partition
	err := f.fetchTimestamps(id, topicID, records)
	if err != nil {
		f.cfg.Events.Add(events.FetchFailed, 1)
		f.cfg.Log.Warn("could not check some records' timestamps; fetching them again", "partition", id, "error", err)
		c.ticket, c.failed = partition.Ticket{Partition: id}, true // Nobody wants this ticket, so there is a seek.
	}
	return err == nil
}

func (f *Fetcher) fetchTimestamps(id int32, topicID [16]byte, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(f.client.Context(), RequestTimeout)
	defer cancel()
	client, err := f.newDirectClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	leader, _, err := f.client.PartitionLeader(f.cfg.Topic, id)
	for err == nil && len(records) > 0 {
		from := records[0].Offset
		var found map[int32]Fetched
		found, err = FetchOnce(ctx, client, leader, f.cfg.Topic, topicID, map[int32]int64{id: from})
		for _, r := range found[id].Records {
			if len(records) > 0 && r.Offset == records[0].Offset {
				records[0].Timestamp, records = r.Timestamp, records[1:]
			}
		}
		if len(records) > 0 && records[0].Offset == from {
			err = errors.Join(err, found[id].Err, fmt.Errorf("the broker did not send offset %d", from))
		}
	}
	return err
}
