package table

import (
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
	"github.com/klease-io/klease/segment/typed/internal/datum"
	"github.com/klease-io/klease/segment/typed/internal/omit"
)

// Describe returns the fields that a table needs for a schema, of which s is the shape.
func (s Shape) Describe(t *datum.Type, omitted omit.Paths) decoding.Field {
	root := decoding.Field{Type: columns.Group}
	if !isWrapped(t) {
		root.Message, root.Names, root.Children = t.Message, t.Names, describeFields(t, s.fields, omitted)
	} else if value, ok := describe(t, &s.fields[0], omitted); ok {
		value.Name = valueName
		root.Children = []decoding.Field{value}
	}
	return root
}

// isWrapped reports whether a table has the whole value as its column value. A record with no fields needs none.
func isWrapped(t *datum.Type) bool { return t.Kind != datum.Record || t.Opaque }

func describeFields(t *datum.Type, shapes []columns.Field, omitted omit.Paths) (fields []decoding.Field) {
	for i, f := range t.Fields {
		inside, whole := omitted.Into(f.Name)
		if whole {
			continue
		}
		if field, ok := describe(f.Type, &shapes[i], inside); ok {
			if field.Name, field.Aliases, field.Place = f.Name, t.Aliases[i], i; t.Numbers != nil {
				field.Number = int(t.Numbers[i])
			}
			if len(omitted) > 0 {
				field.OmittedAs = func(name string) bool { return omitsMore(omitted, name, inside) }
			}
			fields = append(fields, field)
		}
	}
	return fields
}

// omitsMore reports whether some paths take more out of a field of that name than the paths inside do.
func omitsMore(omitted omit.Paths, name string, inside omit.Paths) bool {
	theirs, whole := omitted.Into(name)
	return whole || slices.ContainsFunc(theirs, func(path string) bool {
		_, covered := inside.Into(path)
		return !covered
	})
}

// describe returns false for a type that has nothing but nulls under it. A later version may give it any type.
func describe(t *datum.Type, shape *columns.Field, omitted omit.Paths) (f decoding.Field, ok bool) {
	switch f.Type = shape.Type; {
	case t.Logical != nil && (t.Kind != datum.Record || len(omitted) == 0):
		return describeLeaf(leaf("", t.Logical)), true
	case t.Kind == datum.Null || t.OnlyNull:
		return f, false
	case f.Type == columns.Group || t.Kind == datum.Record && len(t.Fields) == 0 && !t.Opaque:
		f.Type, f.Message, f.Names, f.Children = columns.Group, t.Message, t.Names, describeFields(t, shape.Children, omitted)
		return f, len(f.Children) > 0 || len(fieldsWithout(shape.Children, omitted)) == 0
	case f.Type == columns.List || f.Type == columns.Map:
		if f.Type == columns.Map {
			f.Children = append(f.Children, describeLeaf(shape.Children[0]))
		}
		elem, ok := describe(t.Elem, &shape.Children[len(f.Children)], omitted)
		f.Children = append(f.Children, elem)
		return f, ok
	}
	return describeLeaf(*shape), true
}

func describeLeaf(f columns.Field) decoding.Field {
	switch f.Type {
	case columns.TimeMillis:
		f.Type = columns.TimeMicros
	case columns.TimestampMillis, columns.TimestampNanos:
		f.Type = columns.TimestampMicros
	default:
	}
	return decoding.Field{Type: f.Type, Precision: f.Precision, Scale: f.Scale, Local: f.Local}
}
