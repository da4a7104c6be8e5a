package fetcher

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz-go gets two kinds of timestamp wrong, so they are read from the batch once more:
//
//   - One past the year 2262, such as one written in microseconds. It multiplies the milliseconds by a million in an int64.
//   - The LogAppendTime of a compressed message of format 1. A broker stamps only the wrapper, and franz-go reads the inner messages' times.

// Where things are in a message of format 1.
const (
	attributesAt = 17
	timestampAt  = 18
	timestampEnd = 26
)

func overflows(millis int64) bool {
	return millis > math.MaxInt64/1_000_000 || millis < math.MinInt64/1_000_000
}

// restamp corrects the timestamps of records, which are the last of a batch that franz-go has found well formed.
func restamp(batch []byte, head kmsg.RecordBatch, unpacked []byte, records []*kgo.Record) {
	var millis []int64
	switch appended := head.Attributes&appendTimeBit != 0; {
	case head.Magic == 2 && appended:
		millis = []int64{head.MaxTimestamp}
	case head.Magic == 2 && unpacked == nil:
		millis = timestampsOfRecords(head, head.Records)
	case head.Magic == 2:
		millis = timestampsOfRecords(head, unpacked)
	case appended || unpacked == nil:
		millis = timestampsOfMessages(batch)
	default:
		millis = timestampsOfMessages(unpacked)
	}
	for i := 0; i < len(records) && len(millis) > 0; i++ {
		records[i].Timestamp = time.UnixMilli(millis[max(0, len(millis)-len(records)+i)]) // A single timestamp applies to all records.
	}
}

func timestampsOfRecords(head kmsg.RecordBatch, raw []byte) (millis []int64) {
	for range head.NumRecords {
		length, n := binary.Varint(raw)
		delta, _ := binary.Varint(raw[n+1:]) // It follows a byte of attributes.
		millis, raw = append(millis, head.FirstTimestamp+delta), raw[n+int(length):]
	}
	return millis
}

func timestampsOfMessages(log []byte) (millis []int64) {
	for m, rest := cutBatch(log); m != nil; m, rest = cutBatch(rest) {
		if len(m) < timestampEnd || m[magicAt] != 1 {
			return nil
		}
		millis = append(millis, int64(binary.BigEndian.Uint64(m[timestampAt:])))
	}
	return millis
}
