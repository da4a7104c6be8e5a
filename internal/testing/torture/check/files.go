package check

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Segment is a file, as parquet-go's own reader sees it.
type Segment struct {
	Name      string    `json:"-"`
	Partition int32     `json:"partition"`
	Start     int64     `json:"start"`
	End       int64     `json:"end"`
	Skipped   []Range   `json:"skipped"`
	Records   []Record  `json:"-"`
	Written   time.Time `json:"-"` // as the store lists it
	Bytes     int       `json:"-"`
	Typed     bool      `json:"-"`
}

// A Range is offsets, End excluded.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (s Segment) skips(offset int64) bool {
	return slices.ContainsFunc(s.Skipped, func(r Range) bool { return r.Start <= offset && offset < r.End })
}

type row struct {
	Partition int32    `parquet:"kafka_partition"`
	Offset    int64    `parquet:"kafka_offset"`
	Timestamp int64    `parquet:"kafka_timestamp,timestamp(millisecond)"`
	Key       []byte   `parquet:"key,optional"`
	Value     []byte   `parquet:"value,optional"`
	Headers   []header `parquet:"headers,list"`
}

type header struct {
	Key   []byte `parquet:"key"`
	Value []byte `parquet:"value,optional"`
}

func (row row) record() Record {
	r := kgo.Record{Partition: row.Partition, Offset: row.Offset, Timestamp: time.UnixMilli(row.Timestamp), Key: row.Key, Value: row.Value}
	for _, h := range row.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
	}
	return Record{r.Offset, history.Of(&r)}
}

func readRows(file *parquet.File, isTyped bool) ([]row, error) {
	if !isTyped {
		return parquet.Read[row](file, file.Size())
	}
	typed, err := parquet.Read[typedRow](file, file.Size())
	rows := make([]row, len(typed))
	for i, t := range typed {
		rows[i] = t.raw()
	}
	return rows, err
}

// ReadSegment reads a file's bytes.
func ReadSegment(name string, written time.Time, data []byte) (Segment, error) {
	s := Segment{Name: name, Written: written, Bytes: len(data)}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return s, err
	}
	info, _ := file.Lookup("klease")
	if err := json.Unmarshal([]byte(info), &s); err != nil {
		return s, err
	}
	_, s.Typed = file.Schema().Lookup("kafka_error")
	rows, err := readRows(file, s.Typed)
	for _, row := range rows {
		s.Records = append(s.Records, row.record())
	}
	return s, err
}
