package avroplan

import (
	"cmp"
	"math"
	"math/big"
	"strconv"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/jsondoc"
)

// maxPrecision bounds the arithmetic that a schema can ask for.
const maxPrecision = 1000

// logicalTypes are those that go on one primitive type, and have no parameters.
var logicalTypes = map[string]struct {
	on  datum.Kind
	typ datum.Type
}{
	"uuid":                   {datum.String, datum.Type{Kind: datum.UUID}},
	"date":                   {datum.Int32, datum.Type{Kind: datum.Date}},
	"time-millis":            {datum.Int32, datum.Type{Kind: datum.Time, Unit: datum.Millis}},
	"time-micros":            {datum.Int64, datum.Type{Kind: datum.Time, Unit: datum.Micros}},
	"timestamp-millis":       {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Millis}},
	"timestamp-micros":       {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Micros}},
	"timestamp-nanos":        {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Nanos}},
	"local-timestamp-millis": {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Millis, Local: true}},
	"local-timestamp-micros": {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Micros, Local: true}},
	"local-timestamp-nanos":  {datum.Int64, datum.Type{Kind: datum.Timestamp, Unit: datum.Nanos, Local: true}},
}

// annotate applies the logical type of v, or else that of its field, where people often write it.
// As the specification says, one that is unknown, misplaced or impossible leaves the plain type.
func (s *step) annotate(v, field *jsondoc.Value) error {
	defer s.readConnectName(v)
	if field.Last("logicalType").Text() == "" {
		field = nil
	}
	name := cmp.Or(v.Last("logicalType").Text(), field.Last("logicalType").Text())
	switch logical, known := logicalTypes[name]; {
	case known && logical.on == s.typ.Kind, name == "uuid" && s.op == opFixed && s.size == 16:
		*s.typ = logical.typ
	case name == "decimal" && s.typ.Kind == datum.Bytes:
		return s.decimal(cmp.Or(v.Last("precision"), field.Last("precision")), cmp.Or(v.Last("scale"), field.Last("scale")))
	}
	return nil
}

// readConnectName notes what the values stand for, if the schema is from Kafka Connect's converter and has no logical type for it.
// A decimal has one, but where the source gives no precision the converter writes 64, which no column holds.
func (s *step) readConnectName(v *jsondoc.Value) {
	name, parameters := v.Last("connect.name").Text(), v.Last("connect.parameters")
	switch kind := s.typ.Kind; {
	case name != datum.ConnectDecimal:
		s.typ.Logical = datum.ConnectType(name, kind)
	case kind == datum.Bytes:
		s.typ.Logical = datum.DecimalOf(parameters.Last("connect.decimal.precision").Text(), parameters.Last("scale").Text())
	case kind == datum.Decimal && s.typ.Precision > columns.MaxPrecision:
		s.typ.Logical = datum.DecimalOf(parameters.Last("connect.decimal.precision").Text(), strconv.Itoa(s.typ.Scale))
	}
}

func (s *step) decimal(precisionValue, scaleValue *jsondoc.Value) error {
	precision, _ := whole(precisionValue)
	scale, scaleIsWhole := whole(scaleValue)
	switch {
	case precision < 1 || scaleValue != nil && !scaleIsWhole || scale < 0 || scale > precision:
		return nil
	case s.op == opFixed && float64(precision) > math.Log10(2)*(8*float64(s.size)-1): // more digits than its bytes hold
		return nil
	case precision > maxPrecision:
		return precisionValue.Errorf("a decimal's precision of %d is over the limit of %d; without its logicalType it is stored as bytes", precision, maxPrecision)
	}
	*s.typ = datum.Type{Kind: datum.Decimal, Precision: precision, Scale: scale}
	limit := datum.Pow10(precision)
	size := limit.BitLen()/8 + 1
	s.highest = limit.FillBytes(make([]byte, size))
	s.lowest = limit.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*size)), limit).FillBytes(make([]byte, size))
	return nil
}
