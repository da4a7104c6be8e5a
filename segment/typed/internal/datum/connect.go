package datum

import "strconv"

// ConnectDecimal is the name of Kafka Connect's decimals.
const ConnectDecimal = "org.apache.kafka.connect.data.Decimal"

// connectTypes are the logical types of Kafka Connect and Debezium that have no parameters, by their names.
var connectTypes = map[string]struct {
	on  Kind
	typ Type
}{
	"org.apache.kafka.connect.data.Date":      {Int32, Type{Kind: Date}},
	"org.apache.kafka.connect.data.Time":      {Int32, Type{Kind: Time, Unit: Millis}},
	"org.apache.kafka.connect.data.Timestamp": {Int64, Type{Kind: Timestamp, Unit: Millis}},
	"io.debezium.time.Date":                   {Int32, Type{Kind: Date}},
	"io.debezium.time.Timestamp":              {Int64, Type{Kind: Timestamp, Unit: Millis, Local: true}},
	"io.debezium.time.MicroTimestamp":         {Int64, Type{Kind: Timestamp, Unit: Micros, Local: true}},
	"io.debezium.time.NanoTimestamp":          {Int64, Type{Kind: Timestamp, Unit: Nanos, Local: true}},
	"io.debezium.time.ZonedTimestamp":         {String, Type{Kind: Timestamp, Unit: Micros}},
	"io.debezium.time.Time":                   {Int32, Type{Kind: Time, Unit: Millis, Long: true}}, // as MySQL's may be
	"io.debezium.time.MicroTime":              {Int64, Type{Kind: Time, Unit: Micros, Long: true}},
	"io.debezium.time.NanoTime":               {Int64, Type{Kind: Time, Unit: Nanos, Long: true}},
}

// ConnectType returns what the values of a kind stand for when Kafka Connect gives their schema this name, or nil.
func ConnectType(name string, on Kind) *Type {
	if logical, ok := connectTypes[name]; ok && logical.on == on {
		return &logical.typ
	}
	return nil
}

// DecimalOf returns a decimal by Kafka Connect's parameters, or nil if they give no scale that can be used.
// It leaves room for 28 digits before the point, unless they say how many. Connect sets no limit,
// but a column has 38 in all, and a later version of the field may need more after the point.
func DecimalOf(precisionText, scaleText string) *Type {
	const whole, usual, most = 28, 38, 1000
	scale, err := strconv.Atoi(scaleText)
	if err != nil || scale < 0 || scale > most {
		return nil
	}
	precision, err := strconv.Atoi(precisionText)
	if err != nil || precision < 1 {
		precision = min(whole+scale, usual)
	}
	return &Type{Kind: Decimal, Precision: min(max(precision, scale), most), Scale: scale}
}
