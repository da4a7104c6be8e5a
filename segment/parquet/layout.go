package parquet

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A file is a run of row groups, and a row group is a run of batches. A batch is some whole rows,
// stored as one page in each column, so a reader never joins a row from two pages.
//
// Pages are put together here from parquet-go's structures and encoders. Its writer would copy
// each value several times, and its reader allocates whatever size a damaged file asks for.
const (
	magic = "PAR1"

	batchBytes = 256 << 10 // a batch is cut at this size, so that it is compressed while still in the CPU's cache
	groupBytes = 8 << 20   // a row group is cut at this size, compressed
	groupRows  = 1 << 20   // or at this many rows, so that other readers can share the work

	maxRecordBytes = 1 << 30
	maxPageBytes   = maxRecordBytes + batchBytes
	maxBatchRows   = 1 << 14
	maxGroupBytes  = maxRecordBytes + maxRecordBytes/2 // compression can add a sixth
	maxGroups      = math.MaxInt16                     // Parquet numbers them in 16 bits
	maxFooterBytes = 32 << 20
	maxInfoBytes   = 60 << 10
)

// The columns, in the order of the schema.
const (
	partitionColumn = iota
	offsetColumn
	timestampColumn
	keyColumn
	valueColumn
	headerKeyColumn
	headerValueColumn
	columnCount
)

// Definition levels. A key or a value is absent or present. In the two header columns, absent stands
// for a record with no headers, present for a header, and withValue for one whose value is not null.
const (
	absent = iota
	present
	withValue
)

// Repetition levels, in the header columns.
const (
	firstHeader = iota
	laterHeader
)

type column struct {
	path     []string
	kind     format.Type
	encoding format.Encoding

	// The highest levels, which for 0, 1 and 2 are also their widths in bits.
	repetition, definition int
}

var columns = [columnCount]column{
	partitionColumn:   {[]string{"kafka_partition"}, format.Int32, format.DeltaBinaryPacked, 0, 0},
	offsetColumn:      {[]string{"kafka_offset"}, format.Int64, format.DeltaBinaryPacked, 0, 0},
	timestampColumn:   {[]string{"kafka_timestamp"}, format.Int64, format.DeltaBinaryPacked, 0, 0},
	keyColumn:         {[]string{"key"}, format.ByteArray, format.Plain, 0, present},
	valueColumn:       {[]string{"value"}, format.ByteArray, format.Plain, 0, present},
	headerKeyColumn:   {[]string{"headers", "list", "element", "key"}, format.ByteArray, format.Plain, laterHeader, present},
	headerValueColumn: {[]string{"headers", "list", "element", "value"}, format.ByteArray, format.Plain, laterHeader, withValue},
}

func schema() []format.SchemaElement {
	leaf := func(c int, repetition format.FieldRepetitionType) format.SchemaElement {
		path := columns[c].path
		return format.SchemaElement{Name: path[len(path)-1], Type: thrift.New(columns[c].kind), RepetitionType: thrift.New(repetition)}
	}
	group := func(name string, repetition format.FieldRepetitionType, children int32) format.SchemaElement {
		return format.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), NumChildren: thrift.New(children)}
	}

	timestamp := leaf(timestampColumn, format.Required)
	timestamp.ConvertedType = thrift.New(deprecated.TimestampMillis)
	timestamp.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.MilliSeconds{}}}
	headers := group("headers", format.Required, 1)
	headers.ConvertedType = thrift.New(deprecated.List)
	headers.LogicalType.Value = &format.ListType{}

	return []format.SchemaElement{
		{Name: "record", NumChildren: thrift.New[int32](6)},
		leaf(partitionColumn, format.Required),
		leaf(offsetColumn, format.Required),
		timestamp,
		leaf(keyColumn, format.Optional),
		leaf(valueColumn, format.Optional),
		headers,
		group("list", format.Repeated, 1),
		group("element", format.Required, 2),
		leaf(headerKeyColumn, format.Required),
		leaf(headerValueColumn, format.Optional),
	}
}

// pageHeader is the part of format.PageHeader that is used. Every field is required, so that
// one lost to damage is missed: a page's checksum does not cover its header.
type pageHeader struct {
	Type             format.PageType `thrift:"1,required"`
	UncompressedSize int32           `thrift:"2,required"`
	CompressedSize   int32           `thrift:"3,required"`
	CRC              int32           `thrift:"4,required"`
	Data             dataPageHeader  `thrift:"8,required"`
}

type dataPageHeader struct {
	Values          int32           `thrift:"1,required"`
	Nulls           int32           `thrift:"2,required"`
	Rows            int32           `thrift:"3,required"`
	Encoding        format.Encoding `thrift:"4,required"`
	DefinitionBytes int32           `thrift:"5,required"`
	RepetitionBytes int32           `thrift:"6,required"`
}

// damaged says what is wrong with the file itself, as opposed to a failure to read it.
func damaged(what string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+what, args...)
}
