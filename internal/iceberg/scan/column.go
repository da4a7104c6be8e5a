package scan

import (
	"bytes"
	"math"
	"strings"

	ice "github.com/apache/iceberg-go"
)

// These are Kafka's columns at the top level, but for the headers.
const (
	partition = iota
	offset
	timestamp
	key
	value
	checksum
	keyOmitted
	valueOmitted
	schemaID
	problem
	columnCount
)

var names = [columnCount]string{
	partition: "kafka_partition", offset: "kafka_offset", timestamp: "kafka_timestamp", key: "kafka_key", value: "kafka_value",
	checksum: "kafka_value_crc32", keyOmitted: "kafka_key_omitted", valueOmitted: "kafka_value_omitted", schemaID: "kafka_schema_id", problem: "kafka_error",
}

// A File is what a manifest says of one. It leaves out the other columns' statistics, so that all of a table's fit in memory.
type File struct {
	Path       string
	size, rows int64
	statistics [columnCount]statistics
}

type statistics struct {
	low, high []byte // nil if unknown
	nulls     Number
}

// FileOf keeps nothing of the entry.
func FileOf(schema *ice.Schema, entry ice.DataFile) *File {
	f := &File{Path: strings.Clone(entry.FilePath()), size: entry.FileSizeBytes(), rows: entry.Count()}
	for i, name := range names {
		if field, ok := schema.FindFieldByNameCaseInsensitive(name); ok {
			s := &f.statistics[i]
			s.low, s.high = bytes.Clone(entry.LowerBoundValues()[field.ID]), bytes.Clone(entry.UpperBoundValues()[field.ID])
			s.nulls.N, s.nulls.Valid = entry.NullValueCounts()[field.ID]
		}
	}
	return f
}

// Partitions returns the lowest and the highest of Kafka's that the file may have.
func (f *File) Partitions() (low, high int64) {
	lower, upper := numberOf(f.statistics[partition].low), numberOf(f.statistics[partition].high)
	if !lower.Valid || !upper.Valid {
		return math.MinInt64, math.MaxInt64
	}
	return lower.N, upper.N
}

// A column is one of a file that is being read.
type column struct {
	field ice.NestedField // zero if the table lacks it
	said  statistics

	from  leaf   // nil if the file lacks it
	now   []byte // the current row's value
	nulls int64
}

// advance moves to the next row, and reports whether its value is within the bounds.
func (c *column) advance() bool {
	if c.now = nil; c.from != nil {
		c.now = c.from.Take()
	}
	if c.now == nil {
		c.nulls++
		return true
	}
	switch c.field.Type.(type) {
	case ice.Int32Type, ice.Int64Type, ice.TimestampType, ice.TimestampTzType:
		n, low, high := numberOf(c.now).N, numberOf(c.said.low), numberOf(c.said.high)
		return (!low.Valid || low.N <= n) && (!high.Valid || n <= high.N)
	}
	return bytes.Compare(c.said.low, c.now) <= 0 && (c.said.high == nil || bytes.Compare(c.now, c.said.high) <= 0)
}
