// Package table turns schemas into a file's columns, and decoded values into its rows.
package table

import (
	"fmt"
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

const (
	// MaxColumns limits a file's columns for the values' fields, counting each leaf.
	MaxColumns = 4000

	// maxNesting is the depth from which a field is JSON text.
	maxNesting = 32

	// valueName is the column of a value that is not a record.
	valueName = "value"
)

// ErrTooWide is the error of a schema over MaxColumns.
var ErrTooWide = fmt.Errorf("over the limit of %d columns", MaxColumns)

// untyped is the type of a field that is always null. It gives way to any other.
const untyped columns.Type = 0

// A Shape is the columns of one schema or of several, under the schemas' own names. It never changes.
type Shape struct {
	fields  []columns.Field
	wrapped bool // it is of one schema, whose value is no record
}

// ShapeOf returns the columns of one schema.
func ShapeOf(t *datum.Type) (Shape, error) {
	s := shaper{nesting: maxNesting}
	root := s.field(valueName, t)
	// Types that each hold the others have a column for every order in which they can nest.
	for s.leaves > MaxColumns && s.recursive && s.nesting > 0 {
		s = shaper{nesting: s.nesting / 2, recursive: true}
		root = s.field(valueName, t)
	}
	switch {
	case s.longPath:
		return Shape{}, fmt.Errorf("over the limit of %d bytes for a column's name with its parents'", datum.MaxPath)
	case s.leaves > MaxColumns:
		return Shape{}, ErrTooWide
	case root.Type == columns.Group:
		return Shape{fields: root.Children}, nil
	}
	return Shape{fields: []columns.Field{root}, wrapped: true}, nil
}

type shaper struct {
	within                []*datum.Type
	nesting, leaves, path int
	recursive, longPath   bool
}

func isGroup(t *datum.Type) bool { return t.Kind == datum.Record && len(t.Fields) > 0 && !t.Opaque }

func (s *shaper) field(name string, t *datum.Type) columns.Field {
	nested := isGroup(t) || (t.Kind == datum.List || t.Kind == datum.Map) && !t.Opaque
	again := slices.Contains(s.within, t)
	s.path += len(name)
	defer func() { s.path -= len(name) }()
	s.recursive, s.longPath = s.recursive || again, s.longPath || s.path > datum.MaxPath
	if !nested || again || len(s.within) > s.nesting || s.leaves > MaxColumns {
		s.leaves++
		return leaf(name, t)
	}
	s.within = append(s.within, t)
	defer func() { s.within = s.within[:len(s.within)-1] }()
	switch t.Kind {
	case datum.List:
		return columns.ListOf(name, s.field("", t.Elem))
	case datum.Map:
		return columns.MapOf(name, s.field("", t.Key), s.field("", t.Elem))
	default:
		group := columns.Field{Name: name, Type: columns.Group}
		for _, f := range t.Fields {
			group.Children = append(group.Children, s.field(f.Name, f.Type))
		}
		return group
	}
}

var (
	plainTypes = map[datum.Kind]columns.Type{
		datum.Null: untyped, datum.Bool: columns.Bool, datum.Int32: columns.Int32, datum.Int64: columns.Int64,
		datum.Float: columns.Float, datum.Double: columns.Double, datum.Date: columns.Date, datum.UUID: columns.UUID,
		datum.String: columns.String, datum.Enum: columns.String, datum.Bytes: columns.Bytes,
	}
	timeTypes      = map[datum.Unit]columns.Type{datum.Millis: columns.TimeMillis, datum.Micros: columns.TimeMicros, datum.Nanos: columns.TimeMicros}
	timestampTypes = map[datum.Unit]columns.Type{datum.Millis: columns.TimestampMillis, datum.Micros: columns.TimestampMicros, datum.Nanos: columns.TimestampNanos}
)

func leaf(name string, t *datum.Type) columns.Field {
	f := columns.Field{Name: name, Type: columns.JSON}
	switch plain, ok := plainTypes[t.Kind]; {
	case ok:
		f.Type = plain
	case t.Kind == datum.Time:
		f.Type, f.Local = timeTypes[t.Unit], true
	case t.Kind == datum.Timestamp:
		f.Type, f.Local = timestampTypes[t.Unit], t.Local
	case t.Kind == datum.Uint64:
		f.Type, f.Precision = columns.Decimal, 20
	case t.Kind == datum.Decimal && t.Precision <= columns.MaxPrecision:
		f.Type, f.Precision, f.Scale = columns.Decimal, t.Precision, t.Scale
	}
	return f
}
