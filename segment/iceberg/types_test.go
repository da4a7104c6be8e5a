package iceberg

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

func TestEveryReaderGetsEveryTypeOfAvro(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	v := tab.Avro("b boolean", "i int", "l long", "f float", "d double", "s string", "y bytes", `e {"type":"enum","name":"E","symbols":["A","B"]}`,
		`x {"type":"fixed","name":"F","size":2}`, "id "+avroLogical("string", "uuid"), "d9 "+avroCents(9), "d18 "+avroCents(18), "d38 "+avroCents(38),
		"born "+avroLogical("int", "date"), "clock "+avroLogical("int", "time-millis"), "ms "+avroLogical("long", "timestamp-millis"),
		"ns "+avroLogical("long", "local-timestamp-nanos"), `u ["null","long","string"]`, "r "+schematest.Record("I", "n int"),
		`a {"type":"array","items":["null","int"]}`, `m {"type":"map","values":"long"}`)
	const id = "01234567-89ab-cdef-0123-456789abcdef"
	long := strings.Repeat("é", 40)
	tab.publishEach(
		v(false, math.MinInt32, math.MinInt64, float32(-0.5), -0.1, "", []byte{}, "A", []byte("ab"), id, exactly("-9999999.99"), exactly("-1.29"), exactly("-1e30"),
			-719162, time.Duration(0), -1, -1000, 1, map[string]any{"n": -1}, []any{}, map[string]any{}),
		v(true, math.MaxInt32, math.MaxInt64, float32(1.5), 1e300, long, []byte{0xff}, "B", []byte("cd"), id, exactly("1.28"), exactly("1e15"), exactly("0.01"),
			2932896, 24*time.Hour-time.Millisecond, 253402300799999, 2000, "x", map[string]any{"n": 1}, []any{1, nil}, map[string]any{"k": 2}),
		nil)
	const columns = "b i l f d s y e x id d9 d18 d38 born clock ms ns u r a m"
	tab.want(columns, []string{
		`"b":false,"i":-2147483648,"l":-9223372036854775808,"f":-0.5,"d":-0.1,"s":"","y":"","e":"A","x":"YWI=","id":"` + id + `",` +
			`"d9":"-9999999.99","d18":"-1.29","d38":"-1000000000000000000000000000000.00","born":"0001-01-01","clock":0,` +
			`"ms":"1969-12-31T23:59:59.999000Z","ns":"1969-12-31T23:59:59.999999","u":"1","r":{"n":-1},"a":[],"m":[]`,
		`"b":true,"i":2147483647,"l":9223372036854775807,"f":1.5,"d":1e+300,"s":"` + long + `","y":"/w==","e":"B","x":"Y2Q=","id":"` + id + `",` +
			`"d9":"1.28","d18":"1000000000000000.00","d38":"0.01","born":"9999-12-31","clock":86399999000,` +
			`"ms":"9999-12-31T23:59:59.999000Z","ns":"1970-01-01T00:00:00.000002","u":"\"x\"","r":{"n":1},"a":[1,null],"m":[{"key":"k","value":2}]`,
		`"` + strings.ReplaceAll(columns, " ", `":null,"`) + `":null`,
	}, map[string]string{
		"b = true": "1", "i < 0": "0", "l > 0": "1", "f < 0": "0", "d > 1": "1", "s = ''": "0", "s > 'z'": "1", "id = '" + id + "'": "0 1",
		"d9 < -1.00": "0", "d9 = 1.28": "1", "d18 = -1.29": "0", "d18 > 1.00": "1", "d38 < -1.00": "0", "d38 = 0.01": "1",
		"born > '2000-01-01'": "1", "ms < '1970-01-01T00:00:00+00:00'": "0", "ns > '1970-01-01T00:00:00'": "1", "i is null": "2", "i is not null": "0 1",
		"kafka_timestamp >= '2026-03-01T12:00:00+00:00'": "0 1 2",
	})
}

func TestEveryReaderGetsEveryTypeOfProtobufAndJSON(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	p := tab.Protobuf(`import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto";
		message M { uint32 u32 = 1; uint64 u64 = 2; sint32 s32 = 3; google.protobuf.Timestamp at = 4; google.protobuf.Struct any = 5; google.protobuf.DoubleValue w = 6;
			map<int32, bool> m = 7; oneof one { string a = 8; N n = 9; } E e = 10; Empty none = 11; }
		message N { repeated bool flags = 1; } message Empty {} enum E { ZERO = 0; }`)
	j := tab.JSON(`"n":{"properties":{"j":{"type":"integer"}}},"w":{"type":"number"},"at":{"type":"string","format":"date-time"},` +
		`"born":{"type":"string","format":"date"},"any":{},"grid":{"type":"array","items":{"type":"array","items":{"type":"string"}}}`)
	tab.publishEach(
		p(`u32: 4294967295 u64: 18446744073709551615 s32: -1 at {seconds: 1 nanos: 1000} any {fields {key: "k" value {bool_value: true}}} w {value: 0}
			m {key: -1 value: true} n {flags: [true, false]} e: 7 none {}`),
		j(`{"n":{"j":1e3},"w":2.5,"at":"2024-01-02T03:04:05+01:00","born":"2024-02-29","any":[1],"grid":[["a"],[],null]}`))
	tab.want("u32 u64 s32 at any w m a n e none born grid", []string{
		`"u32":4294967295,"u64":"18446744073709551615","s32":-1,"at":"1970-01-01T00:00:01.000001Z","any":"{\"k\":true}","w":0.0,` +
			`"m":[{"key":-1,"value":true}],"a":null,"n":{"flags":[true,false],"j":null},"e":"7","none":"{}","born":null,"grid":null`,
		`"u32":null,"u64":null,"s32":null,"at":"2024-01-02T02:04:05.000000Z","any":"[1]","w":2.5,` +
			`"m":null,"a":null,"n":{"flags":null,"j":1000},"e":null,"none":null,"born":"2024-02-29","grid":[["a"],[],null]`,
	}, map[string]string{"u64 > 5": "0", "u32 = 4294967295": "0", "w = 0": "0", "born is null": "0", "s32 is null": "1"})
}

func TestNaNAndLongStringsHideNoRowFromAFilter(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	v := tab.Avro("d double", "s string")
	long := strings.Repeat("m", 70)
	kt.Must(t, tab.try(v(math.NaN(), "a"), v(-5.0, long+"1"), v(0.0, "b")))
	kt.Must(t, tab.try(v(math.Inf(-1), long+"2"), v(-1.0, "z")))
	tab.want("d", []string{`"d":"NaN"`, `"d":-5.0`, `"d":0.0`, `"d":"-Infinity"`, `"d":-1.0`}, map[string]string{
		"d < -2": "1 3", "d = 0": "2", "s = '" + long + "1'": "1", "s > '" + long + "1'": "3 4", "s < 'b'": "0",
	})
}

func TestEveryReaderGetsStringsThatOutgrowTheirDictionary(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	v := tab.JSON(`"s":{"type":"string"}`)
	var values [][]byte
	for i := range 30_000 {
		values = append(values, v(fmt.Sprintf(`{"s":"text %d"}`, max(i, 20_000+i%3))))
	}
	kt.Must(t, tab.try(values...))
	tab.wantRead("as written", icetest.Query{Columns: []string{"s"}, Where: "kafka_offset in (4, 29999)"}, []string{`{"s":"text 20001"}`, `{"s":"text 29999"}`})
	tab.wantRead("as written", icetest.Query{Columns: []string{"kafka_offset"}, Where: "s = 'text 29998'"}, []string{`{"kafka_offset":29998}`})
}
