package recordfile

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/columns"
)

// Decoded is how a record's value went into the columns of a typed segment.
type Decoded struct {
	SchemaID int32  // or -1
	Error    string // what could not be decoded, and why
	Whole    bool   // the columns hold everything, so its bytes may be dropped
	OmitKey  bool   // with TypedOmit: the key's bytes are left out too
}

// Add ends the row with what comes from Kafka. It keeps nothing of r.
func (w *Writer) Add(ctx context.Context, r *kgo.Record, d Decoded) error {
	if size := recordBytes(r); size > maxRecordBytes {
		return fmt.Errorf("the record at offset %d takes %d bytes, over the limit of %d", r.Offset, size, maxRecordBytes)
	}
	k := &w.k
	addInt(k.partition, r.Partition)
	k.offset.Int64(0, r.Offset)
	switch millis := kafka.Millis(r.Timestamp); {
	case millis == kafka.NoTimestamp:
		k.timestamp.Null(0)
	case k.timestamp.Field.Type == columns.TimestampMillis:
		k.timestamp.Int64(0, millis)
	case inYears(millis):
		k.timestamp.Int64(0, millis*1000)
	default:
		k.timestamp.Null(0)
		d.Error = withTimestamp(d.Error, millis)
	}
	k.addHeaders(r.Headers)
	if k.valueOmitted != nil {
		omit(k.key, k.keyOmitted, r.Key, d.OmitKey)
		omit(k.value, k.valueOmitted, r.Value, true)
	} else {
		k.key.BytesOrNull(0, r.Key)
		k.addValue(r.Value, d.Whole)
	}
	if k.schemaID != nil {
		k.addDecoded(d)
	}
	return w.file.EndRow(ctx)
}

func recordBytes(r *kgo.Record) int64 {
	const lengths = 2 * 4
	size := int64(len(r.Key)) + int64(len(r.Value)) + lengths
	for _, h := range r.Headers {
		size += int64(len(h.Key)) + int64(len(h.Value)) + lengths
	}
	return size
}

func (k *kafkaColumns) addHeaders(headers []kgo.RecordHeader) {
	if len(headers) == 0 {
		k.headers.Empty(0)
	}
	var rep columns.Level
	for _, h := range headers {
		k.headerKey.Text(rep, h.Key)
		k.headerValue.BytesOrNull(rep, h.Value)
		rep = k.headers.Next()
	}
}

// omit gives a column its bytes, or else notes that there were some.
func omit(c, omitted *columns.Column, bytes []byte, leaveOut bool) {
	if leaveOut && bytes != nil {
		c.Null(0)
		omitted.Bool(0, true)
	} else {
		c.BytesOrNull(0, bytes)
		omitted.Null(0)
	}
}

func (k *kafkaColumns) addValue(value []byte, whole bool) {
	switch {
	case k.checksum == nil:
	case value == nil:
		k.checksum.Null(0)
	default:
		k.checksum.Int64(0, int64(crc32.ChecksumIEEE(value)))
		if whole {
			value = nil
		}
	}
	k.value.BytesOrNull(0, value)
}

func (k *kafkaColumns) addDecoded(d Decoded) {
	if d.SchemaID >= 0 {
		addInt(k.schemaID, d.SchemaID)
	} else {
		k.schemaID.Null(0)
	}
	if d.Error != "" {
		k.failure.Text(0, strings.ToValidUTF8(d.Error, "\ufffd")) // it may quote the value
	} else {
		k.failure.Null(0)
	}
}
