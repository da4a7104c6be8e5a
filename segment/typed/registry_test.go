package typed_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed"
)

// guid returns the frame that names a schema by its GUID.
func (r *fakeRegistry) guid(id int) []byte {
	s, err := r.client.SchemaByVersion(r.t.Context(), fmt.Sprint("s", id), 1)
	kt.Must(r.t, err)
	return guidFrame(s.GUID)
}

func guidFrame(text string) []byte {
	guid := uuid.MustParse(text)
	return append([]byte{1}, guid[:]...)
}

// answer has the registry give one answer to the requests whose paths contain part.
func (r *fakeRegistry) answer(part string, status int, body string) {
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if strings.Contains(req.URL.Path, part) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
		return strings.Contains(req.URL.Path, part)
	})
}

func (r *fakeRegistry) countRequests() *atomic.Int64 {
	var n atomic.Int64
	r.Intercept(func(http.ResponseWriter, *http.Request) bool { n.Add(1); return false })
	return &n
}

func withHeader(r *kgo.Record, values ...[]byte) {
	for _, value := range values {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "__value_schema_id", Value: value})
	}
}

func TestEachFramingNamesItsSchema(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(7, sr.TypeAvro, recordOf("n", `"int"`))
	registry.add(8, sr.TypeAvro, `"bytes"`)
	records := recordsOf(framed(7, "\x02"), append(registry.guid(7), 4), []byte{6}, []byte{8}, framed(7, "\x02"), framed(8, "ab"), []byte{2}, []byte{0, 0}, framed(-1, ""))
	withHeader(records[2], framed(7, ""))
	withHeader(records[3], framed(8, ""), registry.guid(7))
	withHeader(records[4], framed(8, ""))
	withHeader(records[6], []byte("7"))
	tab := store(t, registry.format(), records)
	tab.want("n:int32 value:byte_array", `{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`, `{"value":"000000000702"}`, `{"value":"6162"}`,
		"!__value_schema_id holds no schema ID", "!no schema ID", "!no schema ID")
	for i, want := range []any{int64(7), int64(7), int64(7), int64(7), int64(8), int64(8), nil} {
		kt.Equal(t, fmt.Sprint("kafka_schema_id of row ", i), tab.rows[i]["kafka_schema_id"], want)
	}
}

func TestProtobufIndexesLeadToTheMessage(t *testing.T) {
	t.Parallel()
	const source = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message A { int32 a = 1; } message B { int32 b = 1; message C { int32 c = 1; google.protobuf.Timestamp at = 2; } } message Unused { int32 u = 1; }`
	descriptor := protodesc.ToFileDescriptorProto(descriptorOf(t, source, "A").ParentFile())
	for _, f := range descriptor.GetMessageType()[1].GetNestedType()[0].GetField() {
		f.JsonName = nil // as Python sends it
	}
	file, err := proto.Marshal(descriptor)
	kt.Must(t, err)
	for _, text := range []string{source, base64.StdEncoding.EncodeToString(file)} {
		registry := newRegistry(t)
		registry.add(1, sr.TypeProtobuf, text)
		const one = "\x08\x01"
		records := recordsOf(framed(1, "\x00"+one), framed(1, "\x02\x00"+one), framed(1, "\x02\x02"+one), framed(1, "\x04\x02\x00"+one), []byte(one),
			framed(1, "\x02\x06"), framed(1, ""), framed(1, "\x7e"))
		withHeader(records[4], append(registry.guid(1), 2, 2))
		store(t, registry.format(), records).want("a:int32 b:int32 c:int32 at:timestamp(utc,micros)", `{"a":1}`, `{"a":1}`, `{"b":1}`, `{"c":1}`, `{"b":1}`,
			"!no message at the indexes [3]", "!indexes after the schema ID are damaged", "!are damaged")
	}
}

func refTo(name string, id int) sr.SchemaReference {
	return sr.SchemaReference{Name: name, Subject: fmt.Sprint("s", id), Version: 1}
}

func TestReferencesAreFollowed(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(1, sr.TypeAvro, `{"type":"enum","name":"a.Zip","symbols":["Z"]}`)
	registry.add(2, sr.TypeAvro, `{"type":"record","name":"a.To","fields":[{"name":"zip","type":"Zip"}]}`, refTo("a.Zip", 1))
	registry.add(3, sr.TypeAvro, recordOf("to", `"a.To"`, "zip", `"a.Zip"`), refTo("a.To", 2), refTo("a.Zip", 1))
	registry.add(4, sr.TypeProtobuf, `syntax = "proto3"; message To { string zip = 1; }`)
	registry.add(5, sr.TypeProtobuf, `syntax = "proto3"; import "a/to.proto"; message M { To to = 1; }`, refTo("a/to.proto", 4))
	registry.add(6, sr.TypeJSON, objectOf("zip", "string"))
	registry.add(7, sr.TypeJSON, objectOf("to", `{"$ref":"https://example.invalid/to"}`), refTo("https://example.invalid/to", 6))
	store(t, registry.format(), recordsOf(framed(3, "\x00\x00"), framed(5, "\x00\x0a\x00"), framed(7, `{"to":{"zip":"J"}}`))).
		want("to:{zip:string} zip:string", `{"to":{"zip":"Z"},"zip":"Z"}`, `{"to":{"zip":""}}`, `{"to":{"zip":"J"}}`)
}

func TestOnlyTheRegistrysOwnAnswerMakesARecordUndecodable(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(2, sr.TypeAvro, `{"type":"nonsense"}`)
	registry.add(3, sr.TypeAvro, `"int"`)
	registry.add(4, sr.TypeAvro, `"long"`, refTo("x", 3))
	registry.answer("/subjects/s3", 404, `{"error_code":40401,"message":"gone"}`)
	f := registry.format()
	tab := store(t, f, recordsOf(framed(1, "\x02"), framed(2, ""), framed(4, ""), []byte("\x01sixteen letters!")))
	tab.want("", "!the registry has no schema 1", "!schema 2 cannot be used", `!version 1 of subject "s3", which the registry does not have`, "!has no schema 73697874-")
	kt.Equal(t, "the ID that was claimed", tab.rows[0]["kafka_schema_id"], any(int64(1)))

	registry.add(1, sr.TypeAvro, `"int"`)
	store(t, f, recordsOf(framed(1, "\x02"))).want("value:int32", `{"value":1}`)
}

func TestARegistryThatCannotSayNeverYieldsAnError(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(1, sr.TypeAvro, `{"type":"enum","name":"E","symbols":["A"]}`)
	registry.add(2, sr.TypeAvro, recordOf("e", `"E"`), refTo("E", 1))
	byNumber, byGUID := recordsOf(framed(2, "\x00")), recordsOf(append(registry.guid(2), 0))
	f := registry.format()
	waits := func(f *typed.Format, records []*kgo.Record, words string) {
		t.Helper()
		data, err := tryWrite(t, f, records)
		kt.Is(t, err, segment.ErrUnavailable, "schema registry", words)
		kt.Equal(t, "given up on, quoted or written", errors.Is(err, fs.ErrPermission) || strings.Contains(err.Error(), "hunter2") || len(data) > 0, false)
	}
	for _, c := range []struct {
		status      int
		body, words string
	}{
		{401, `{"error_code":40101,"message":"hunter2 is wrong"}`, "check the registry's credentials"},
		{403, `{"error_code":40301}`, "403 Forbidden"},
		{404, `<html>no route for hunter2</html>`, "check the URL"},
		{404, `{"message":"no Route matched with those values"}`, "check the URL"},
		{404, `{"error_code":404,"message":"HTTP 404 Not Found"}`, "check the URL"},
		{429, ``, "Too Many Requests"},
		{500, `{"error_code":40403}`, "500"},
		{502, `<html>Bad Gateway</html>`, "502"},
		{200, `<html>Please log in</html>`, "unable to decode"},
		{200, `{}`, "holds no schema"},
	} {
		for _, part := range []string{"/", "/subjects/"} {
			registry.answer(part, c.status, c.body)
			waits(f, byNumber, c.words)
			waits(f, byGUID, "")
			registry.ClearInterceptors()
		}
	}
	store(t, f, byNumber).want("e:string", `{"e":"A"}`)

	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
	impatient, err := sr.NewClient(sr.URLs(registry.URL()), sr.HTTPClient(&http.Client{Timeout: 10 * time.Millisecond}))
	kt.Must(t, err)
	waits(newFormat(t, typed.Config{Registry: impatient}), byNumber, "Timeout")

	registry.Close()
	waits(registry.format(), byNumber, "unable to GET")
	store(t, f, byNumber).want("e:string", `{"e":"A"}`) // A schema that was already fetched stays cached.
}

func TestARegistryFromBeforeGUIDsIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.answer("/guids/", 404, `{"error_code":404,"message":"HTTP 404 Not Found"}`)
	store(t, registry.format(), recordsOf("\x01sixteen letters!")).want("", "!the registry has no schema")
}

func TestBytesThatLookLikeIDsDoNotFloodTheRegistry(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(1, sr.TypeAvro, `"int"`)
	registry.add(1<<30, sr.TypeAvro, `"long"`)
	var values [][]byte
	var rows []string
	for i := range 5000 {
		values, rows = append(values, framed(1000+i, ""), fmt.Appendf(nil, "\x01%16d", i)), append(rows, "!has no schema", "!has no schema")
	}
	values, rows = append(values, framed(1<<30, "\x02"), append(registry.guid(1), 4)), append(rows, `{"value":1}`, `{"value":2}`)
	requests := registry.countRequests()
	store(t, registry.format(), recordsOf(values...)).want("value:int64", rows...)
	kt.Equal(t, "requests: 50 GUIDs, 50 numbers with a subject and without, the contexts, two pages of the list, and three for the real schemas", requests.Load(), 156)
}

func TestWithASchemaTooARecordThatHasAnIDGoesByTheRegistry(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(1, sr.TypeJSON, objectOf("registered", "integer"))
	f := newFormat(t, typed.Config{Registry: registry.client, Schema: load(t, "", "s.json", objectOf("filed", "integer"))})
	const both = `{"filed":1,"registered":2}`
	store(t, f, recordsOf(framed(1, both), []byte(both), framed(2, both))).want("filed:int64 registered:int64", `{"registered":2}`, `{"filed":1}`, "!no schema 2")
	store(t, f, recordsOf(framed(1, both))).want("registered:int64", `{"registered":2}`)

	// Bare Avro can start with a zero.
	f = newFormat(t, typed.Config{Registry: registry.client, Schema: load(t, "", "s.avsc", recordOf("n", `"int"`, "s", `"string"`))})
	store(t, f, recordsOf("\x00\x06abc", "\x00\x06abcd")).want("", `{"n":0,"s":"abc"}`, "!the registry has no schema")
}

func TestWithNoListToTrustEachIDIsAskedFor(t *testing.T) {
	t.Parallel()
	for _, list := range []struct {
		status int
		body   string
	}{{403, `{"error_code":40301}`}, {200, `[]`}} {
		registry := newRegistry(t)
		registry.add(1, sr.TypeAvro, `"int"`)
		registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/schemas" {
				http.Error(w, list.body, list.status)
			}
			return r.URL.Path == "/schemas"
		})
		var values [][]byte
		for i := range 101 {
			values = append(values, framed(1000+i, ""))
		}
		store(t, registry.format(), recordsOf(append(values, framed(1, "\x02"))...)).want("", append(slices.Repeat([]string{"!has no schema"}, 101), `{"value":1}`)...)
	}
}

func TestASegmentHasALimitOfSchemaIDs(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	registry := newRegistry(t)
	var values [][]byte
	for i := range 2001 {
		values = append(values, framed(1+i, "\x02"))
	}
	store(t, registry.format(), recordsOf(values...)).want("", append(slices.Repeat([]string{"!has no schema"}, 2000), "!the segment has too many schema IDs")...)
}

func TestAnIDThatTheListHidesIsAskedForIfItSeemsReal(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	for _, id := range []int{2, 3, 1 << 20} {
		registry.add(id, sr.TypeAvro, `"int"`)
	}
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/schemas" {
			_, _ = io.WriteString(w, map[bool]string{true: `[{"subject":"s","version":1,"id":1}]`, false: `[]`}[r.URL.Query().Get("offset") != "1"])
		}
		return r.URL.Path == "/schemas"
	})
	var values [][]byte
	for i := range 101 {
		values = append(values, framed(1000+i, ""))
	}
	values = append(values, framed(3, "\x02"), framed(1<<20, "\x02"), framed(1<<20, "\x02"), append(registry.guid(2), 2))
	store(t, registry.format(), recordsOf(values...)).want("", append(slices.Repeat([]string{"!has no schema"}, 101), slices.Repeat([]string{`{"value":1}`}, 4)...)...)
}

func TestAGatewayThatHidesGUIDsIsWaitedFor(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.answer("/guids/", 404, `{"message":"no Route matched with those values"}`)
	_, err := tryWrite(t, registry.format(), recordsOf("\x01sixteen letters!"))
	kt.Is(t, err, segment.ErrUnavailable)
}

// Protobuf compilers refuse these schemas, but Confluent's registry accepts them.
func TestWhatOnlyARegistryTakesIsDecoded(t *testing.T) {
	t.Parallel()
	registry := newRegistry(t)
	registry.add(1, sr.TypeProtobuf, `syntax = "proto3"; package shop;
		message M { repeated .shop.M.TagsEntry tags = 1; int32 small = 2 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int8" }] }];
			message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }`)
	registry.add(2, sr.TypeAvro, recordOf("s", `"string","default":null`, "default", `"int"`))
	// An index that does not count the map's entry among the nested messages.
	registry.add(3, sr.TypeProtobuf, `syntax = "proto3"; message M { map<string, int32> m = 1; message In { int32 n = 1; } }`)
	store(t, registry.format(), recordsOf(framed(1, "\x00\x0a\x05\x0a\x01k\x10\x07"), framed(2, "\x02a\x02"), framed(3, "\x04\x00\x00\x08\x01"))).
		want("tags:map<string,int32> small:int32 s:string default:int32 n:int32", `{"tags":{"k":7},"small":0}`, `{"s":"a","default":1}`, `{"n":1}`)

	registry.add(4, sr.TypeAvro, recordOf("d", `{"type":"bytes","logicalType":"decimal","precision":2,"scale":5}`, "u", `["int",{"type":"enum","name":"E","symbols":["5\" disk"]}]`))
	store(t, registry.format(), recordsOf(framed(4, "\x02\x01\x02\x00"))).want("d:byte_array u:json", `{"d":"01","u":"5\" disk"}`)
}
