package parquetfile

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

var physicalTypes = [...]format.Type{
	columns.PhysicalBool:   format.Boolean,
	columns.PhysicalInt32:  format.Int32,
	columns.PhysicalInt64:  format.Int64,
	columns.PhysicalFloat:  format.Float,
	columns.PhysicalDouble: format.Double,
	columns.PhysicalBytes:  format.ByteArray,
	columns.PhysicalFixed:  format.FixedLenByteArray,
}

// schemaOf returns the tree depth first, as a footer has it.
func schemaOf(top []*columns.Column) []format.SchemaElement {
	return appendSchema([]format.SchemaElement{{Name: "record", NumChildren: thrift.New(int32(len(top)))}}, top)
}

func appendSchema(schema []format.SchemaElement, siblings []*columns.Column) []format.SchemaElement {
	for _, c := range siblings {
		schema = append(schema, elementOf(&c.Field))
		if c.Field.Type == columns.List || c.Field.Type == columns.Map {
			schema = append(schema, format.SchemaElement{
				Name: c.Children[0].Path[len(c.Path)], RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(c.Children))),
			})
		}
		schema = appendSchema(schema, c.Children)
	}
	return schema
}

// elementOf returns a field's schema element. It sets the deprecated converted type beside the logical type, since some readers know only that.
func elementOf(f *columns.Field) format.SchemaElement {
	e := format.SchemaElement{Name: f.Name, FieldID: int32(f.ID), RepetitionType: thrift.New(format.Optional)}
	if f.Required {
		e.RepetitionType = thrift.New(format.Required)
	}
	if p := f.Type.Physical(); p != columns.None {
		e.Type = thrift.New(physicalTypes[p])
	}
	if f.Type.Physical() == columns.PhysicalFixed {
		e.TypeLength = thrift.New(int32(f.Width()))
	}
	annotate := func(logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
		e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
	}
	millis, micros, nanos := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}, format.TimeUnit{Value: &format.NanoSeconds{}}
	switch f.Type {
	case columns.Group:
		e.NumChildren = thrift.New(int32(len(f.Children)))
	case columns.List:
		e.NumChildren = thrift.New[int32](1)
		annotate(&format.ListType{}, deprecated.List)
	case columns.Map:
		e.NumChildren = thrift.New[int32](1)
		annotate(&format.MapType{}, deprecated.Map)
	case columns.Date:
		annotate(&format.DateType{}, deprecated.Date)
	case columns.TimeMillis:
		annotate(&format.TimeType{IsAdjustedToUTC: !f.Local, Unit: millis}, deprecated.TimeMillis)
	case columns.TimeMicros:
		annotate(&format.TimeType{IsAdjustedToUTC: !f.Local, Unit: micros}, deprecated.TimeMicros)
	case columns.TimeNanos:
		e.LogicalType.Value = &format.TimeType{IsAdjustedToUTC: !f.Local, Unit: nanos}
	case columns.TimestampMillis:
		annotate(&format.TimestampType{IsAdjustedToUTC: !f.Local, Unit: millis}, deprecated.TimestampMillis)
	case columns.TimestampMicros:
		annotate(&format.TimestampType{IsAdjustedToUTC: !f.Local, Unit: micros}, deprecated.TimestampMicros)
	case columns.TimestampNanos:
		e.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: !f.Local, Unit: nanos}
	case columns.String:
		annotate(&format.StringType{}, deprecated.UTF8)
	case columns.JSON:
		annotate(&format.JsonType{}, deprecated.Json)
	case columns.UUID:
		e.LogicalType.Value = &format.UUIDType{}
	case columns.Decimal, columns.Decimal32, columns.Decimal64:
		e.Precision, e.Scale = thrift.New(int32(f.Precision)), thrift.New(int32(f.Scale))
		annotate(&format.DecimalType{Precision: int32(f.Precision), Scale: int32(f.Scale)}, deprecated.Decimal)
	default:
	}
	return e
}

// A schemaParser is the inverse of schemaOf.
type schemaParser struct{ rest []format.SchemaElement }

var errSchema = errors.New("the schema is not a tree")

func fieldsOf(schema []format.SchemaElement) ([]columns.Field, error) {
	p := schemaParser{schema}
	fields, err := p.children(0)
	if err == nil && len(p.rest) > 0 {
		return nil, errSchema
	}
	return fields, err
}

// children takes an element, and returns the fields under it.
func (p *schemaParser) children(depth int) (fields []columns.Field, _ error) {
	if len(p.rest) == 0 || depth > columns.MaxDepth {
		return nil, errSchema
	}
	count := p.rest[0].NumChildren.V
	p.rest = p.rest[1:]
	for range count {
		f, err := p.field(depth + 1)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (p *schemaParser) field(depth int) (f columns.Field, err error) {
	if len(p.rest) == 0 {
		return f, errSchema
	}
	e := p.rest[0]
	f = columns.Field{Name: e.Name, ID: int(e.FieldID), Required: e.RepetitionType.V == format.Required}
	switch t := e.LogicalType.Value.(type) {
	case *format.ListType, *format.MapType:
		p.rest = p.rest[1:] // the children are the middle level's
	case *format.TimeType:
		f.Local = !t.IsAdjustedToUTC
	case *format.TimestampType:
		f.Local = !t.IsAdjustedToUTC
	case *format.DecimalType:
		f.Precision, f.Scale = int(min(max(t.Precision, 0), columns.MaxPrecision)), int(t.Scale)
	}
	if f.Children, err = p.children(depth); err != nil {
		return f, err
	}
	for f.Type = columns.Group; f.Type <= columns.Decimal64; f.Type++ {
		if e.Type.V == physicalTypes[f.Type.Physical()] && reflect.DeepEqual(e, elementOf(&f)) {
			return f, nil
		}
	}
	return f, fmt.Errorf("column %q has a type that klease does not write", e.Name)
}
