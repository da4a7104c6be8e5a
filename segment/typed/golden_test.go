package typed_test

import (
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/typed"
)

const (
	orderColumns = "id:int64 at:timestamp(utc,micros) customer:{name:string} items:[{sku:string price:double}] tags:map<string,string>"
	orderRow     = `{"id":7,"at":1700000000000000,"customer":{"name":"Ada"},"items":[{"sku":"a","price":1.5},{"sku":"b","price":2}],"tags":{"k":"v"}}`
)

// addOrders registers one order's schema in each encoding, and returns the order in each. Golden files hold them, so they never change.
func addOrders(t *testing.T, registry *fakeRegistry) [][]byte {
	avsc := recordOf("id", `"long"`, "at", logical("long", "timestamp-micros"),
		"customer", `{"type":"record","name":"C","fields":[{"name":"name","type":"string"}]}`,
		"items", `{"type":"array","items":{"type":"record","name":"I","fields":[{"name":"sku","type":"string"},{"name":"price","type":"double"}]}}`,
		"tags", `{"type":"map","values":"string"}`)
	source := proto3(`int64 id = 1; google.protobuf.Timestamp at = 2; C customer = 3; repeated I items = 4; map<string, string> tags = 5;
		message C { string name = 1; } message I { string sku = 1; double price = 2; }`)
	registry.add(1, sr.TypeAvro, avsc)
	registry.add(2, sr.TypeProtobuf, source)
	registry.add(3, sr.TypeJSON, objectOf("id", "integer", "at", dateTime, "customer", objectOf("name", "string"),
		"items", `{"type":"array","items":`+objectOf("sku", "string", "price", "number")+`}`, "tags", `{"type":"object","additionalProperties":{"type":"string"}}`))
	return [][]byte{
		framed(1, avroOf(t, avsc, object{
			"id": 7, "at": int64(1700000000000000), "customer": object{"name": "Ada"},
			"items": []object{{"sku": "a", "price": 1.5}, {"sku": "b", "price": 2.0}}, "tags": object{"k": "v"},
		})),
		append(framed(2, "\x00"), protoOf(t, source,
			`id: 7 at: {seconds: 1700000000} customer: {name: "Ada"} items: [{sku: "a", price: 1.5}, {sku: "b", price: 2}] tags: {key: "k", value: "v"}`)...),
		framed(3, `{"id":7,"at":"2023-11-14T22:13:20Z","customer":{"name":"Ada"},"items":[{"sku":"a","price":1.5},{"sku":"b","price":2}],"tags":{"k":"v"}}`),
	}
}

func TestVersion2FilesAreStillRead(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	records := recordsOf(append([][]byte{nil, []byte("no ID")}, addOrders(t, registry)...)...)
	records[0].Key, records[0].Headers = []byte("k"), []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}
	wantInfo := formattest.Info(records)
	wantInfo.Version = 2

	for name, dropRaw := range map[string]bool{"testdata/v2.parquet": false, "testdata/v2-drop-raw.parquet": true} {
		written := store(t, newFormat(t, typed.Config{Registry: registry.client, DropRaw: dropRaw}), records)
		golden, err := os.ReadFile(name)
		kt.Must(t, err)
		stored := readTable(t, golden)
		stored.want(orderColumns, `{}`, "!no schema ID", orderRow, orderRow, orderRow)
		kt.Equal(t, "the rows that are written today", canonical(t, written.rows), canonical(t, stored.rows))

		info, got, err := formattest.ReadAll(t.Context(), new(typed.Format), &formattest.File{Data: golden})
		kt.Must(t, formattest.CompareInfo(info, wantInfo))
		if dropRaw {
			kt.Says(t, err, "offset 2")
			kt.Must(t, formattest.Compare(got, records[:2]))
		} else {
			kt.Must(t, err)
			kt.Must(t, formattest.Compare(got, records))
		}
	}
}
