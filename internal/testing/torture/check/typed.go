package check

import (
	"bytes"

	"github.com/klease-io/klease/internal/testing/torture/order"
)

type typedRow struct {
	Count   int64   `parquet:"count,optional"`
	Payload []byte  `parquet:"payload,optional"`
	Note    *string `parquet:"note,optional"`

	Partition int32    `parquet:"kafka_partition"`
	Offset    int64    `parquet:"kafka_offset"`
	Timestamp int64    `parquet:"kafka_timestamp,optional,timestamp(millisecond)"`
	Key       []byte   `parquet:"kafka_key,optional"`
	Value     []byte   `parquet:"kafka_value,optional"`
	Headers   []header `parquet:"kafka_headers,list"`
	SchemaID  int32    `parquet:"kafka_schema_id,optional"`
	Error     string   `parquet:"kafka_error,optional"`
}

// raw encodes the value again from the columns, so that a wrong column shows as an altered record.
// So does an order that was not decoded, and a kafka_value that differs from the columns.
func (t typedRow) raw() row {
	r := row{t.Partition, t.Offset, t.Timestamp, t.Key, t.Value, t.Headers}
	wrong := bytes.HasPrefix(t.Value, []byte{0}) || (t.Error == "") != (t.Value == nil)
	if t.SchemaID != 0 && t.Error == "" {
		r.Value = order.Order{SchemaID: t.SchemaID, Count: t.Count, Payload: t.Payload, Note: t.Note}.Value()
		wrong = t.Value != nil && !bytes.Equal(t.Value, r.Value)
	}
	if wrong {
		r.Value = []byte("the row contradicts itself")
	}
	return r
}
