// Package decoding is how a table's writer uses the decoders of segment/typed. That package says which fields
// a segment's schemas have, the writer chooses a column for each, and the decoders fill those columns.
// So segment/typed exports nothing for tables, and links no library of theirs.
package decoding

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/recordfile"
	"github.com/klease-io/klease/segment"
)

// Learn finds the schemas of a segment's records with a *typed.Format. Package segment/typed sets it, as it starts.
var Learn func(ctx context.Context, f segment.Format, topic string, records iter.Seq2[*kgo.Record, error]) (Segment, error)

// A Segment is some records whose schemas are known. It is for one goroutine.
type Segment interface {
	// Versions yields the values' schemas in the order in which the records first use them, and then the keys'.
	Versions() iter.Seq[Version]

	// Omits reports whether a field of the topic is never to be stored.
	Omits() bool

	// Conflicts goes over all the records, and returns each Target.Conflict that Write would end with.
	Conflicts(p *Plan) (map[error]bool, error)

	// Write adds some of the records to a file that begins with p.Fields.
	Write(ctx context.Context, p *Plan, w *recordfile.Writer, records iter.Seq2[*kgo.Record, error]) error

	// Finish logs how the records fared, and fills in the context's tally. It is called once, after the last Write.
	Finish(ctx context.Context)
}

// A Version is one schema.
type Version struct {
	Index int   // among the segment's
	ID    int32 // in the registry, or 0 if that is unknown
	Key   bool  // it is of keys
	Root  Field // a Group

	MayRename bool // its encoding has aliases or numbers
}

// A Field is a part of a schema. Omitted fields, and those that can only be null, are left out.
type Field struct {
	Name    string
	Aliases []string // Avro's
	Number  int      // Protobuf's, or 0
	Place   int      // among all the fields of its record

	// OmittedAs reports whether more of the field would be omitted if it had another name. It is nil if nothing in its record is omitted.
	OmittedAs func(name string) bool

	// Type is TimeMicros for every time of day, and TimestampMicros for every timestamp. A Group may have no children.
	Type             columns.Type
	Precision, Scale int
	Local            bool
	Message          string   // the full name of a Group that is a Protobuf message
	Names            []string // of a Group that is an Avro record: its own and its aliases, without namespaces
	Children         []Field
}

// A Plan says which columns a segment's files have, and what goes into them.
type Plan struct {
	Fields []columns.Field // with IDs. The last may be the group recordfile.KeyFields.
	Target func(Version) Target
}

// A Target is the column for a Field.
type Target struct {
	ID    int      // 0 for the Root
	JSON  bool     // its strings are JSON text
	Exact bool     // it is a leaf that holds only some of the field's values
	Parts []Target // one for each of the Field's children, unless the column is a leaf

	// A named field has one of these if it is Exact, or is a list or a map of what is. They are for a value that it does not hold.
	Other    *Target
	Conflict error // comparable
}
