package rows_test

import (
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

// A history is some values, and the table that they give wherever their segments are cut.
type history struct {
	values  func(*table) [][]byte
	columns string
	rows    []string
}

func checkHistories(t *testing.T, histories map[string]history) {
	t.Helper()
	for name, h := range histories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachCut(t, h.values, func(tab *table, err error) {
				kt.Must(tab.t, err)
				tab.want(h.columns, h.rows...)
			})
		})
	}
}

func TestAFieldThatAnAliasRenamesStaysOneColumn(t *testing.T) {
	t.Parallel()
	checkHistories(t, map[string]history{
		"old and new in turn": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("a int"), tab.Avro("b long a")
			return [][]byte{v1(1), v2(2), v1(3), v2(4), v1(5)}
		}, "b:long", []string{"b=1", "b=2", "b=3", "b=4", "b=5"}},
		"the new first": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("a int"), tab.Avro("b int a")
			return [][]byte{v2(1), v1(2)}
		}, "b:int", []string{"b=1", "b=2"}},
		"the old registered last": {func(tab *table) [][]byte {
			v2, v1 := tab.Avro("b int a"), tab.Avro("a int")
			return [][]byte{v1(1), v2(2), v1(3)}
		}, "b:int", []string{"b=1", "b=2", "b=3"}},
		"twice, and then with no alias": {func(tab *table) [][]byte {
			v1, v2, v3, v4 := tab.Avro("a int"), tab.Avro("b int a"), tab.Avro("c int a b"), tab.Avro("c int")
			return [][]byte{v1(1), v3(2), v2(3), v4(4), v1(5), v2(6)}
		}, "c:int", []string{"c=1", "c=2", "c=3", "c=4", "c=5", "c=6"}},
		"and back": {func(tab *table) [][]byte {
			v1, v2, v3 := tab.Avro("a int"), tab.Avro("b int a"), tab.Avro("a int b")
			return [][]byte{v1(1), v2(2), v3(3), v2(4), v1(5), v2(6)}
		}, "a:int", []string{"a=1", "a=2", "a=3", "a=4", "a=5", "a=6"}},
		"inside a list": {func(tab *table) [][]byte {
			list := func(field string) string { return `{"type":"array","items":` + schematest.Record("I", field) + `}` }
			v1, v2 := tab.Avro("l "+list("a int")), tab.Avro("m "+list("b int a")+" l")
			return [][]byte{v1([]any{object{"a": 1}}), v2([]any{object{"b": 2}}), v1([]any{object{"a": 3}})}
		}, "m:[{b:int}]", []string{"m=[{b=1}]", "m=[{b=2}]", "m=[{b=3}]"}},
	})
}

type object = map[string]any

func TestAFieldThatKeepsItsNumberStaysOneColumn(t *testing.T) {
	t.Parallel()
	checkHistories(t, map[string]history{
		"old and new in turn": {func(tab *table) [][]byte {
			v1, v2 := tab.Protobuf("message M { int32 a = 1; }"), tab.Protobuf("message M { int64 b = 1; }")
			return [][]byte{v1("a: 1"), v2("b: 2"), v1("a: 3")}
		}, "b:long", []string{"b=1", "b=2", "b=3"}},
		"the new first": {func(tab *table) [][]byte {
			v1, v2 := tab.Protobuf("message M { int32 a = 1; }"), tab.Protobuf("message M { int32 b = 1; }")
			return [][]byte{v2("b: 1"), v1("a: 2")}
		}, "b:int", []string{"b=1", "b=2"}},
		"nested": {func(tab *table) [][]byte {
			v1 := tab.Protobuf("message M { map<string, N> m = 1; } message N { int32 a = 7; }")
			v2 := tab.Protobuf("message M { map<string, N> m = 1; } message N { int32 b = 7; }")
			return [][]byte{v1(`m {key: "k" value {a: 1}}`), v2(`m {key: "k" value {b: 2}}`)}
		}, "m:map<string,{b:int}>", []string{"m=['k':{b=1}]", "m=['k':{b=2}]"}},
	})
}

func TestSwappedAndReusedNamesNeverMixTwoFields(t *testing.T) {
	t.Parallel()
	checkHistories(t, map[string]history{
		"Avro swaps": {func(tab *table) [][]byte {
			v1, v2, v3 := tab.Avro("a int", "b int"), tab.Avro("b int a", "a int b"), tab.Avro("b int", "a int")
			return [][]byte{v1(1, -1), v2(2, -2), v1(3, -3), v3(4, -4), v2(5, -5)}
		}, "b:int a:int", []string{"b=1 a=-1", "b=2 a=-2", "b=3 a=-3", "b=4 a=-4", "b=5 a=-5"}},
		"Avro shifts": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("a int", "b int"), tab.Avro("b int a", "c int b")
			return [][]byte{v1(1, -1), v2(2, -2), v1(3, -3)}
		}, "b:int c:int", []string{"b=1 c=-1", "b=2 c=-2", "b=3 c=-3"}},
		"Avro reuses": {func(tab *table) [][]byte {
			v1, v2, v3 := tab.Avro("a int"), tab.Avro("b int a", "a int"), tab.Avro("a int", "c int")
			return [][]byte{v1(1), v2(2, -2), v1(3), v3(-4, 0)}
		}, "b:int a:int c:int", []string{"b=1", "b=2 a=-2", "b=3", "a=-4 c=0"}},
		"Avro reuses once the renamed field has gone": {func(tab *table) [][]byte {
			v1, v2, v3 := tab.Avro("a int"), tab.Avro("b int a"), tab.Avro("a long")
			return [][]byte{v1(1), v2(2), v3(-3), v1(4)}
		}, "b:int a:long", []string{"b=1", "b=2", "a=-3", "b=4"}},
		"Protobuf swaps": {func(tab *table) [][]byte {
			v1, v2 := tab.Protobuf("message M { int32 a = 1; int32 b = 2; }"), tab.Protobuf("message M { int32 b = 1; int32 a = 2; }")
			return [][]byte{v1("a: 1 b: -1"), v2("b: 2 a: -2"), v1("a: 3 b: -3")}
		}, "b:int a:int", []string{"b=1 a=-1", "b=2 a=-2", "b=3 a=-3"}},
		"Protobuf reuses": {func(tab *table) [][]byte {
			v1, v2 := tab.Protobuf("message M { int32 a = 1; }"), tab.Protobuf("message M { int32 a = 2; }")
			return [][]byte{v1("a: 1"), v2("a: -2"), v1("a: 3")}
		}, "a:int a_:int", []string{"a=1", "a_=-2", "a=3"}},
		"two messages have one number": {func(tab *table) [][]byte {
			order, refund := tab.Protobuf("message Order { int32 total = 1; int32 id = 2; }"), tab.Protobuf("message Refund { int32 fee = 1; int32 id = 3; }")
			return [][]byte{order("total: 1 id: 7"), refund("fee: -2 id: 8")}
		}, "total:int id:int fee:int", []string{"total=1 id=7", "id=8 fee=-2"}},
	})
}

func TestSchemaFilesRenameWithNoIDsAndAnOldOneDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ old, new, value string }{
		"s.proto": {`syntax = "proto3"; message M { int32 a = 1; int32 b = 2; }`, `syntax = "proto3"; message M { int32 b = 1; int32 a = 2; }`, "\x08\x01\x10\x02"},
		"s.avsc":  {schematest.Record("R", "a int", "b int"), schematest.Record("R", "b int a", "a int b"), "\x02\x04"},
	} {
		tab := fileTable(t, name, c.old)
		for _, schema := range []string{c.old, c.new, c.old} {
			tab.useFile(name, schema)
			tab.write([]byte(c.value))
		}
		tab.want("b:int a:int", "b=1 a=2", "b=1 a=2", "b=1 a=2")
	}
}

func TestAColumnThatAUserRenamesKeepsItsFieldAndItsName(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v1, v2 := tab.Avro("a int"), tab.Avro("b int a", "mine int")
	tab.write(v1(1))
	tab.rename("a", "mine")
	tab.write(v1(2))
	tab.write(v2(3, -3))
	tab.want("mine:int mine_:int", "mine=1", "mine=2", "mine=3 mine_=-3")
}

func TestADroppedColumnIsAddedAgain(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	v := tab.Avro("a int", "b int")
	tab.write(v(1, -1))
	tab.rename("a", "")
	tab.rename("kafka_offset", "")
	tab.write(v(2, -2))
	tab.want("b:int a:int", "b=-1", "b=-2 a=2")
	offset, found := tab.Schema.FindFieldByName("kafka_offset")
	kt.Equal(t, "kafka_offset is there, and optional", found && !offset.Required, true)
}

func TestWithoutItsMemoryATableGoesByNames(t *testing.T) {
	t.Parallel()
	for _, memory := range []string{
		"",
		// These are of other tables: this one has no column 900, and its column 2 is kafka_offset.
		`{"version":1,"columns":{"13":{"n":"ID"},"900":{"n":"id"}}}`,
		`{"version":1,"columns":{"13":{"n":"ID"},"2":{"n":"id"}}}`,
	} {
		tab := newTable(t)
		tab.cfg.ConflictColumns = true
		v1, v2 := tab.Avro("id int", "ID int", "partition int"), tab.Avro("id string")
		tab.write(v1(1, 2, 3), v2("x"))
		tab.Properties["klease.fields"] = memory
		tab.write(v1(4, 5, 6), v2("y"))
		tab.want("id:int id_string:string ID_:int partition_:int", "id=1 ID_=2 partition_=3", "id_string='x'", "id=4 ID_=5 partition_=6", "id_string='y'")
	}
}

func TestAMemoryThatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	for memory, want := range map[string]string{`{"version":2,"columns":[]}`: "upgrade klease", `{"version":1,`: "is damaged"} {
		tab.Properties["klease.fields"] = memory
		kt.Says(t, tab.encoder().Check(tab.Table), "klease.fields", want)
	}
}

func TestTheMemoryKeepsItsForm(t *testing.T) {
	t.Parallel()
	tab := newTable(t)
	tab.cfg.ConflictColumns = true
	v1, v2 := tab.Avro("a int", `partition ["int","string"]`), tab.Avro("b string a")
	tab.useFile("s.avsc", schematest.Record("R", "d int"))
	tab.write(v1(1, 1), v2("x"), tab.Protobuf("message M { int32 c = 5; }")("c: 1"), []byte{2})
	kt.Equal(t, "klease.fields", tab.Properties["klease.fields"], `{"version":1,"messages":["M"],"ranks":{"2kqy2jvv7hwgi":4},`+
		`"columns":{"13":{"n":"b","s":2,"w":[{"n":"a","s":1,"u":2}],"r":1},`+
		`"14":{"n":"partition","s":1,"g":"partition_","r":1,"h":"json"},"15":{"n":"string","g":"b_string","o":13},"16":{"n":"c","s":3,"p":{"0":5}},"17":{"n":"d","s":4,"r":1}},"records":{"R":1}}`)
}

func TestNamesThatReadersWouldConfuseGetAnUnderscoreForGood(t *testing.T) {
	t.Parallel()
	const number = `{"type":"integer"}`
	checkHistories(t, map[string]history{
		"case, and reserved names": {func(tab *table) [][]byte {
			v1, v2 := tab.Avro("id int", "kafka_offset int", "_deleted int"), tab.Avro("ID int", "Partition int")
			return [][]byte{v1(1, 2, 3), v2(4, 5), v1(6, 7, 8)}
		}, "id:int kafka_offset_:int _deleted_:int ID_:int Partition_:int", []string{"id=1 kafka_offset_=2 _deleted_=3", "ID_=4 Partition_=5", "id=6 kafka_offset_=7 _deleted_=8"}},
		"dots, and no name": {func(tab *table) [][]byte {
			v1, v2 := tab.JSON(`"a.b":`+number+`,"":`+number+`,"l.element":`+number), tab.JSON(`"a":{"properties":{"b":`+number+`}},"l":{"type":"array","items":`+number+`}`)
			return [][]byte{v1(`{"a.b":1,"":2}`), v2(`{"a":{"b":3},"l":[4]}`)}
		}, "a.b:long _:long l.element:long a:{b_:long} l_:[long]", []string{"a.b=1 _=2", "a={b_=3} l_=[4]"}},
	})
}
