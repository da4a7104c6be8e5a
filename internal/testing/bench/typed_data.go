package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A field can be spelled in each encoding's schema, and drawn at random.
type field struct {
	name   string
	kind   string // Avro's name for it; an array is of records
	fields []field
	draw   func(*rand.Rand) any
}

type object = map[string]any

func whole(name string, below int64) field {
	return field{name: name, kind: "long", draw: func(r *rand.Rand) any { return 1 + r.Int64N(below) }}
}

func price(name string) field {
	return field{name: name, kind: "double", draw: func(r *rand.Rand) any { return float64(1+r.IntN(99_999)) / 100 }}
}

func code(name string, digits int) field {
	return field{name: name, kind: "string", draw: func(r *rand.Rand) any { return fmt.Sprintf("%016x", r.Uint64())[:digits] }}
}

func oneOf(name string, words ...string) field {
	return field{name: name, kind: "string", draw: func(r *rand.Rand) any { return words[r.IntN(len(words))] }}
}

// order has ten columns.
var order = field{name: "Order", kind: "record", fields: []field{
	code("id", 16), whole("placed", 1<<41), oneOf("channel", "web", "ios", "android", "store", "phone"), price("total"),
	{name: "customer", kind: "record", fields: []field{whole("id", 5_000_000), code("name", 10), oneOf("country", "DE", "US", "JP", "BR")}},
	{name: "lines", kind: "array", fields: []field{code("product", 8), whole("count", 9), price("price")}},
}}

func flatRecord(columns int) field {
	record := field{name: "Flat", kind: "record"}
	for i := range columns {
		name := fmt.Sprintf("c%03d", i)
		record.fields = append(record.fields, []field{whole(name, 1<<40), price(name), code(name, 12)}[i%3])
	}
	return record
}

func (f field) members(r *rand.Rand) object {
	members := object{}
	for _, part := range f.fields {
		switch part.kind {
		case "record":
			members[part.name] = part.members(r)
		case "array":
			list := make([]any, 1+r.IntN(4))
			for i := range list {
				list[i] = part.members(r)
			}
			members[part.name] = list
		default:
			members[part.name] = part.draw(r)
		}
	}
	return members
}

func (f field) each(separator string, spell func(i int, part field) string) string {
	var parts []string
	for i, part := range f.fields {
		parts = append(parts, spell(i, part))
	}
	return strings.Join(parts, separator)
}

func (f field) avro() string {
	if f.fields == nil {
		return `"` + f.kind + `"`
	}
	record := fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, f.name,
		f.each(",", func(_ int, part field) string { return fmt.Sprintf(`{"name":%q,"type":%s}`, part.name, part.avro()) }))
	if f.kind == "array" {
		return `{"type":"array","items":` + record + `}`
	}
	return record
}

func (f field) jsonSchema() string {
	if f.fields == nil {
		return `{"type":"` + map[string]string{"long": "integer", "double": "number", "string": "string"}[f.kind] + `"}`
	}
	record := `{"type":"object","properties":{` + f.each(",", func(_ int, part field) string { return fmt.Sprintf("%q:%s", part.name, part.jsonSchema()) }) + `}}`
	if f.kind == "array" {
		return `{"type":"array","items":` + record + `}`
	}
	return record
}

func (f field) protobuf() string {
	return "message M" + f.name + " {" + f.each("", func(i int, part field) string {
		typ := map[string]string{
			"long": "int64", "double": "double", "string": "string",
			"record": part.protobuf() + " M" + part.name, "array": part.protobuf() + " repeated M" + part.name,
		}[part.kind]
		return fmt.Sprintf(" %s %s = %d;", typ, part.name, i+1)
	}) + " }"
}

// A codec is one encoding's own library, between bytes and maps.
type codec struct {
	name   string
	schema sr.Schema
	frame  []byte // with the ID 1
	encode func(object) ([]byte, error)
	decode func([]byte) (object, error)
}

func codecsOf(ctx context.Context, f field) ([]codec, error) {
	source := `syntax = "proto3"; ` + f.protobuf()
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"m": source})}}
	files, protoErr := compiler.Compile(ctx, "m")
	avsc, avroErr := avro.Parse(f.avro())
	if err := errors.Join(protoErr, avroErr); err != nil {
		return nil, err
	}
	descriptor, frame := files[0].Messages().Get(0), []byte{0, 0, 0, 0, 1}
	return []codec{{
		"Avro", sr.Schema{Type: sr.TypeAvro, Schema: f.avro()}, frame,
		func(o object) ([]byte, error) { return avsc.Encode(o) },
		func(b []byte) (o object, err error) {
			_, err = avsc.Decode(b, &o)
			return o, err
		},
	}, {
		"Protobuf", sr.Schema{Type: sr.TypeProtobuf, Schema: source}, append(frame, 0),
		func(o object) ([]byte, error) {
			m := dynamicpb.NewMessage(descriptor)
			text, err := json.Marshal(o)
			if err := errors.Join(err, protojson.Unmarshal(text, m)); err != nil {
				return nil, err
			}
			return proto.MarshalOptions{Deterministic: true}.Marshal(m)
		},
		func(b []byte) (object, error) {
			m := dynamicpb.NewMessage(descriptor)
			err := proto.Unmarshal(b, m)
			return mapOf(m), err
		},
	}, jsonCodec(f)}, nil
}

func jsonCodec(f field) codec {
	return codec{
		"JSON", sr.Schema{Type: sr.TypeJSON, Schema: f.jsonSchema()}, []byte{0, 0, 0, 0, 1},
		func(o object) ([]byte, error) { return json.Marshal(o) },
		func(b []byte) (o object, err error) {
			err = json.Unmarshal(b, &o)
			f.makeWhole(o)
			return o, err
		},
	}
}

func mapOf(m protoreflect.Message) object {
	o := object{}
	for fd, v := range m.Range {
		switch name := string(fd.Name()); {
		case fd.IsList():
			list := make([]any, v.List().Len())
			for i := range list {
				list[i] = mapOf(v.List().Get(i).Message())
			}
			o[name] = list
		case fd.Message() != nil:
			o[name] = mapOf(v.Message())
		default:
			o[name] = v.Interface()
		}
	}
	return o
}

// makeWhole turns the floats that encoding/json gives for integers into those.
func (f field) makeWhole(o object) {
	for _, part := range f.fields {
		switch v := o[part.name].(type) {
		case object:
			part.makeWhole(v)
		case []any:
			for _, elem := range v {
				part.makeWhole(elem.(object))
			}
		case float64:
			if part.kind == "long" {
				o[part.name] = int64(v)
			}
		}
	}
}

// samples returns n framed values.
func (c codec) samples(f field, n int) (values [][]byte, _ error) {
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		value, err := c.encode(f.members(random))
		if err != nil {
			return nil, err
		}
		values = append(values, append(c.frame[:len(c.frame):len(c.frame)], value...))
	}
	return values, nil
}

// withValues runs work on a topic of so many records, times -scale, that take the values in turn.
func (b *bench) withValues(ctx context.Context, values [][]byte, records int, work func(*topic) error, opts ...kgo.Opt) error {
	t := &topic{name: fmt.Sprint("bench-typed-", time.Now().UnixNano()), records: b.scaled(records)}
	client, err := b.client(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(128 << 10), kgo.ProducerLinger(50 * time.Millisecond),
	}, opts...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, -1, map[string]*string{"max.message.bytes": new("16777216")}, t.name); err != nil {
		return err
	}
	defer admin.DeleteTopic(context.WithoutCancel(ctx), t.name) //nolint:errcheck // It only makes room.
	outcome := kgo.AbortingFirstErrPromise(client)
	for i := range t.records {
		client.Produce(ctx, &kgo.Record{Topic: t.name, Partition: int32(i % partitions), Value: values[i%len(values)]}, outcome.Promise())
	}
	if err := errors.Join(client.Flush(ctx), outcome.Err()); err != nil {
		return err
	}
	return work(t)
}
