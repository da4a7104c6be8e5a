package check

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Segment is a file, as parquet-go's own reader sees it.
type Segment struct {
	Name      string   `json:"-"`
	Partition int32    `json:"partition"`
	Start     int64    `json:"start"`
	End       int64    `json:"end"`
	Records   []Record `json:"-"`
}

type row struct {
	Partition int32  `parquet:"kafka_partition"`
	Offset    int64  `parquet:"kafka_offset"`
	Timestamp int64  `parquet:"kafka_timestamp,timestamp(millisecond)"`
	Key       []byte `parquet:"key,optional"`
	Value     []byte `parquet:"value,optional"`
	Headers   []struct {
		Key   []byte `parquet:"key"`
		Value []byte `parquet:"value,optional"`
	} `parquet:"headers,list"`
}

// ReadSegments reads the files that a user's glob would find, each partition's in the order of their names.
func ReadSegments(store fs.FS) ([]Segment, error) {
	names, err := fs.Glob(store, "*/*/*.parquet")
	if err != nil {
		return nil, err
	}
	segments := make([]Segment, len(names))
	for i, name := range names {
		if segments[i], err = readSegment(store, name); err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
	}
	return segments, nil
}

func readSegment(store fs.FS, name string) (Segment, error) {
	s := Segment{Name: name}
	data, err := fs.ReadFile(store, name)
	if err != nil {
		return s, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return s, err
	}
	info, _ := file.Lookup("klease")
	if err := json.Unmarshal([]byte(info), &s); err != nil {
		return s, err
	}
	rows, err := parquet.Read[row](bytes.NewReader(data), int64(len(data)))
	for _, row := range rows {
		r := kgo.Record{Partition: row.Partition, Offset: row.Offset, Timestamp: time.UnixMilli(row.Timestamp), Key: row.Key, Value: row.Value}
		for _, h := range row.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
		}
		s.Records = append(s.Records, Record{r.Offset, history.Of(&r)})
	}
	return s, err
}
