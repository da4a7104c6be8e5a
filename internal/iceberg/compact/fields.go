package compact

import (
	"errors"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/storage/columns"
)

// writable returns the columns that klease can write. Another program may have added others, which no file of klease's has.
func writable(fields []ice.NestedField) (kept []columns.Field) {
	for _, n := range fields {
		f := columns.Field{Name: n.Name, ID: n.ID, Required: n.Required}
		var ok bool
		switch t := n.Type.(type) {
		case *ice.StructType:
			f.Type, f.Children = columns.Group, writable(t.Fields())
			ok = len(f.Children) > 0
		case *ice.ListType:
			f.Type, f.Children = columns.List, writable(t.Fields())
			ok = len(f.Children) == 1
		case *ice.MapType:
			f.Type, f.Children = columns.Map, writable(t.Fields())
			ok = len(f.Children) == 2 && len(f.Children[0].Children) == 0
		default:
			var err error
			f, err = rows.FieldOf(n)
			ok = err == nil
		}
		if ok {
			kept = append(kept, f)
		}
	}
	return kept
}

// A shape is a table's schema, and the fields of a file that is written for it.
type shape struct {
	schema *ice.Schema
	fields []columns.Field
}

func shapeOf(schema *ice.Schema) shape { return shape{schema, writable(schema.Fields())} }

var errMisfit = errors.New("its values would not stay as they are")

// check gives errMisfit unless a file with these fields reads the same once it is rewritten.
func (s shape) check(file []columns.Field) error { return s.checkLevel(file, s.fields) }

func (s shape) checkLevel(from, to []columns.Field) error {
	places := make(map[int]int, len(to))
	for i, f := range to {
		places[f.ID] = i
	}
	for _, f := range from {
		i, kept := places[f.ID]
		delete(places, f.ID)
		switch {
		case !kept && !s.hasAny(f): // It was dropped.
		case !kept || !widens(f, to[i]):
			return fmt.Errorf("%w in column %q", errMisfit, f.Name)
		default:
			if err := s.checkLevel(f.Children, to[i].Children); err != nil {
				return err
			}
		}
	}
	for id, i := range places { // The file lacks these, and readers give the default if there is one.
		if column, _ := s.schema.FindFieldByID(id); column.Required || column.InitialDefault != nil {
			return fmt.Errorf("%w in column %q", errMisfit, to[i].Name)
		}
	}
	return nil
}

// hasAny reports whether the table has a field, or one of those under it.
func (s shape) hasAny(f columns.Field) bool {
	_, found := s.schema.FindColumnName(f.ID)
	return found || slices.ContainsFunc(f.Children, s.hasAny)
}

// widens reports whether a type is the same, or has changed as Iceberg allows.
func widens(from, to columns.Field) bool {
	switch {
	case to.Required && !from.Required:
		return false
	case from.Type.IsDecimal():
		return to.Type.IsDecimal() && from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from.Type == to.Type && from.Local == to.Local ||
		from.Type == columns.Int32 && to.Type == columns.Int64 || from.Type == columns.Float && to.Type == columns.Double
}
