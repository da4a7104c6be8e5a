package rows_test

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

func decimal(precision, scale int) string {
	return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
}

func logical(on, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, on, name) }
func listOf(typ string) string       { return `{"type":"array","items":` + typ + `}` }

func rat(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// A version is a type of the field x, and a value.
type version struct {
	typ   string
	value any
}

func versions(all ...version) func(*table) [][]byte {
	return func(tab *table) (values [][]byte) {
		byType := map[string]func(...any) []byte{}
		for _, v := range all {
			if byType[v.typ] == nil {
				byType[v.typ] = tab.Avro("x " + v.typ)
			}
			values = append(values, byType[v.typ](v.value))
		}
		return values
	}
}

func TestFieldsAreAddedAndTypesWidened(t *testing.T) {
	t.Parallel()
	checkHistories(t, map[string]history{
		"added and removed": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("a int", "r "+schematest.Record("I", "b int")), tab.Avro("c string", "r "+schematest.Record("I", "d int", "b int"))
			return [][]byte{v1(1, object{"b": 2}), v2("x", object{"b": 3, "d": 4}), nil}
		}, "a:int r:{b:int d:int} c:string", []string{"a=1 r={b=2}", "r={b=3 d=4} c='x'", ""}},
		"int":   {versions(version{"int", -1}, version{"long", 1 << 40}, version{"int", 3}), "x:long", []string{"x=-1", "x=1099511627776", "x=3"}},
		"float": {versions(version{"float", float32(0.5)}, version{"double", 0.1}), "x:double", []string{"x=0.5", "x=0.1"}},
		"decimal": {
			versions(version{decimal(4, 2), rat("-1.25")}, version{decimal(12, 2), rat("-1234567890.25")}, version{decimal(20, 0), rat("1e19")}),
			"x:decimal(22,2)", []string{"x=-1.25", "x=-1234567890.25", "x=10000000000000000000.00"},
		},
		"in a list": {versions(version{listOf(`"int"`), []int{1}}, version{listOf(`"long"`), []int{1 << 40}}), "x:[long]", []string{"x=[1]", "x=[1099511627776]"}},
	})
}

func TestAValueThatItsColumnHoldsExactlyGoesIntoIt(t *testing.T) {
	t.Parallel()
	const id = "01234567-89ab-cdef-0123-456789abcdef"
	checkHistories(t, map[string]history{
		"doubles in a long":   {versions(version{"long", 1}, version{"double", -3.0}, version{"double", 1e18}), "x:long", []string{"x=1", "x=-3", "x=1000000000000000000"}},
		"numbers in a double": {versions(version{"double", 0.5}, version{"long", 1 << 60}, version{"int", 2}, version{decimal(4, 2), rat("0.25")}), "x:double", []string{"x=0.5", "x=1.152921504606847e+18", "x=2", "x=0.25"}},
		"numbers in a decimal": {
			versions(version{decimal(6, 2), rat("1.25")}, version{decimal(5, 1), rat("-2.5")}, version{decimal(7, 3), rat("1.230")}, version{"double", 0.1}, version{"int", 7}),
			"x:decimal(12,2)", []string{"x=1.25", "x=-2.50", "x=1.23", "x=0.10", "x=7.00"},
		},
		"text in a string": {
			versions(version{"string", "a"}, version{"bytes", []byte("é")}, version{logical("string", "uuid"), id}, version{`["long","string"]`, "b"}),
			"x:string", []string{"x='a'", "x='é'", "x='" + id + "'", "x='b'"},
		},
		"a string in bytes":     {versions(version{"bytes", []byte{0xff}}, version{"string", "a"}), "x:binary", []string{"x=xff", "x=x61"}},
		"anything in JSON text": {versions(version{`["long","string"]`, 1}, version{"string", "a"}, version{listOf(`"int"`), []int{2}}), "x:string", []string{"x='1'", `x='"a"'`, "x='[2]'"}},
		"untyped JSON": {func(tab *table) [][]byte {
			v1, v2 := tab.JSON(`"s":{"type":"string"},"n":{"type":"number"},"b":{"type":"boolean"}`), tab.JSON(`"s":{},"n":{},"b":{}`)
			return [][]byte{v1(`{"s":"a"}`), v2(`{"s":"\u00e9","n":0.1,"b":true}`), v2(`{"s":null,"n":2e1,"b":false}`)}
		}, "s:string n:double b:boolean", []string{"s='a'", "s='é' n=0.1 b=true", "n=20 b=false"}},
		"a record that has lost its fields": {
			versions(version{schematest.Record("I", "a int"), object{"a": 1}}, version{schematest.Record("I"), object{}}), "x:{a:int}", []string{"x={a=1}", "x={}"},
		},
	})
}

func TestAValueThatItsColumnDoesNotHoldStopsTheTopicOrGetsAColumn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		first, second    version
		has, needs, name string
		columns, row     string
	}{
		{version{"long", 1}, version{"double", 3.5}, "long", "double", "x_double", "x:long x_double:double", "x_double=3.5"},
		{version{"long", 1}, version{"double", math.NaN()}, "long", "double", "x_double", "x:long x_double:double", "x_double=NaN"},
		{version{"long", 1}, version{"double", 1e19}, "long", "double", "x_double", "x:long x_double:double", "x_double=1e+19"},
		{version{"int", 1}, version{"double", 3e9}, "int", "double", "x_double", "x:int x_double:double", "x_double=3e+09"},
		{version{"double", 1.0}, version{"long", 1<<53 + 1}, "double", "long", "x_long", "x:double x_long:long", "x_long=9007199254740993"},
		{version{"float", float32(1)}, version{"int", 1<<24 + 1}, "float", "int", "x_int", "x:float x_int:int", "x_int=16777217"},
		{version{"long", 1}, version{"string", "1"}, "long", "string", "x_string", "x:long x_string:string", "x_string='1'"},
		{version{"string", "1"}, version{"long", 1}, "string", "long", "x_long", "x:string x_long:long", "x_long=1"},
		{version{"string", "1"}, version{"bytes", []byte{0xff}}, "string", "binary", "x_binary", "x:string x_binary:binary", "x_binary=xff"},
		{version{"string", "1"}, version{`["long","string"]`, 1}, "string", "json", "x_json", "x:string x_json:string", "x_json='1'"},
		{version{"long", 1}, version{logical("int", "time-millis"), time.Second}, "long", "time", "x_time", "x:long x_time:long", "x_time=1000000"},
		{version{logical("int", "time-millis"), time.Second}, version{"int", 1}, "long (a time of day)", "int", "x_int", "x:long x_int:int", "x_int=1"},
		{
			version{logical("long", "timestamp-millis"), 0}, version{logical("long", "local-timestamp-millis"), 0},
			"timestamptz", "timestamp", "x_timestamp", "x:timestamptz x_timestamp:timestamp", "x_timestamp=1970-01-01T00:00:00",
		},
		{
			version{decimal(5, 2), rat("1")}, version{decimal(6, 3), rat("1.234")},
			"decimal(5,2)", "decimal(6,3)", "x_decimal", "x:decimal(5,2) x_decimal:decimal(6,3)", "x_decimal=1.234",
		},
		{
			version{listOf(`"long"`), []int{1}}, version{listOf(`"double"`), []float64{1, 2.5}},
			"list<long>", "list<double>", "x_list_double", "x:[long] x_list_double:[double]", "x_list_double=[1 2.5]",
		},
		{version{"long", 1}, version{schematest.Record("I", "a int"), object{"a": 1}}, "long", "struct", "x_struct", "x:long x_struct:{a:int}", "x_struct={a=1}"},
	} {
		t.Run(c.has+" and "+c.needs, func(t *testing.T) {
			t.Parallel()
			values := versions(c.first, c.second)
			eachCut(t, values, func(tab *table, err error) {
				kt.Says(tab.t, err, `column "x" is `+c.has+",", "the "+c.needs+" that", "--on-conflict column", `"`+c.name+`"`, "klease copy", "holds both")
			})
			eachCut(t, func(tab *table) [][]byte { tab.cfg.ConflictColumns = true; return values(tab) }, func(tab *table, err error) {
				kt.Must(tab.t, err)
				kt.Equal(tab.t, "the columns", tab.columns(), c.columns)
				kt.Equal(tab.t, "the second row", tab.rows()[1], c.row)
			})
		})
	}
}

func TestASecondColumnTakesOnlyWhatTheFirstDoesNotHold(t *testing.T) {
	t.Parallel()
	inList := func(typ string) string {
		return `"l":{"type":"array","items":{"properties":{"x":{"type":"` + typ + `"}}}}`
	}
	checkHistories(t, map[string]history{
		"none is added for nothing": {func(tab *table) [][]byte {
			tab.cfg.ConflictColumns = true
			return versions(version{"long", 1}, version{"double", 2.0})(tab)
		}, "x:long", []string{"x=1", "x=2"}},
		"it follows a rename": {func(tab *table) [][]byte {
			tab.cfg.ConflictColumns = true
			v1, v2, v3 := tab.Avro("x long", "z int"), tab.Avro("x double"), tab.Avro("y double x")
			return [][]byte{v1(1, 0), v2(2.0), v2(2.5), v3(3.0), v3(3.5)}
		}, "y:long y_double:double z:int", []string{"y=1 z=0", "y=2", "y_double=2.5", "y=3", "y_double=3.5"}},
		"in JSON's lists": {func(tab *table) [][]byte {
			tab.cfg.ConflictColumns = true
			v1, v2 := tab.JSON(inList("integer")), tab.JSON(inList("number"))
			return [][]byte{v1(`{"l":[{"x":1}]}`), v2(`{"l":[{"x":2.0},{"x":2.5},{"x":null},{},null]}`), v2(`{}`)}
		}, "l:[{x:long x_double:double}]", []string{"l=[{x=1}]", "l=[{x=2} {x_double=2.5} {} {} null]", ""}},
		"a map's key is never widened": {func(tab *table) [][]byte {
			tab.cfg.ConflictColumns = true
			v1, v2 := tab.Protobuf("message M { map<int32, bool> m = 1; }"), tab.Protobuf("message M { map<int64, bool> m = 1; }")
			return [][]byte{v1("m {key: 1}"), v2("m {key: 2}"), v2("m {key: 3000000000}")}
		}, "m:map<int,boolean> m_map_long_boolean:map<long,boolean>", []string{"m=[1:false]", "m=[2:false]", "m_map_long_boolean=[3000000000:false]"}},
	})
}

func TestAConflictInJSONStopsAtItsRecordAndDoesNotQuoteIt(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v1, v2 := tab.JSON(`"r":{"properties":{"x":{"type":"integer"}}}`), tab.JSON(`"r":{"properties":{"x":{"type":"number"}}}`)
	err := tab.try(v1(`{"r":{"x":1}}`), v2(`{"r":{"x":2}}`), v2(`{"r":{"x":77.5}}`))
	kt.Says(t, err, `partition 0, offset 2: column "r.x" is long`)
	kt.Equal(t, "it quotes the value", strings.Contains(err.Error(), "77"), false)
}

func TestAFieldThatCanOnlyBeNullFixesNoType(t *testing.T) {
	t.Parallel()
	checkHistories(t, map[string]history{
		"Avro": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("a int", "x null", "l "+listOf(`"null"`)), tab.Avro("a int", "x long", "l "+listOf(`"int"`))
			return [][]byte{v1(1, nil, []any{nil}), v2(2, 3, []int{4}), v1(5, nil, []any{nil})}
		}, "a:int x:long l:[int]", []string{"a=1 +bytes", "a=2 x=3 l=[4]", "a=5 +bytes"}},
		"JSON": {func(tab *table) [][]byte {
			v1, v2 := tab.JSON(`"a":{"type":"integer"},"x":{"type":"null"}`), tab.JSON(`"x":{"type":"boolean"}`)
			return [][]byte{v1(`{"a":1,"x":null}`), v1(`{"a":2,"x":null}`), v1(`{"a":3,"x":4}`), v2(`{"x":true}`)}
		}, "a:long x:boolean", []string{"a=1", "a=2", "a=3 +bytes !field x: it has a value, and the schema says null", "x=true"}},
	})
}

func TestATableDoesNotGrowPastTheLimitOfColumns(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	wide := func(prefix string) []byte {
		var properties []string
		for i := range 2100 {
			properties = append(properties, fmt.Sprintf(`"%s%d":{"type":"integer"}`, prefix, i))
		}
		return tab.JSON(strings.Join(properties, ","))(`{"` + prefix + `7":7}`)
	}
	first := wide("a")
	tab.write(first, first)
	kt.Equal(t, "the rows", fmt.Sprint(tab.rows()), "[a7=7 a7=7]")
	kt.Equal(t, "columns with metrics", len(tab.last.Columns), 100+8)
	kt.Says(t, tab.try(wide("b")), "4210 columns", "limit of 4096", "--omit")
}
