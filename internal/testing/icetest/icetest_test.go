package icetest_test

import (
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

const create = `
	import datetime as dt, decimal
	schema = pa.schema({"n": pa.int64(), "s": pa.string(), "b": pa.binary(), "at": pa.timestamp("us", "UTC"), "local": pa.timestamp("us"),
		"day": pa.date32(), "price": pa.decimal128(9, 2), "f": pa.float64(), "m": pa.map_(pa.string(), pa.int32()),
		"l": pa.list_(pa.struct({"b": pa.binary()}))})
	at = dt.datetime(2024, 1, 2, 3, 4, 5, 6)
	table = catalog.create_table((namespace, "t"), schema, location=args[0])
	table.append(pa.Table.from_pylist([{"n": 2**53 + 1, "s": "é", "b": b"hi", "at": at, "local": at, "day": at.date(),
		"price": decimal.Decimal("1.5"), "f": float("nan"), "m": {"a": 1}, "l": [{"b": b"hi"}, None]}, {"n": 1, "l": []}], schema))
	for path, text in ("v1.metadata.json", table.metadata.model_dump_json()), ("version-hint.text", "1"):
		with table.io.new_output(args[0] + "/metadata/" + path).create() as file:
			file.write(text.encode())
`

func TestAllReadersGiveRowsInOneForm(t *testing.T) {
	whole := []string{
		`{"n":1,"s":null,"b":null,"at":null,"local":null,"day":null,"price":null,"f":null,"m":null,"l":[]}`,
		`{"n":9007199254740993,"s":"é","b":"aGk=","at":"2024-01-02T03:04:05.000006Z","local":"2024-01-02T03:04:05.000006",` +
			`"day":"2024-01-02","price":"1.50","f":"NaN","m":[{"key":"a","value":1}],"l":[{"b":"aGk="},null]}`,
	}
	filtered := icetest.Query{Columns: []string{"s", "day"}, Where: `n > 1 and s = 'é' and "at" >= '2024-01-02T00:00:00+00:00'`}
	for _, location := range []string{t.TempDir(), "s3://" + s3test.Bucket(t) + "/t"} {
		namespace := icetest.NewNamespace(t)
		namespace.Python(t, create, location)
		for _, table := range []icetest.Table{namespace.Table("t"), icetest.At(location)} {
			if got := table.Rows(t, icetest.Query{}); !slices.Equal(got, whole) {
				t.Errorf("%s has the rows %s", location, got)
			}
			if got := table.Rows(t, filtered); !slices.Equal(got, []string{`{"s":"é","day":"2024-01-02"}`}) {
				t.Errorf("%s has the filtered rows %s", location, got)
			}
		}
		namespace.Table("t").Python(t, `table.delete("n = 1")`)
		if got := namespace.Table("t").SQL(t, "select count(*) as n from t"); got[0] != `{"n":1}` {
			t.Errorf("after a delete, DuckDB counts %s", got)
		}
	}
}
