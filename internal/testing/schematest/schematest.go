// Package schematest gives a test a schema registry, and values that are written with its schemas by other libraries than klease's.
package schematest

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// A Registry gives each schema the next ID, from 1.
type Registry struct {
	Client *sr.Client

	tb     testing.TB
	fake   *srfake.Registry
	lastID int
}

// NewRegistry starts one, which ends with the test.
func NewRegistry(tb testing.TB) *Registry {
	fake := srfake.New()
	tb.Cleanup(fake.Close)
	client, err := sr.NewClient(sr.URLs(fake.URL()))
	kt.Must(tb, err)
	return &Registry{Client: client, tb: tb, fake: fake}
}

// register returns what the values of a new schema begin with.
func (r *Registry) register(kind sr.SchemaType, text string) string {
	r.lastID++
	r.fake.SeedSchema(fmt.Sprint("s", r.lastID), 1, r.lastID, sr.Schema{Schema: text, Type: kind})
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(r.lastID)))
}

// Record returns an Avro record. A field is "name type alias...", where the type is a name or JSON with no space.
func Record(name string, fields ...string) string {
	spelled := make([]string, len(fields))
	for i, field := range fields {
		words, aliases := strings.Fields(field), ""
		if !strings.ContainsAny(words[1], `{[`) {
			words[1] = `"` + words[1] + `"`
		}
		if len(words) > 2 {
			aliases = `,"aliases":["` + strings.Join(words[2:], `","`) + `"]`
		}
		spelled[i] = fmt.Sprintf(`{"name":%q,"type":%s%s}`, words[0], words[1], aliases)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(spelled, ","))
}

// Avro registers a Record of the fields. It returns a function that takes their values in order, as github.com/twmb/avro does.
func (r *Registry) Avro(fields ...string) func(values ...any) []byte {
	frame := r.register(sr.TypeAvro, Record("R", fields...))
	// A record is its fields one after another. Apart, they may have names that the library would refuse together.
	var parts []*avro.Schema
	for _, field := range fields {
		part, err := avro.Parse(Record("R", "f "+strings.Fields(field)[1]))
		kt.Must(r.tb, err)
		parts = append(parts, part)
	}
	return func(values ...any) (value []byte) {
		r.tb.Helper()
		value = []byte(frame)
		for i, part := range parts {
			var err error
			value, err = part.AppendEncode(value, map[string]any{"f": values[i]})
			kt.Must(r.tb, err)
		}
		return value
	}
}

// JSON registers a JSON Schema of an object with these properties. It returns a function that frames JSON text.
func (r *Registry) JSON(properties string) func(text string) []byte {
	frame := r.register(sr.TypeJSON, `{"type":"object","properties":{`+properties+`}}`)
	return func(text string) []byte { return []byte(frame + text) }
}

// Protobuf registers some proto3. It returns a function that takes its first message in the text format.
// The file may import Google's and Confluent's types for Kafka Connect.
func (r *Registry) Protobuf(source string) func(text string) []byte {
	source = `syntax = "proto3"; ` + source
	frame := r.register(sr.TypeProtobuf, source) + "\x00"
	files := map[string]string{
		"t.proto":                      source,
		"google/type/date.proto":       `syntax = "proto3"; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
		"google/type/timeofday.proto":  `syntax = "proto3"; package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
		"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
		"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
			message Meta { map<string, string> params = 2; } extend google.protobuf.FieldOptions { Meta field_meta = 1088; }`,
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)})}
	compiled, err := compiler.Compile(r.tb.Context(), "t.proto")
	kt.Must(r.tb, err)
	return func(text string) []byte {
		r.tb.Helper()
		m := dynamicpb.NewMessage(compiled[0].Messages().Get(0))
		kt.Must(r.tb, prototext.Unmarshal([]byte(text), m))
		value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(frame), m)
		kt.Must(r.tb, err)
		return value
	}
}
