package iceberg

import (
	"errors"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/chain"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

func TestEveryReaderGetsWidenedColumnsFromOldFiles(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	inner := func(typ string) []string {
		return []string{"r " + schematest.Record("I", "n "+typ), `l {"type":"array","items":"` + typ + `"}`}
	}
	v1 := tab.Avro(append([]string{"i int", "f float", "d " + avroCents(5)}, inner("int")...)...)
	v2 := tab.Avro(append([]string{"i long", "f double", "d " + avroCents(25)}, inner("long")...)...)
	tab.publishEach(
		v1(-7, float32(-0.5), exactly("-1.25"), map[string]any{"n": -1}, []int{-1}),
		v2(1<<40, 0.1, exactly("1e20"), map[string]any{"n": 1 << 40}, []int{1 << 40}),
		v1(7, float32(1.5), exactly("1.25"), map[string]any{"n": 1}, []int{}))
	tab.want("i f d r l", []string{
		`"i":-7,"f":-0.5,"d":"-1.25","r":{"n":-1},"l":[-1]`,
		`"i":1099511627776,"f":0.1,"d":"100000000000000000000.00","r":{"n":1099511627776},"l":[1099511627776]`,
		`"i":7,"f":1.5,"d":"1.25","r":{"n":1},"l":[]`,
	}, map[string]string{"i = -7": "0", "i > 0": "1 2", "i < 4294967296": "0 2", "f < 0": "0", "f > 0": "1 2", "d = -1.25": "0", "d > 1000.00": "1", "r.n < 0": "0"})
}

func TestEveryReaderGetsRenamedSwappedAndAddedColumns(t *testing.T) {
	t.Parallel()
	inCatalog := func(t *testing.T) *typedTable { tab, _ := typedInCatalog(t); return tab }
	for name, open := range map[string]func(*testing.T) *typedTable{"in a folder": typedInFolder, "in a catalog": inCatalog} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tab := open(t)
			tab.cfg.ConflictColumns = true
			v1 := tab.Protobuf(`message M { int32 a = 1; int32 b = 2; string old = 3; N r = 4; repeated N l = 5; } message N { int32 x = 1; int32 y = 2; }`)
			v2 := tab.Protobuf(`message M { int32 b = 1; int32 a = 2; string new = 3; N r = 4; repeated N l = 5; bool added = 6; } message N { string y = 1; int32 z = 2; int32 w = 3; }`)
			tab.publishEach(v1(`a: 1 b: -1 old: "p" r {x: 1 y: 2} l {x: 3 y: 4}`), v2(`b: 2 a: -2 new: "q" added: true r {y: "s" z: 5 w: 6} l {y: "t"}`), v1(`a: 3 b: -3 old: "r" l {}`))
			tab.want("b a new added r l", []string{
				`"b":1,"a":-1,"new":"p","added":null,"r":{"y":1,"y_string":null,"z":2,"w":null},"l":[{"y":3,"y_string":null,"z":4,"w":null}]`,
				`"b":2,"a":-2,"new":"q","added":true,"r":{"y":null,"y_string":"s","z":5,"w":6},"l":[{"y":null,"y_string":"t","z":0,"w":0}]`,
				`"b":3,"a":-3,"new":"r","added":null,"r":null,"l":[{"y":0,"y_string":null,"z":0,"w":null}]`,
			}, map[string]string{"b = 1": "0", "a < -1": "1 2", "new = 'p'": "0", "added = true": "1", "added is null": "0 2", "r.w = 6": "1", "r.w is null": "0 2", "r.y = 1": "0"})
		})
	}
}

func TestACatalogAndEveryReaderTakeOddNames(t *testing.T) {
	t.Parallel()
	tab, _ := typedInCatalog(t)
	const n = `{"type":"integer"}`
	v := tab.JSON(`"a.b":` + n + `,"a":{"properties":{"b":` + n + `}},"é-1":` + n + `,"id":` + n + `,"ID":` + n + `,"kafka_offset":` + n + `,"_pos":` + n)
	tab.publishEach(v(`{"a.b":1,"a":{"b":2},"é-1":3,"id":4,"ID":5,"kafka_offset":6,"_pos":7}`), v(`{"id":8}`))
	tab.want("a.b a é-1 id ID_ kafka_offset_ _pos_", []string{
		`"a.b":1,"a":{"b_":2},"é-1":3,"id":4,"ID_":5,"kafka_offset_":6,"_pos_":7`,
		`"a.b":null,"a":null,"é-1":null,"id":8,"ID_":null,"kafka_offset_":null,"_pos_":null`,
	}, map[string]string{"ID_ = 5": "0"})
}

func TestAConflictIsFinalAndStoresNothingOfItsSegment(t *testing.T) {
	t.Parallel()
	tab := typedInFolder(t)
	v1, v2 := tab.Avro("price long"), tab.Avro("price double", "more int")
	tab.publishEach(v1(1))
	err := tab.try(v2(2.0, 0), v2(2.5, 0))
	kt.Says(t, err, `column "price" is long`, "double", "--on-conflict column")
	_, final := errors.AsType[chain.EncodeError](err)
	kt.Equal(t, "it is final", final, true)
	_, added := load(t, must(New(tab.cfg)), orders.Topic).Schema.FindFieldByName("more")
	kt.Equal(t, "the segment has added a column", added, false)

	tab.cfg.ConflictColumns = true
	kt.Must(t, tab.try(v2(2.0, 0), v2(2.5, 0)))
	tab.want("price price_double", []string{`"price":1,"price_double":null`, `"price":2,"price_double":null`, `"price":null,"price_double":2.5`}, nil)
}

func TestATableThatAnotherProgramMakesAndChangesIsFilled(t *testing.T) {
	t.Parallel()
	tab, namespace := typedInCatalog(t)
	namespace.Python(t, `
		catalog.create_table((namespace, "orders"), pa.schema([
			("note", pa.string()), ("n", pa.int64()), ("uid", pa.uuid()), ("clock", pa.time64("us")), ("price", pa.decimal128(10, 2)), ("gone", pa.int32())]))`)
	v := tab.Avro("n int", "uid "+avroLogical("string", "uuid"), "clock "+avroLogical("int", "time-millis"), "price double", "gone int")
	const id = "f1234567-89ab-cdef-0123-456789abcdef"
	tab.publishEach(v(1, id, time.Second, -12.34, 1))
	tab.Python(t, `table.update_schema().rename_column("n", "mine").delete_column("gone").commit()`)
	tab.publishEach(v(2, id, time.Hour, 0.5, 2))
	tab.want("note mine clock price gone", []string{
		`"note":null,"mine":1,"clock":"00:00:01","price":"-12.34","gone":null`, `"note":null,"mine":2,"clock":"01:00:00","price":"0.50","gone":2`,
	}, map[string]string{"mine = 1": "0", "price < 0.00": "0", "gone = 1": ""})
	kt.Equal(t, "the UUID", tab.SQL(t, "select distinct uid::text as u from t where uid = '"+id+"'")[0], `{"u":"`+id+`"}`)
}
