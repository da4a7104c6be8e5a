// Package recordline spells a Kafka record as one line of JSON, as a JSON Lines segment and klease cat have it.
package recordline

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// Append appends r's line. It does without encoding/json, which would copy and allocate for every field.
func Append(b []byte, r *kgo.Record) []byte { return AppendWith(b, r, nil) }

// AppendWith is Append, but if members is not nil, that JSON text stands in place of the value's.
func AppendWith(b []byte, r *kgo.Record, members []byte) []byte {
	b = strconv.AppendInt(append(b, `{"kafka_partition":`...), int64(r.Partition), 10)
	b = strconv.AppendInt(append(b, `,"kafka_offset":`...), r.Offset, 10)
	b = AppendTimestamp(append(b, `,"kafka_timestamp":`...), r.Timestamp)
	b = appendField(b, `,"key`, r.Key)
	if members == nil {
		b = appendField(b, `,"value`, r.Value)
	} else {
		b = append(append(b, ','), members...)
	}
	b = append(b, `,"headers":[`...)
	for i, h := range r.Headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendBytes(append(b, `{"key`...), []byte(h.Key))
		b = append(appendField(b, `,"value`, h.Value), '}')
	}
	return append(b, "]}\n"...)
}

// AppendTimestamp appends a record's timestamp as a JSON value, which is null if it has none.
func AppendTimestamp(b []byte, t time.Time) []byte {
	millis := kafka.Millis(t)
	if millis == kafka.NoTimestamp {
		return append(b, "null"...)
	}
	// RFC 3339 spells the years 0 to 9999.
	const first, last = -62_167_219_200_000, 253_402_300_799_999
	if millis < first || millis > last {
		return strconv.AppendInt(b, millis, 10)
	}
	return time.UnixMilli(millis).UTC().AppendFormat(b, `"2006-01-02T15:04:05.000Z"`)
}

// appendField takes a name that lacks its closing quote, since the value decides how it ends.
func appendField(b []byte, openName string, v []byte) []byte {
	b = append(b, openName...)
	if v == nil {
		return append(b, `":null`...)
	}
	return appendBytes(b, v)
}

func appendBytes(b, v []byte) []byte {
	if !utf8.Valid(v) {
		return append(base64.StdEncoding.AppendEncode(append(b, `_base64":"`...), v), '"')
	}
	return AppendString(append(b, `":`...), v)
}

// AppendString appends UTF-8 as a JSON string.
func AppendString(b, v []byte) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	done := 0
	for i, c := range v {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b, done = append(b, v[done:i]...), i+1
		switch {
		case c == '\n':
			b = append(b, `\n`...)
		case c < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			b = append(b, '\\', c)
		}
	}
	return append(append(b, v[done:]...), '"')
}

type line struct {
	Partition *int32          `json:"kafka_partition"`
	Offset    *int64          `json:"kafka_offset"`
	Timestamp json.RawMessage `json:"kafka_timestamp"`
	pair
	Headers []pair `json:"headers"`
}

// A pair is the key and the value of a record or of a header.
type pair struct {
	Key         *string `json:"key"`
	KeyBase64   []byte  `json:"key_base64"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64"`
}

// Parse is the inverse of Append.
func Parse(text []byte) (*kgo.Record, error) {
	var l line
	if err := json.Unmarshal(text, &l); err != nil {
		return nil, err
	}
	if l.Partition == nil || l.Offset == nil || l.Timestamp == nil {
		return nil, errors.New("the partition, the offset or the timestamp is missing")
	}
	r := &kgo.Record{
		Partition: *l.Partition, Offset: *l.Offset,
		Key: either(l.Key, l.KeyBase64), Value: either(l.Value, l.ValueBase64),
	}
	for _, h := range l.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(either(h.Key, h.KeyBase64)), Value: either(h.Value, h.ValueBase64)})
	}
	if l.Timestamp[0] == '"' {
		err := r.Timestamp.UnmarshalJSON(l.Timestamp)
		r.Timestamp = r.Timestamp.Truncate(time.Millisecond)
		return r, err
	}
	millis := int64(kafka.NoTimestamp)
	err := json.Unmarshal(l.Timestamp, &millis) // A null leaves it alone.
	r.Timestamp = time.UnixMilli(millis).UTC()
	return r, err
}

func either(text *string, binary []byte) []byte {
	if text == nil {
		return binary
	}
	return []byte(*text)
}
