package table

import (
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Fields returns the columns as a file has them, in the same order, under names that readers can tell apart.
func (s Shape) Fields() []columns.Field { return named(s.fields, isReserved) }

// isReserved reports whether a lower-case name cannot be at the top level. Readers replace partition by the folder's value.
func isReserved(name string) bool { return name == "partition" || strings.HasPrefix(name, "kafka_") }

func named(fields []columns.Field, reserved func(string) bool) []columns.Field {
	fields = slices.Clone(fields)
	taken := map[string]bool{}
	var displaced []*columns.Field
	for i := range fields {
		if folded := strings.ToLower(fields[i].Name); folded == "" || taken[folded] || reserved(folded) {
			displaced = append(displaced, &fields[i])
		} else {
			taken[folded] = true
		}
		finish(&fields[i])
	}
	// Last, so that no field loses a name that is its own.
	for _, f := range displaced {
		for f.Name += "_"; taken[strings.ToLower(f.Name)]; {
			f.Name += "_"
		}
		taken[strings.ToLower(f.Name)] = true
	}
	return fields
}

func finish(f *columns.Field) {
	switch f.Type {
	case untyped:
		f.Type = columns.JSON
	case columns.Group:
		f.Children = named(f.Children, func(string) bool { return false })
	default:
		f.Children = slices.Clone(f.Children)
		for i := range f.Children {
			finish(&f.Children[i])
		}
	}
}
