package rows_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/storage/tally"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
	"github.com/klease-io/klease/segment/typed"
)

func TestTimesAreInMicrosecondsAndARowThatLosesDigitsKeepsItsBytes(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v := tab.Avro("ms "+logical("long", "timestamp-millis"), "ns "+logical("long", "local-timestamp-nanos"), "clock "+logical("int", "time-millis"))
	tab.write(v(1, 2000, time.Second), v(-1, -1, time.Duration(0)), v(math.MaxInt64, 0, time.Duration(0)))
	tab.want("ms:timestamptz ns:timestamp clock:long",
		"ms=1970-01-01T00:00:00.001 ns=1970-01-01T00:00:00.000002 clock=1000000",
		"ms=1969-12-31T23:59:59.999 ns=1969-12-31T23:59:59.999999 clock=0 +bytes",
		"ns=1970-01-01T00:00:00 clock=0 +bytes !field ms: it is not in the years 1 to 9999")
}

func TestConnectsLogicalTypesAreTheSameColumnsFromEveryConverter(t *testing.T) {
	t.Parallel()
	const (
		columns = "day:date at:timestamp zoned:timestamptz clock:long price:decimal(30,2)"
		row     = "day=1970-01-03 at=1970-01-01T00:00:00.005 zoned=2024-01-02T02:04:05 clock=90000000000 price=-1.25"
		zoned   = "2024-01-02T03:04:05+01:00"
		payload = `{"day":2,"at":5,"zoned":"` + zoned + `","clock":90000000,"price":%s}`
		price   = `"org.apache.kafka.connect.data.Decimal"`
	)
	tab := newTable(t)
	named := func(on, name string) string {
		return `{"type":"` + on + `","connect.name":"io.debezium.time.` + name + `"}`
	}
	avro := func(decimal string, value any) []byte {
		return tab.Avro("day "+named("int", "Date"), `at ["null",`+named("long", "Timestamp")+"]", "zoned "+named("string", "ZonedTimestamp"), "clock "+named("int", "Time"),
			`price {"type":"bytes","connect.name":`+price+`,"connect.parameters":{"scale":"2"}`+decimal+"}")(2, 5, zoned, 90_000_000, value)
	}
	titled := func(on, name string) string { return `{"type":"` + on + `","title":"io.debezium.time.` + name + `"}` }
	json := func(decimal, value string) []byte {
		return tab.JSON(`"day":` + titled("integer", "Date") + `,"at":{"oneOf":[{"type":"null"},` + titled("integer", "Timestamp") + `]},"zoned":` + titled("string", "ZonedTimestamp") +
			`,"clock":` + titled("integer", "Time") + `,"price":{"type":"` + decimal + `","title":` + price + `,"connect.parameters":{"scale":"2"}}`)(fmt.Sprintf(payload, value))
	}
	tab.write(avro("", []byte{0x83}), avro(`,"logicalType":"decimal","precision":64,"scale":2`, rat("-1.25")),
		json("string", `"gw=="`), json("number", `"gw=="`), json("number", "-1.25"), json("number", "1234567890123456789012.34"), json("number", "1.234"))
	rest := row[:len(row)-len("price=-1.25")]
	tab.want(columns, row, row, row, row, row, rest+"price=1234567890123456789012.34",
		rest+"+bytes !field price: the decimal has more than 30 digits, or more than 2 after its point")

	tab = newTableWith(t, nil, rows.Config{Typed: typed.Config{ConnectJSON: true}})
	field := func(field, on, name string) string {
		return `{"field":"` + field + `","type":"` + on + `","name":"io.debezium.time.` + name + `"},`
	}
	tab.write(envelope(field("day", "int32", "Date")+field("at", "int64", "Timestamp")+field("zoned", "string", "ZonedTimestamp")+field("clock", "int32", "Time")+
		`{"field":"price","type":"bytes","name":`+price+`,"parameters":{"scale":"2"}}`, fmt.Sprintf(payload, `"gw=="`)))
	tab.want(columns, row)
}

func TestConnectsProtobufMessagesAreDatesTimesAndDecimals(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v := tab.Protobuf(`import "google/type/date.proto"; import "google/type/timeofday.proto"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";
		message M {
			google.type.Date day = 1; google.type.TimeOfDay clock = 2;
			confluent.type.Decimal price = 3 [(confluent.field_meta) = {params: [{value: "5", key: "precision"}, {key: "scale", value: "2"}]}];
			confluent.type.Decimal any = 4;
		}`)
	tab.write(v(`day {year: 2024 month: 2 day: 29} clock {hours: 1 nanos: 1000} price {value: "\203" scale: 1} any {value: "a"}`),
		v(`day {month: 2 day: 30} clock {nanos: 1} price {value: "a" scale: 3}`))
	tab.want("day:date clock:long price:decimal(5,2) any:{value:binary precision:long scale:int}",
		"day=2024-02-29 clock=3600000001 price=-12.50 any={value=x61 precision=0 scale=0}",
		"clock=0 +bytes !field day: its year, month and day are no date; field price: the decimal has more than 5 digits, or more than 2 after its point")
}

func TestATimestampOutsideTheYearsIsNullWithAnError(t *testing.T) {
	t.Parallel()
	tab := newTableWith(t, nil, rows.Config{})
	records := tab.records([]byte("a"), []byte("b"), []byte("c"), nil)
	for i, millis := range []int64{253402300800000, -1, 253402300799999, -62135596799999} {
		records[i].Timestamp = time.UnixMilli(millis)
		us, ok := rows.Micros(records[i].Timestamp)
		kt.Equal(t, fmt.Sprint(millis, " has microseconds"), ok && us == millis*1000, i >= 2)
	}
	kt.Must(t, tab.tryRecords(records))
	tab.want("", "+bytes !timestamp: 253402300800000 ms is not in the years 1 to 9999", "+bytes", "+bytes", "")
	kt.Equal(t, "errors", tab.told.Errors, 1)
	kt.Equal(t, "null timestamps", tab.last.Columns[2].Nulls, 2)
}

func TestBoundsAreInIcebergsFormOrUnknown(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v := tab.Avro("i int", "d double", "nan float", "s string", "long string", "d9 "+decimal(9, 2), "d18 "+decimal(18, 2), "d38 "+decimal(38, 2),
		`none ["null","double"]`, "l "+listOf(`"int"`))
	tab.write(
		v(-2, 0.0, float32(1), "", "a", rat("-1.29"), rat("-1.28"), rat("-1.29"), nil, []int{1}),
		v(1, 1.0, float32(math.NaN()), "é", fmt.Sprintf("z%100d", 0), rat("1.27"), rat("1.28"), rat("1.28"), nil, []int{1}))
	var got string
	for _, m := range tab.last.Columns[:10] {
		name, _ := tab.Schema.FindColumnName(m.ID)
		got += fmt.Sprintf("%s %d-%d %t %t %x %x\n", name, m.Values, m.Nulls, m.NoNaN, m.Low != nil, m.Low, m.High)
	}
	kt.Equal(t, "the metrics", got, "i 2-0 false true feffffff 01000000\nd 2-0 true true 0000000000000080 000000000000f03f\nnan 2-0 false false  \n"+
		"s 2-0 false true  c3a9\nlong 2-0 false false  \nd9 2-0 false true ff7f 7f\nd18 2-0 false true 80 0080\nd38 2-0 false true ff7f 0080\n"+
		"none 2-2 true false  \nkafka_partition 2-0 false true 00000000 00000000\n")
}

func TestAValuesColumnsComeBeforeItsKeysAndKafkas(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	tab.cfg.Typed.DecodeKeys = true
	k1, k2, v := tab.Avro("id int"), tab.Avro("key long id"), tab.Avro("a int")
	for _, r := range [][2][]byte{{k1(1), nil}, {k2(2), v(3)}, {nil, v(4)}} {
		records := tab.records(r[1])
		records[0].Key = r[0]
		kt.Must(t, tab.tryRecords(records))
	}
	tab.want("a:int kafka_key_fields:{key:long}", "kafka_key_fields={key=1}", "a=3 kafka_key_fields={key=2}", "a=4")
	kt.Equal(t, "the third column", tab.Schema.Field(2).Name, "kafka_partition")
}

func TestTheTypedFlagsHoldInATable(t *testing.T) {
	t.Parallel()
	const schema = `{"properties":{"a":{"type":"integer"},"who":{"properties":{"ssn":{"type":"string"}}}}}`
	good, bad, extra := []byte(`{"a":1,"who":{"ssn":"x"}}`), []byte(`{"a":"x"}`), []byte(`{"b":1}`)
	const failure = "!field a: it is a string, and the schema says integer"

	tab := fileTable(t, "s.json", schema)
	err := tab.try(bad, extra)
	kt.Is(t, err, tally.ErrNothingDecodes)
	tab.write(good, bad, extra)
	kt.Equal(t, "the tally", fmt.Sprint(tab.told.Errors, tab.told.NewFields, tab.told.Decoded), "1 1 true")
	tab.cfg.KeepRaw = true
	tab.write(good)
	tab.want("a:long who:{ssn:string}", "a=1 who={ssn='x'}", "+bytes "+failure, "+bytes", "a=1 who={ssn='x'} +bytes")
	tab.cfg.Typed.StopOnUndecodable = true
	_, stopped := errors.AsType[*typed.UndecodableError](tab.try(good, bad))
	kt.Equal(t, "it stops", stopped, true)

	tab = fileTable(t, "s.json", schema)
	tab.cfg.Typed.TopicOmit, tab.cfg.KeepRaw = map[string][]string{"t": {"who.ssn"}}, true
	tab.write(good, bad)
	tab.want("a:long who:string", "a=1 who='{}'", failure)

	_, err = rows.New(rows.Config{Typed: typed.Config{Omit: []string{"ssn"}}})
	kt.Says(t, err, "needs a Registry or a Schema")
}

func TestAWholeValueThatIsNoRecordIsTheColumnValue(t *testing.T) {
	t.Parallel()
	tab := fileTable(t, "s.avsc", listOf(`"int"`))
	tab.write([]byte{2, 6, 0})
	tab.want("value:[int]", "value=[3]")
}

func TestATableThatWasMadeBeforehandKeepsItsShape(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	tab.add(`{"id":100,"name":"note","type":"fixed[3]","required":false},{"id":101,"name":"userid","type":"long","required":false,"doc":"Who"},
		{"id":102,"name":"uid","type":"uuid","required":false},{"id":103,"name":"clock","type":"time","required":false},
		{"id":104,"name":"price","type":"decimal(10,2)","required":false},{"id":105,"name":"n","type":"int","required":false,"doc":"How many"},
		{"id":106,"name":"r","required":false,"doc":"More","type":{"type":"struct","fields":[{"id":107,"name":"own","type":"int","required":false}]}}`)
	v := tab.Avro("r "+schematest.Record("I", "a int"), "userId int", "uid string", "clock "+logical("int", "time-millis"), "price double", "count long n")
	tab.write(v(object{"a": 1}, 2, "01234567-89ab-cdef-0123-456789abcdef", time.Second, 12.34, 3))
	tab.want("note:fixed[3] userid:long uid:uuid clock:time price:decimal(10,2) count:long r:{own:int a:int}",
		"userid=2 uid=x0123456789abcdef0123456789abcdef clock=1000000 price=12.34 count=3 r={a=1}")
	kt.Equal(t, "the docs", tab.Schema.Field(1).Doc+tab.Schema.Field(5).Doc+tab.Schema.Field(6).Doc, "WhoHow manyMore")
	kt.Says(t, tab.try(tab.Avro("uid string")("no")), `column "uid" is uuid`)
	kt.Says(t, tab.try(tab.Avro("note bytes")([]byte("abc"))), `column "note" is fixed[3]`, "binary")
}

func TestATableThatKleaseCannotWriteIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"", `"name":"a","type":"long","required":true`, `column "a" is required`},
		{"kafka_key", `"name":"kafka_key","type":"binary","required":true`, `column "kafka_key" is required`},
		{"kafka_value", `"name":"Kafka_Value","type":"string","required":false`, `column "Kafka_Value" is string, and klease needs binary`},
		{"kafka_timestamp", `"name":"kafka_timestamp","type":"timestamp","required":false`, `is timestamp, and klease needs timestamptz`},
		{"kafka_headers", `"name":"kafka_headers","type":"string","required":false`, `needs list<struct<key: binary, value: binary>>`},
	} {
		tab := newTableWith(t, nil, rows.Config{})
		if c[0] != "" {
			tab.rename(c[0], "")
		}
		tab.add(`{"id":100,` + c[1] + `}`)
		kt.Says(t, tab.encoder().Check(tab.Table), c[2])
	}
	tab := newTable(t)
	tab.add(`{"id":100,"name":"l","required":false,"type":{"type":"list","element-id":101,"element":"int","element-required":true}}`)
	kt.Says(t, tab.try(tab.Avro("l "+listOf(`"int"`))([]int{1})), `column "l.element" is required`)
	tab.Schema.IdentifierFieldIDs = []int{2}
	kt.Says(t, tab.encoder().Check(tab.Table), `"kafka_offset" is an identifier field`)
}

func TestKafkasColumnsMayBeOptionalAndWider(t *testing.T) {
	t.Parallel()
	tab := newTableWith(t, nil, rows.Config{})
	tab.rename("kafka_partition", "")
	tab.add(`{"id":100,"name":"kafka_partition","type":"long","required":false}`)
	tab.write([]byte("a"))
	kt.Equal(t, "its ID and its bound's size", [2]int{tab.last.Columns[0].ID, len(tab.last.Columns[0].Low)}, [2]int{100, 8})
}
