package rows_test

import (
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/schematest"
)

func TestFieldsThatAreNumberedByTheirPlacesGoByTheirNames(t *testing.T) {
	t.Parallel()
	const (
		before   = "int32 id = 1; string name = 2; string email = 3;"
		dropped  = "int32 id = 1; string email = 2;"
		inserted = "int32 id = 1; string name = 2; string nick = 3; string email = 4;"
		ann      = `name: "Ann" email: "a@"`
	)
	inTurn := func(around, first, second, firstValue, secondValue string) func(*table) [][]byte {
		return func(tab *table) [][]byte {
			v1, v2 := tab.Protobuf(strings.Replace(around, "…", first, 1)), tab.Protobuf(strings.Replace(around, "…", second, 1))
			return [][]byte{v1(firstValue), v2(secondValue), v1(firstValue)}
		}
	}
	const old, withNick = "id=0 name='Ann' email='a@'", "id:int name:string email:string nick:string"
	checkHistories(t, map[string]history{
		"one is dropped": {
			inTurn("message users { … }", before, dropped, ann, `email: "b@"`),
			"id:int name:string email:string", []string{old, "id=0 email='b@'", old},
		},
		"one is dropped, and another added": {
			inTurn("message users { … }", before, "string name = 1; string email = 2; string nick = 3;", ann, `email: "b@" nick: "B"`),
			withNick, []string{old, "name='' email='b@' nick='B'", old},
		},
		"one is inserted, in a struct with no name": {
			inTurn("message ConnectDefault1 { … }", before, inserted, ann, `nick: "B" email: "b@"`),
			withNick, []string{old, "id=0 name='' email='b@' nick='B'", old},
		},
		"one is inserted, in Debezium's row": {
			inTurn("package shop.public.users; message Value { … }", before, inserted, ann, `nick: "B" email: "b@"`),
			withNick, []string{old, "id=0 name='' email='b@' nick='B'", old},
		},
		"one is inserted, in Debezium's envelope": {
			inTurn("package shop.public.users; message Envelope { Value after = 1; string op = 2; message Value { … } }", before, inserted, "after {"+ann+"}", `after {nick: "B" email: "b@"}`),
			"after:{" + withNick + "} op:string", []string{"after={" + old + "} op=''", "after={id=0 name='' email='b@' nick='B'} op=''", "after={" + old + "} op=''"},
		},
		"but a name that is freed and taken is two renames": {
			inTurn("message M { … }", "int32 a = 1; int32 b = 2;", "int32 b = 1; int32 c = 2;", "a: 1 b: -1", "b: 2 c: -2"),
			"b:int c:int", []string{"b=1 c=-1", "b=2 c=-2", "b=1 c=-1"},
		},
		"but a name that is handed on to a new field is a rename": {
			inTurn("message Envelope { … }", "int32 sum = 1;", "int32 old_sum = 1; int32 sum = 2;", "sum: 1", "old_sum: 2 sum: -2"),
			"old_sum:int sum:int", []string{"old_sum=1", "old_sum=2 sum=-2", "old_sum=1"},
		},
	})
}

func TestOneAvroRecordsAliasDoesNotRenameAnothersField(t *testing.T) {
	t.Parallel()
	event := func(tab *table, record, field string) func(int) []byte {
		v := tab.Avro("e " + schematest.Record(record, field))
		return func(n int) []byte { return v(object{strings.Fields(field)[0]: n}) }
	}
	checkHistories(t, map[string]history{
		"they have shared a column": {func(tab *table) [][]byte {
			refund, order, renamed := event(tab, "Refund", "id int"), event(tab, "Order", "id int"), event(tab, "Refund", "refund_id int id")
			return [][]byte{refund(-1), order(2), renamed(-3), order(4), event(tab, "Order", "id long")(5), renamed(-6)}
		}, "e:{id:long refund_id:int}", []string{"e={id=-1}", "e={id=2}", "e={refund_id=-3}", "e={id=4}", "e={id=5}", "e={refund_id=-6}"}},
		"the alias comes first": {func(tab *table) [][]byte {
			order, renamed := event(tab, "Order", "id int"), event(tab, "Refund", "refund_id int id")
			return [][]byte{renamed(-1), order(2), renamed(-3)}
		}, "e:{refund_id:int id:int}", []string{"e={refund_id=-1}", "e={id=2}", "e={refund_id=-3}"}},
		"the alias comes last": {func(tab *table) [][]byte {
			order, renamed := event(tab, "Order", "id int"), event(tab, "Refund", "refund_id int id")
			return [][]byte{order(1), renamed(-2), order(3)}
		}, "e:{id:int refund_id:int}", []string{"e={id=1}", "e={refund_id=-2}", "e={id=3}"}},
		"but a record that is moved or renamed is the same record": {func(tab *table) [][]byte {
			v1, v2 := event(tab, "v1.Order", "a int"), event(tab, "v2.Order", "b int a")
			v3 := tab.Avro(`e {"type":"record","name":"Sale","aliases":["v2.Order"],"fields":[{"name":"c","type":"int","aliases":["b"]}]}`)
			return [][]byte{v1(1), v2(2), v3(object{"c": 3}), v1(4), v2(5)}
		}, "e:{c:int}", []string{"e={c=1}", "e={c=2}", "e={c=3}", "e={c=4}", "e={c=5}"}},
	})
}

func TestAnOmittedFieldIsNotStoredUnderAnotherOfItsNames(t *testing.T) {
	t.Parallel()
	who := schematest.Record("Who", "ssn string", "age int")
	for name, c := range map[string]struct {
		values        func(*table) (stored, refused []byte)
		omit, missing string
	}{
		"it is renamed": {func(tab *table) (_, _ []byte) {
			return tab.Avro("id int")(1), tab.Avro("id int", "tax string ssn")(2, "secret")
		}, "ssn", "tax"},
		"its record is renamed": {func(tab *table) (_, _ []byte) {
			return tab.Avro("id int")(1), tab.Avro("client " + who + " who")(object{"ssn": "secret", "age": 1})
		}, "who.ssn", "client.ssn"},
		"an old producer fills its column": {func(tab *table) (_, _ []byte) {
			v1, v2 := tab.Avro("ssn string"), tab.Avro("tax string ssn")
			return v2("early"), v1("secret")
		}, "tax", "ssn"},
		"its number fills its column": {func(tab *table) (_, _ []byte) {
			return tab.Protobuf("message M { string ssn = 1; }")(`ssn: "early"`), tab.Protobuf("message M { string tax = 1; }")(`tax: "secret"`)
		}, "ssn", "tax"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tab := newTable(t)
			stored, refused := c.values(tab)
			tab.write(stored)
			tab.cfg.Typed.Omit = []string{c.omit + "?"}
			kt.Says(t, tab.try(refused), `"`+strings.Split(c.missing, ".")[0]+`"`, `"`+strings.Split(c.omit, ".")[0]+`"`, "--omit")
			tab.cfg.Typed.Omit = append(tab.cfg.Typed.Omit, c.missing+"?")
			tab.write(refused)
			kt.Equal(t, "the secret is stored", strings.Contains(tab.rows()[1], "secret"), false)
		})
	}
}
