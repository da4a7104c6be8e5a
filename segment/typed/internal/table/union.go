package table

import (
	"slices"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Union returns the columns that hold both shapes: those of s, and then those that only other has.
// To stay within limit, the last fields become JSON text, and then those that still do not fit have no column.
func (s Shape) Union(other Shape, limit int) Shape {
	fields := unionByName(s.fields, other.fields)
	fields = fields[:min(len(fields), limit)]
	for i, over := len(fields)-1, countLeaves(fields)-limit; over > 0; i-- {
		if leaves := countLeaves(fields[i].Children); leaves > 1 {
			fields[i], over = columns.Field{Name: fields[i].Name, Type: columns.JSON}, over-(leaves-1)
		}
	}
	return Shape{fields: fields}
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

func union(a, b columns.Field) columns.Field {
	text := columns.Field{Name: a.Name, Type: columns.JSON}
	switch wider, ok := columns.Wider(a, b); {
	case b.Type == untyped:
		return a
	case a.Type == untyped:
		return b
	case !ok:
		return text
	case len(a.Children) == 0:
		return wider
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
