package fetcher

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/partition"
)

// batchOf returns a batch of the offsets 0 to 2, which has the first few records, and says that it has counted ones.
func batchOf(present, counted int32) []byte {
	batch := kmsg.RecordBatch{Magic: 2, LastOffsetDelta: 2, NumRecords: counted}
	for delta := range present {
		r := kmsg.Record{OffsetDelta: delta, Value: []byte("v")}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		batch.Records = r.AppendTo(batch.Records)
	}
	b := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(b[sizeAt:], uint32(len(b)-sizeEnd))
	return b
}

func TestABatchThatLacksARecordWhichItCountsIsAnErrorAndNotCompaction(t *testing.T) {
	for name, c := range map[string]struct {
		present, counted int32
		next             int64
	}{"whole": {3, 3, 3}, "compacted": {2, 2, 3}, "without its last": {2, 3, 0}, "without any": {0, 3, 0}} {
		answer := &kmsg.FetchResponseTopicPartition{RecordBatches: batchOf(c.present, c.counted)}
		got := (&Settings{noCRC: true}).unpack("t", answer, 0, partition.NoUntil, math.MaxInt64, false)
		if got.Next.Offset != c.next || (got.err == nil) != (c.next > 0) {
			t.Errorf("%s: reading goes on at %d, with the error %v", name, got.Next.Offset, got.err)
		}
	}
}
