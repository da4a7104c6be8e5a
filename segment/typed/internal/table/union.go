package table

import (
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Union returns the columns that hold both shapes: those of s, and then those that only other has.
func (s Shape) Union(other Shape) (Shape, error) {
	fields := unionByName(s.fields, other.fields)
	if countLeaves(fields) > MaxColumns {
		return s, ErrTooWide
	}
	return Shape{fields}, nil
}

func unionByName(a, b []columns.Field) []columns.Field {
	fields, places := slices.Clone(a), placesOf(a)
	for _, f := range b {
		if i, ok := places[f.Name]; ok {
			fields[i] = union(fields[i], f)
		} else {
			fields = append(fields, f)
		}
	}
	return fields
}

func placesOf(fields []columns.Field) map[string]int {
	places := make(map[string]int, len(fields))
	for i, f := range fields {
		places[f.Name] = i
	}
	return places
}

var widensTo = map[columns.Type]columns.Type{columns.Int32: columns.Int64, columns.Float: columns.Double}

func union(a, b columns.Field) columns.Field {
	text := columns.Field{Name: a.Name, Type: columns.JSON}
	switch {
	case b.Type == untyped:
		return a
	case a.Type == untyped || widensTo[a.Type] == b.Type:
		return b
	case widensTo[b.Type] == a.Type:
		return a
	case a.Type != b.Type || a.Local != b.Local || a.Precision != b.Precision || a.Scale != b.Scale:
		return text
	}
	// A group's fields have names. A list's element and a map's key and value go by their places.
	if a.Type == columns.Group {
		a.Children = unionByName(a.Children, b.Children)
		return a
	}
	a.Children = slices.Clone(a.Children)
	for i := range a.Children {
		a.Children[i] = union(a.Children[i], b.Children[i])
	}
	if a.Type == columns.Map && a.Children[0].Type == columns.JSON {
		return text
	}
	return a
}

func countLeaves(fields []columns.Field) (n int) {
	for i := range fields {
		n += max(1, countLeaves(fields[i].Children))
	}
	return n
}
