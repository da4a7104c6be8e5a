// Package datum is a decoded value that belongs to no encoding: a [Type] says what a schema
// describes, and a [Tree] holds one record's value. Each encoding's plan makes both, and nothing
// reaches a column until the whole value is in the Tree.
package datum

// A Kind says what a Type's nodes hold.
type Kind uint8

// The kinds that a node holds as a number.
const (
	Null Kind = iota // never has a value
	Bool
	Int32
	Int64
	Uint64
	Float // as the float64 that it widens to
	Double
	Enum      // a key of Symbols, or a number that the schema has no name for
	Date      // days since 1970
	Time      // Units since midnight
	Timestamp // Units since 1970
)

// The kinds that a node holds as bytes.
const (
	String Kind = iota + Timestamp + 1
	Bytes
	UUID    // 16 bytes
	Decimal // big-endian two's complement, within Precision
	JSON    // valid JSON text
)

// The kinds that hold other nodes.
const (
	Record Kind = iota + JSON + 1
	List
	Map
	Union // one of Fields
)

// A Unit is a part of a second.
type Unit int64

// The units, as so many to the second.
const (
	Millis Unit = 1e3
	Micros Unit = 1e6
	Nanos  Unit = 1e9
)

// A Type is a schema, or a part of one. It may contain itself, and does not change once its plan is compiled.
type Type struct {
	Kind   Kind
	Opaque bool // its column is JSON text, whatever the Kind

	Fields    []Field // of a Record, or a Union's branches
	Key, Elem *Type   // of a Map; a List has only Elem

	Symbols          map[int64]string // of an Enum
	Precision, Scale int              // of a Decimal
	Unit             Unit             // of a Time or a Timestamp
	Local            bool             // a Timestamp is a clock's reading, in no zone
	Long             bool             // a Time may be negative or over a day long, so a folder keeps it as a number

	// The rest is only for tables. A folder's columns were fixed before these were read.
	Logical  *Type    // what the values stand for, such as a date that Kafka Connect gives as an integer
	OnlyNull bool     // it is JSON, and the schema allows nothing but null
	Message  string   // the full name of a Protobuf message
	Names    []string // an Avro record's own and its aliases, without namespaces, as Avro compares them

	// These say which field of another version of the schema each of a Record's Fields is, by its place.
	Aliases map[int][]string // Avro's
	Numbers []int32          // Protobuf's
}

// MaxPath limits the bytes of a field's name together with its parents', which a file repeats for every column.
const MaxPath = 2048

// A Field is a part of a Record. A Union's branch has a name only if its value alone would not tell it from another.
type Field struct {
	Name string
	Type *Type
}

// A Plan decodes the values of one schema. It is used from many goroutines.
type Plan interface {
	Type() *Type

	// Decode replaces what tree holds. A part that does not fit is a [Tree.Fault].
	// An error means that the value cannot be parsed, and the tree is then of no use.
	Decode(tree *Tree, value []byte) error
}
