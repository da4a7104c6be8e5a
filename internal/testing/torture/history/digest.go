package history

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Digest stands for a record, or for a run of records in order.
type Digest uint64

// Of covers all that klease must keep of a record. Null differs from empty.
func Of(r *kgo.Record) Digest {
	var b []byte
	for _, n := range []int64{int64(r.Partition), r.Offset, r.Timestamp.UnixMilli()} {
		b = binary.AppendVarint(b, n)
	}
	b = appendField(appendField(b, r.Key), r.Value)
	for _, h := range r.Headers {
		b = appendField(appendField(b, []byte(h.Key)), h.Value)
	}
	sum := fnv.New64a()
	_, _ = sum.Write(b) // A hash never fails.
	return Digest(sum.Sum64())
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

// Then returns the digest of the run d followed by the record next. The empty run's is zero.
func (d Digest) Then(next Digest) Digest { return d*0x9E3779B97F4A7C15 + next }
