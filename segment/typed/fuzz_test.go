package typed_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/klease-io/klease/internal/storage/columns"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment/typed/internal/avroplan"
	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/jsonplan"
	"github.com/klease-io/klease/segment/typed/internal/protoplan"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	tables "github.com/klease-io/klease/segment/typed/internal/table"
)

// decode returns a value as JSON text.
func decode(plan datum.Plan, value []byte) ([]byte, error) {
	var tree datum.Tree
	if err := plan.Decode(&tree, value); err != nil {
		return nil, err
	}
	return tree.AppendJSON(nil, datum.Root, plan.Type())
}

// bothTake reports whether both klease and the library accept a value. klease may be stricter only for the given reasons.
func bothTake(t *testing.T, ours, theirs error, stricter ...string) bool {
	t.Helper()
	if ours == nil && theirs != nil {
		t.Fatalf("we take what the library refuses: %v", theirs)
	}
	for _, reason := range append(stricter, "nested more than", "expands to more than") {
		if ours != nil && strings.Contains(ours.Error(), reason) {
			return false
		}
	}
	if ours != nil && theirs == nil {
		t.Fatalf("we refuse what the library takes: %v", ours)
	}
	return ours == nil
}

func FuzzAvroAgreesWithTheLibrary(f *testing.F) {
	text := recordOf("b", `"boolean"`, "i", `"int"`, "l", `"long"`, "s", `"string"`, "y", `"bytes"`, "u", `["null","long","string"]`,
		"e", `{"type":"enum","name":"E","symbols":["A","B"]}`, "m", `{"type":"map","values":["null","double"]}`, "more", `{"type":"array","items":"R"}`)
	plan, err := avroplan.Compile(text, nil)
	kt.Must(f, err)
	library := avro.MustParse(text)
	value := object{"b": true, "i": -70, "l": 1 << 50, "s": "é", "y": []byte{1}, "u": "x", "e": "B", "m": object{"a": 0.5, "b": nil}, "more": []object{}}
	f.Add(avroOf(f, text, value))
	f.Add(avroOf(f, text, object{"b": false, "i": 0, "l": 0, "s": "", "y": []byte{}, "u": 1, "e": "A", "m": object{}, "more": []object{value, value}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want any
		rest, theirs := library.Decode(data, &want)
		if theirs == nil && len(rest) > 0 {
			theirs = errors.New("bytes are left")
		}
		got, ours := decode(plan, data)
		if ours == nil && theirs != nil && strings.Contains(theirs.Error(), "varint") {
			return // A number padded with zeros, which the library takes only up to five bytes of.
		}
		if !bothTake(t, ours, theirs, "not UTF-8", "neither 0 nor 1") {
			return
		}
		if wantText, finite := json.Marshal(want); finite == nil && !reflect.DeepEqual(exactly(t, got), exactly(t, wantText)) {
			t.Fatalf("got %s, want %s", got, wantText)
		}
	})
}

// exactly reads JSON with each number as a fraction, however it is spelled.
func exactly(t *testing.T, text []byte) (tokens any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	kt.Must(t, decoder.Decode(&tokens))
	var walk func(any) any
	walk = func(v any) any {
		switch v := v.(type) {
		case json.Number:
			return [1]string{rat(string(v)).String()}
		case object:
			for name := range v {
				v[name] = walk(v[name])
			}
		case []any:
			for i := range v {
				v[i] = walk(v[i])
			}
		}
		return v
	}
	return walk(tokens)
}

func FuzzProtobufAgreesWithTheLibrary(f *testing.F) {
	source := proto3(`bool b = 1; int32 i = 2; sint64 z = 3; uint32 u = 4; fixed64 x = 5; float f = 6; string s = 7; optional bytes y = 8; E e = 9;
		repeated sint32 list = 10; map<int32, P> m = 11; oneof o { M child = 12; sfixed32 other = 13; } repeated M more = 14; google.protobuf.Int64Value w = 15;`)
	md := descriptorOf(f, source, "M")
	plan := protoplan.Compile(md)
	f.Add(protoOf(f, source, `b: true i: -1 z: -9 u: 7 x: 1 f: 0.5 s: "é" y: "" e: ONE list: [1, -1] m: {key: 1, value: {a: 1}} child: {other: 1} more: {w: {value: 1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, ours := decode(plan, data)
		if ours != nil && strings.Contains(ours.Error(), "wire type") {
			return // The library passes over the field, or panics if it is a map's key.
		}
		want, again := dynamicpb.NewMessage(md), dynamicpb.NewMessage(md)
		if !bothTake(t, ours, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, want), "does not fit") {
			return
		}
		// Protobuf's JSON has an unknown enum as a number.
		kt.Must(t, protojson.Unmarshal(unknownEnum.ReplaceAll(got, []byte(`"e":$1`)), again))
		if !proto.Equal(again, want) {
			t.Fatalf("got %s, want %v", got, want)
		}
	})
}

var unknownEnum = regexp.MustCompile(`"e":"(-?\d+)"`)

func FuzzJSONAgreesWithTheLibrary(f *testing.F) {
	text := objectOf("b", "boolean", "i", "integer", "x", "number", "s", "string", "any", `{}`,
		"m", `{"type":"object","additionalProperties":{"type":"array","items":{"type":"string"}}}`)
	plan, err := jsonplan.Compile("s", func(string) (string, error) { return text, nil })
	kt.Must(f, err)
	f.Add([]byte(`{"b":true,"i":-12e1,"x":0.25E-3,"s":"\u00e9\ud83d\ude00\n","any":[{"a":null}],"m":{"k":["a",null],"j":[]},"other":{}} `))
	f.Fuzz(func(t *testing.T, data []byte) {
		var members, gotMembers map[string]json.RawMessage
		theirs := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &members)
		got, ours := decode(plan, data)
		if !bothTake(t, ours, theirs, "the schema says", "does not fit", "not UTF-8") {
			return
		}
		kt.Must(t, json.Unmarshal(got, &gotMembers))
		for _, name := range []string{"b", "i", "x", "s", "any", "m"} {
			var got, want any
			_, _ = json.Unmarshal(gotMembers[name], &got), json.Unmarshal(members[name], &want) // Absent, both stay nil.
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("%s is %s, want %s", name, gotMembers[name], members[name])
			}
		}
	})
}

func FuzzJSONNumbersAreExact(f *testing.F) {
	compile := func(typ string) datum.Plan {
		plan, err := jsonplan.Compile("s", func(string) (string, error) { return `{"type":"` + typ + `"}`, nil })
		kt.Must(f, err)
		return plan
	}
	integer, number := compile("integer"), compile("number")
	for _, seed := range []string{"-9223372036854775808", "922337203685477580.8e1", "0.000120e5", "12345678.901234", "-0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(exponent) > 4 || !json.Valid([]byte(text)) {
			return
		}
		exact, isNumber := new(big.Rat).SetString(text)
		if !isNumber {
			return
		}
		var tree datum.Tree
		err := integer.Decode(&tree, []byte(text))
		if fits := exact.IsInt() && exact.Num().IsInt64(); fits != (err == nil) || fits && tree.Int(datum.Root) != exact.Num().Int64() {
			t.Fatalf("as an integer: %d, %v", tree.Int(datum.Root), err)
		}
		want, theirs := strconv.ParseFloat(text, 64)
		if bothTake(t, number.Decode(&tree, []byte(text)), theirs) && math.Float64bits(tree.Float(datum.Root)) != math.Float64bits(want) {
			t.Fatalf("as a number: %v, want %v", tree.Float(datum.Root), want)
		}
	})
}

func FuzzAnyRegisteredSchemaGivesAFile(f *testing.F) {
	f.Add(uint8(schema.Avro), recordOf("a", `["null",{"type":"map","values":"R"}]`, "d", `{"type":"bytes","logicalType":"decimal","precision":3}`), []byte{2, 0, 0})
	f.Add(uint8(schema.JSON), `{"properties":{"a":{"$ref":"#/$defs/a"},"A":{"anyOf":[{"$ref":"#"},{"type":"null"}]}},"$defs":{"a":{"type":["array"]}}}`, []byte(`{"a":[1]}`))
	f.Add(uint8(schema.Protobuf), `syntax = "proto3"; package google.protobuf; message Struct { map<string, Value> fields = 1; } message Value { Struct s = 1; }`, []byte{10, 0})
	for _, entry := range []string{"string key = 1; int32 value = 2;", "int32 value = 2;", "M key = 1; repeated MEntry value = 2;"} {
		for _, label := range []string{"", "repeated"} {
			f.Add(uint8(schema.Protobuf), `syntax = "proto3"; message M { `+label+` MEntry m = 1; message MEntry { option map_entry = true; `+entry+` } }`, []byte{10, 0, 10, 0})
		}
	}
	f.Fuzz(func(t *testing.T, encoding uint8, text string, value []byte) {
		registered, err := schema.Compile(schema.Encoding(encoding%3), text, nil)
		if err != nil {
			return
		}
		d := registered.Only
		if d == nil {
			if d, err = registered.Message([]int{0}); err != nil {
				return
			}
		}
		batch, err := columns.NewBatch(d.Shape.Fields())
		kt.Must(t, err)
		var row tables.Row
		if d.Plan.Decode(&row.Tree, value) == nil && d.Shape.Bind(d.Plan.Type(), batch.Columns).Fill(&row) == nil {
			kt.Must(t, errors.Join(batch.EndRow(), batch.CheckPages()))
		}
	})
}
