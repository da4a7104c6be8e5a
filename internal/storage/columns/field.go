// Package columns describes a table as a tree of fields, and collects its rows in the form of Parquet's pages.
// The decoders of Avro, Protobuf and JSON fill these columns, and the Parquet writer stores them, so neither needs to know the other.
//
//   - Adding a value allocates nothing once the buffers have grown.
//   - Outside lists and maps, a row's cost depends on the values that it has, and not on the columns that it lacks.
//   - A row that is half filled can be undone, and leaves nothing behind.
//   - A value of the wrong type, or columns that disagree about a row, are an error and never reach a file.
//   - A batch that is emptied when it is full holds at most 16 MiB, besides its largest row.
package columns

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Limits on a table.
const (
	MaxLeaves    = 4096
	MaxDepth     = 64 // fields within fields, the top level and the leaf included
	MaxPrecision = 38 // of a decimal: most readers keep one in 128 bits
)

// A Type is what a field holds.
type Type uint8

// The types, by the method of [Column] that adds one.
const (
	Group Type = iota + 1 // the children are its fields, and there is at least one
	List                  // the one child is the element
	Map                   // the children are the key, which is a required leaf, and the value

	Bool

	Int32
	Date       // Int32: days since 1970
	TimeMillis // Int32: since midnight

	Int64
	TimeMicros // Int64: since midnight
	TimeNanos
	TimestampMillis // Int64: since 1970
	TimestampMicros
	TimestampNanos

	Float
	Double

	Bytes
	String // Bytes or Text, which the caller has checked to be UTF-8
	JSON   // the same

	UUID
	Decimal
	Decimal32 // Decimal: laid out as an Int32, which is how Iceberg wants up to 9 digits
	Decimal64 // Decimal: laid out as an Int64, for up to 18
)

// A Physical type is how a leaf's values are laid out: as in Parquet's PLAIN encoding, except that a boolean takes a byte.
type Physical uint8

// The physical types. Groups, lists and maps have none.
const (
	None Physical = iota
	PhysicalBool
	PhysicalInt32
	PhysicalInt64
	PhysicalFloat
	PhysicalDouble
	PhysicalBytes // each after its length in 4 bytes
	PhysicalFixed // each of Field.Width bytes
)

// Physical returns the layout of t's values.
func (t Type) Physical() Physical {
	switch t {
	case Bool:
		return PhysicalBool
	case Int32, Date, TimeMillis, Decimal32:
		return PhysicalInt32
	case Int64, TimeMicros, TimeNanos, TimestampMillis, TimestampMicros, TimestampNanos, Decimal64:
		return PhysicalInt64
	case Float:
		return PhysicalFloat
	case Double:
		return PhysicalDouble
	case Bytes, String, JSON:
		return PhysicalBytes
	case UUID, Decimal:
		return PhysicalFixed
	default:
		return None
	}
}

// IsDecimal reports whether t is a decimal of any layout.
func (t Type) IsDecimal() bool { return t.digits() > 0 }

// digits returns the greatest precision of a decimal type, and 0 for any other.
func (t Type) digits() int {
	switch t {
	case Decimal32:
		return 9
	case Decimal64:
		return 18
	case Decimal:
		return MaxPrecision
	default:
		return 0
	}
}

// A Field is a named part of a row.
type Field struct {
	Name     string // not used for a list's element, or a map's key and value
	ID       int    // by which a table knows the field, whatever its name; or 0 for none
	Type     Type
	Required bool // never null
	Children []Field

	Precision, Scale int  // of a Decimal
	Local            bool // of a timestamp or a time: it is on a wall clock, not in UTC
}

// ListOf returns an optional list.
func ListOf(name string, element Field) Field {
	return Field{Name: name, Type: List, Children: []Field{element}}
}

// MapOf returns an optional map.
func MapOf(name string, key, value Field) Field {
	key.Required = true
	return Field{Name: name, Type: Map, Children: []Field{key, value}}
}

// Width returns the size of each value of a UUID or a Decimal.
func (f *Field) Width() int {
	if f.Type == UUID {
		return 16
	}
	limit := powersOfTen[f.Precision]
	size := bits.Len64(limit.low)
	if limit.high > 0 {
		size = 64 + bits.Len64(limit.high)
	}
	return size/8 + 1 // with a bit for the sign
}

// Check says why the fields cannot be a table's, if they cannot.
func Check(fields []Field) error {
	leaves, err := check(&Field{Type: Group, Children: fields}, 0)
	if err == nil && leaves > MaxLeaves {
		return fmt.Errorf("%d columns are over the limit of %d", leaves, MaxLeaves)
	}
	return err
}

func check(f *Field, depth int) (leaves int, _ error) {
	if depth > MaxDepth {
		return 0, fmt.Errorf("fields are nested over %d deep", MaxDepth)
	}
	if err := f.checkShape(); err != nil {
		return 0, err
	}
	if len(f.Children) == 0 {
		return 1, nil
	}
	for i := range f.Children {
		child := &f.Children[i]
		n, err := check(child, depth+1)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", f.childName(i), err)
		}
		// Subtrees may be shared, so a small tree can have more leaves than there is time to count.
		if leaves += n; leaves > MaxLeaves && depth > 0 {
			return 0, fmt.Errorf("its columns are over the limit of %d", MaxLeaves)
		}
	}
	return leaves, nil
}

func (f *Field) checkShape() error {
	switch n := len(f.Children); {
	case f.Type == Group:
		return checkNames(f.Children)
	case f.Type == List && n == 1:
	case f.Type == Map && n == 2:
		if key := f.Children[0]; !key.Required || key.Type.Physical() == None {
			return errors.New("a map's key must be a required leaf")
		}
	case f.Type.Physical() == None || n > 0:
		return fmt.Errorf("type %d cannot have %d children", f.Type, n)
	case f.Type.IsDecimal() && (f.Precision < 1 || f.Precision > f.Type.digits() || f.Scale < 0 || f.Scale > f.Precision):
		return fmt.Errorf("decimal(%d,%d) needs 1 to %d digits, and a scale within them", f.Precision, f.Scale, f.Type.digits())
	}
	return nil
}

func checkNames(fields []Field) error {
	if len(fields) == 0 {
		return errors.New("a group needs a field")
	}
	names := make([]string, len(fields))
	for i := range fields {
		names[i] = fields[i].Name
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("two fields are named %q", names[i])
		}
	}
	return nil
}

// childName returns the name that the i-th child has in a file.
func (f *Field) childName(i int) string {
	switch f.Type {
	case List:
		return "element"
	case Map:
		return [...]string{"key", "value"}[i]
	default:
		return f.Children[i].Name
	}
}
