package scan

import (
	"bytes"
	"math"

	ice "github.com/apache/iceberg-go"
)

// A column is one of Kafka's at the top level, with what the manifest says of it.
type column struct {
	field     ice.NestedField // zero if the table lacks it
	isNumber  bool
	low, high []byte // nil if unknown
	saidNulls Number

	from  leaf   // nil if the file lacks it
	now   []byte // the current row's value
	nulls int64
}

func newColumn(field ice.NestedField, file ice.DataFile) *column {
	c := &column{field: field, low: file.LowerBoundValues()[field.ID], high: file.UpperBoundValues()[field.ID]}
	c.saidNulls.N, c.saidNulls.Valid = file.NullValueCounts()[field.ID]
	switch field.Type.(type) {
	case ice.Int32Type, ice.Int64Type, ice.TimestampType, ice.TimestampTzType:
		c.isNumber = true
	}
	return c
}

// advance moves to the next row, and reports whether its value is within the bounds.
func (c *column) advance() bool {
	if c.now = nil; c.from != nil {
		c.now = c.from.Take()
	}
	switch {
	case c.now == nil:
		c.nulls++
		return true
	case c.isNumber:
		n, low, high := numberOf(c.now).N, numberOf(c.low), numberOf(c.high)
		return (!low.Valid || low.N <= n) && (!high.Valid || n <= high.N)
	}
	return bytes.Compare(c.low, c.now) <= 0 && (c.high == nil || bytes.Compare(c.now, c.high) <= 0)
}

// Partitions returns the lowest and the highest of Kafka's that a file may have, by its manifest.
func Partitions(schema *ice.Schema, file ice.DataFile) (low, high int64) {
	field, _ := schema.FindFieldByNameCaseInsensitive("kafka_partition")
	lower, upper := numberOf(file.LowerBoundValues()[field.ID]), numberOf(file.UpperBoundValues()[field.ID])
	if !lower.Valid || !upper.Valid {
		return math.MinInt64, math.MaxInt64
	}
	return lower.N, upper.N
}
